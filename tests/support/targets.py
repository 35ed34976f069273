"""The backends that the conformance suite runs on. A new backend is one more entry here."""

import os
import re
from dataclasses import dataclass, field

import pytest

from harness import need
from vercel_eval.backends.local import bubblewrap


@dataclass
class Target:
    settings: dict
    env: dict = field(default_factory=dict)

    @property
    def flags(self):
        return [
            f"--{'backend' if key == 'name' else key}={value}"
            for key, value in self.settings.items()
        ]


def in_bubblewrap(request):
    need(not bubblewrap.why_unavailable(), "bubblewrap")
    return Target({"name": "local", "isolation": "bubblewrap"})


def unisolated(request):
    return Target({"name": "local", "isolation": "none"})


def in_docker(request):
    need(
        os.environ.get("VERCEL_EVAL_DOCKER_BASE"),
        "a container engine and a base image, as scripts/engine.sh sets up",
    )
    return Target({"name": "docker"})


def on_dockers_own_engine(request):
    socket = os.environ.get("TEST_DOCKERD_HOST")
    need(socket, "Docker's own engine, as scripts/engine.sh sets up")
    request.getfixturevalue("monkeypatch").setenv("DOCKER_HOST", socket)
    return Target(in_docker(request).settings, {"DOCKER_HOST": socket})


def on_the_standin(request):
    return Target(
        {"name": "vercel"},
        request.getfixturevalue("standin").env | {"VERCEL_EVAL_API_RATE": "1000000"},
    )


def on_real_vercel(request):
    return Target({"name": "vercel"}, REAL_CREDENTIALS)


# Vercel's credentials leave the environment, so that only the target `live` can use them.
REAL_CREDENTIALS = {
    name: os.environ.pop(name)
    for name in list(os.environ)
    if re.match("VERCEL_(?!EVAL_DOCKER)", name)
}
TARGETS = {
    "bubblewrap": in_bubblewrap,
    "unisolated": unisolated,
    "docker": in_docker,
    "vercel": on_the_standin,
}
# A test runs on these targets only if it names them.
FURTHER_TARGETS = {"dockerd": on_dockers_own_engine}
if os.environ.get("TEST_ON_VERCEL"):
    TARGETS["live"] = on_real_vercel


def on(*names):
    """Limits a test that uses `anywhere` or `target` to the targets in `names`."""
    return pytest.mark.parametrize("target", names, indirect=True)
