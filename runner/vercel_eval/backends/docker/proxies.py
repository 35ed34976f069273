"""Gives the host's proxies to builds, and keeps them out of containers.

Docker's client adds the proxies of its `config.json` to every container, and Podman adds those of
its own environment. An agent would see their passwords, and a snapshot would keep them.
"""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.request import getproxies

from vercel_eval.backends import debian
from vercel_eval.backends.docker.client import docker
from vercel_eval.backends.docker.launch import DISCARD_PROGRAM
from vercel_eval.loopback import is_on_this_machine

_KINDS = ("http", "https", "ftp", "all", "no")
_VARIABLES = [name for kind in _KINDS for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY")]

# An engine can only be told to leave a variable empty, and an empty `http_proxy` would override a
# step's `HTTP_PROXY`. The line on stdin is from `first_line`.
_BEFORE_LAUNCH = "".join(f'[ -n "${name}" ] || unset {name}\n' for name in _VARIABLES) + (
    f'read -r line; (eval "$line") </dev/null >&2 && exec sh "$@"; {DISCARD_PROGRAM}; exit 1'
)


def blocking_options(image_env: Sequence[str]) -> list[str]:
    """Return the options of `docker create` that leave a container only its image's own proxies."""
    own = dict(entry.partition("=")[::2] for entry in image_env)
    return [f"--env={name}={own.get(name, '')}" for name in _VARIABLES]


def around_launch(arguments: Sequence[str]) -> tuple[str, ...]:
    """Wrap the arguments of the `sh` that starts a supervisor. It must be sent `first_line`."""
    return ("-c", _BEFORE_LAUNCH, "sh", *arguments)


def first_line(proxies: Mapping[str, str] | None) -> bytes:
    """Return the line that installs a missing Python through `proxies`, before a supervisor starts.

    It goes over stdin, because a snapshot keeps a container's variables and its command.
    """
    if not proxies:
        return b"\n"
    assignments = shlex.join(f"{name}={value}" for name, value in proxies.items())
    pieces = f"export {assignments}; {debian.ENSURE_PYTHON}".split("\n")
    # `read` takes one line, so `printf` puts the script's line breaks back.
    return f"eval \"$(printf '%s\\n' {shlex.join(pieces)})\"\n".encode()


async def for_builds() -> dict[str, str]:
    """Return the proxy variables of a build: from the client's settings, or else the runner's."""
    found = await _from_client_settings() or _from_environment()
    return {
        name: value for name in _VARIABLES if (value := found.get(name.partition("_")[0].lower()))
    }


async def _from_client_settings() -> dict[str, str]:
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    try:
        by_engine = json.loads((folder / "config.json").read_bytes())["proxies"]
        engine = await _engine_address() if by_engine.keys() - {"default"} else "default"
        settings = by_engine.get(engine, by_engine.get("default", {}))
        return {kind: str(value) for kind in _KINDS if (value := settings.get(f"{kind}Proxy"))}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}  # The client, too, does without settings that it cannot read.


async def _engine_address() -> str:
    inspect = ("context", "inspect", "--format={{.Endpoints.docker.Host}}")
    return os.environ.get("DOCKER_HOST") or await docker(*inspect)


def _from_environment() -> dict[str, str]:
    """A proxy on the host's loopback is left out, because a container cannot reach it."""
    found = {
        kind: url
        for kind, url in getproxies().items()
        if kind == "no" or not is_on_this_machine(url if "://" in url else f"http://{url}")
    }
    return found if found.keys() & set(_KINDS) - {"no"} else {}
