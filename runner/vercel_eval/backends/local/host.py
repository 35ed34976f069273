"""What the host offers a local image: runtimes, packages and certificates."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from vercel_eval.backends import installer_settings
from vercel_eval.spec.model import Image

# Each of these scripts prints the fields of a `Runtime`, one to a line.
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


@dataclass(frozen=True)
class Runtime:
    """An interpreter on the host."""

    program: str
    prefix: str  # the folder that it is installed in
    version: str


# The program is started by its resolved path, so the resolved prefix is the one to mount.
RUNNER_PYTHON = Runtime(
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
    if base != "python3.13" or RUNNER_PYTHON.version.startswith("3.13."):
        return RUNNER_PYTHON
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


def certificate_files() -> list[str]:
    """Return the host files that a builder must see for the installers' settings to work."""
    existing = filter(os.path.isfile, installer_settings.from_host().certificate_files())
    # Every sandbox has the system's certificates already.
    return [path for path in existing if not path.startswith("/etc/ssl/certs/")]


@cache
def files_with_credentials(runtime: Runtime) -> list[Path]:
    """Return the installers' settings files in the folder of `runtime` that hold a credential."""
    pip, npm = Path(runtime.prefix, "pip.conf"), Path(runtime.prefix, "etc/npmrc")
    settings = {
        pip: installer_settings.InstallerSettings(pip=installer_settings.read_pip_files([pip])),
        npm: installer_settings.InstallerSettings(npm=installer_settings.read_npm_file(npm)),
    }
    return [path for path, each in settings.items() if each.credentials() and not path.is_symlink()]
