"""What the host offers a local image: runtimes, packages and settings for package registries."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from vercel_eval.spec.model import Image

# Each prints the fields of a `Runtime`, one to a line.
_PYTHON_PROBE = """
import os, sys
print(os.path.realpath(sys.executable))
print(sys.base_prefix)
print("%d.%d.%d" % sys.version_info[:3])
"""
_NODE_PROBE = """
console.log(process.execPath);
console.log(require("path").resolve(process.execPath, "../.."));
console.log(process.versions.node);
"""
_INSTALLER_PREFIXES = ("PIP_", "NPM_CONFIG_")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY")
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")
# The variable that names each installer's settings file, and where in the home folder it may be.
_CONFIG_FILES = {
    "PIP_CONFIG_FILE": (".config/pip/pip.conf", ".pip/pip.conf"),
    "NPM_CONFIG_USERCONFIG": (".npmrc",),
}


@dataclass(frozen=True)
class Runtime:
    """An interpreter on the host."""

    program: str
    prefix: str  # the folder that it is installed in
    version: str


# The program is started by its resolved path, so the resolved prefix is the one to mount.
OWN_PYTHON = Runtime(
    os.path.realpath(sys.executable), os.path.realpath(sys.base_prefix), sys.version.split()[0]
)


@cache
def _probe(*command: str) -> Runtime | None:
    if not shutil.which(command[0]):
        return None
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    lines = done.stdout.splitlines()
    return Runtime(*lines) if len(lines) == 3 else None


def _python_for(base: str) -> Runtime:
    if base != "python3.13" or OWN_PYTHON.version.startswith("3.13."):
        return OWN_PYTHON
    python = _probe("python3.13", "-I", "-c", _PYTHON_PROBE)
    if python is None:
        raise LookupError("python3.13 on PATH")
    return python


def _node_for(base: str) -> Runtime:
    major = base.removeprefix("node") if base.startswith("node") else ""
    wanted = f"Node.js {major}" if major else "Node.js"
    node = _probe("node", "-e", _NODE_PROBE)
    if node is None:
        raise LookupError(f"{wanted} on PATH")
    if major and node.version.split(".")[0] != major:
        raise LookupError(f"{wanted} on PATH, not {node.version}")
    return node


def runtimes(image: Image) -> list[Runtime]:
    """Return the host's runtimes for `image`. Raises LookupError, naming what the host lacks."""
    base = image.base if isinstance(image.base, str) else image.base.get("local")
    if base is None:
        raise LookupError(
            "a base that is not a registry image: "
            "add `local: linux` to `base` if the host can stand in"
        )
    found = [_python_for(base)]
    if image.needs_node:
        found.append(_node_for(base))
    return found


def _is_installed(package: str) -> bool:
    name = package.partition("=")[0]
    if not shutil.which("dpkg-query"):
        # This is not Debian, so the best sign of a package is a program of the same name.
        return bool(shutil.which(name))
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", name]
    return subprocess.run(query, capture_output=True).stdout.startswith(b"installed")


def missing_packages(packages: Iterable[str]) -> list[str]:
    return [package for package in packages if not _is_installed(package)]


def _is_for_installers(variable: str) -> bool:
    name = variable.upper()
    return name.startswith(_INSTALLER_PREFIXES) or name in _PROXIES or name in _CERTIFICATES


def installer_env() -> dict[str, str]:
    """Return the host's mirror, proxy and certificate settings, which only a builder gets."""
    env = {name: value for name, value in os.environ.items() if _is_for_installers(name)}
    for variable, usual_places in _CONFIG_FILES.items():
        for place in usual_places:
            file = Path.home() / place
            if file.is_file():
                env.setdefault(variable, str(file))
                break
    return env


def installer_files() -> list[str]:
    """Return the host files that a builder must see for `installer_env` to work."""
    env = installer_env()
    named = [env[name] for name in (*_CERTIFICATES, *_CONFIG_FILES) if name in env]
    existing = [path for path in {"/etc/pip.conf", *named} if os.path.isfile(path)]
    # Every sandbox has the system's certificates already.
    return [path for path in existing if not path.startswith("/etc/ssl/certs/")]
