"""The backends that the conformance suite runs on. A new backend is one more entry here."""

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
        return [f"--{'backend' if key == 'name' else key}={value}" for key, value in self.settings.items()]


def in_bubblewrap(request):
    need(not bubblewrap.obstacle(), "bubblewrap")
    return Target({"name": "local", "isolation": "bubblewrap"})


def unisolated(request):
    return Target({"name": "local", "isolation": "none"})


TARGETS = {"bubblewrap": in_bubblewrap, "unisolated": unisolated}


def on(*names):
    """Limits a test that uses `anywhere` or `target` to these."""
    return pytest.mark.parametrize("target", names, indirect=True)
