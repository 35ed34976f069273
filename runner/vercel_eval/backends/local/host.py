"""What the host has to offer a local image: its runtimes, its packages and its way to the registries."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from vercel_eval.spec.model import Image

_PYTHON_PROBE = (
    "import os,sys;print(os.path.realpath(sys.executable),sys.base_prefix,'%d.%d.%d'%sys.version_info[:3],sep='\\n')"
)
_NODE_PROBE = (
    "p=process;console.log([p.execPath,require('path').resolve(p.execPath,'../..'),p.versions.node].join('\\n'))"
)
_INSTALLER_PREFIXES = ("PIP_", "NPM_CONFIG_")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY")
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")


@dataclass(frozen=True)
class Runtime:
    program: str
    prefix: str
    version: str


OWN_PYTHON = Runtime(os.path.realpath(sys.executable), sys.base_prefix, sys.version.split()[0])


@cache
def _probe(*command: str) -> Runtime | None:
    if not shutil.which(command[0]):
        return None
    lines = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout.splitlines()
    return Runtime(*lines) if len(lines) == 3 else None


def runtimes(image: Image) -> list[Runtime]:
    """Raises LookupError, naming what the host lacks."""
    base = image.base if isinstance(image.base, str) else image.base.get("local")
    if base is None:
        raise LookupError("a base that is not a registry image: add `local: linux` to `base` if the host can stand in")
    python: Runtime | None = OWN_PYTHON
    if base == "python3.13" and not OWN_PYTHON.version.startswith("3.13."):
        python = _probe("python3.13", "-I", "-c", _PYTHON_PROBE)
    if python is None:
        raise LookupError("python3.13 on PATH")
    if not image.needs_node:
        return [python]
    node = _probe("node", "-e", _NODE_PROBE)
    major = base.removeprefix("node") if base.startswith("node") else ""
    if node is None or (major and node.version.split(".")[0] != major):
        raise LookupError(f"Node.js{major and ' '}{major} on PATH" + (f", not {node.version}" if node else ""))
    return [python, node]


def missing_packages(packages: Iterable[str]) -> list[str]:
    def installed(package: str) -> bool:
        name = package.partition("=")[0]
        if not shutil.which("dpkg-query"):  # not Debian: a program of that name is the best sign there is
            return bool(shutil.which(name))
        query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", name]
        return subprocess.run(query, capture_output=True).stdout.startswith(b"installed")

    return [package for package in packages if not installed(package)]


def installer_env() -> dict[str, str]:
    """The host's mirror, proxy and certificate settings, which only a builder gets."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name.upper().startswith(_INSTALLER_PREFIXES) or name.upper() in (*_PROXIES, *_CERTIFICATES)
    }
    home = Path.home()
    for name, files in (
        ("PIP_CONFIG_FILE", (home / ".config/pip/pip.conf", home / ".pip/pip.conf")),
        ("NPM_CONFIG_USERCONFIG", (home / ".npmrc",)),
    ):
        if found := next((file for file in files if file.is_file()), None):
            env.setdefault(name, str(found))
    return env


def installer_files() -> list[str]:
    env = installer_env()
    named = [env[name] for name in (*_CERTIFICATES, "PIP_CONFIG_FILE", "NPM_CONFIG_USERCONFIG") if name in env]
    return [
        path for path in {"/etc/pip.conf", *named} if os.path.isfile(path) and not path.startswith("/etc/ssl/certs/")
    ]
