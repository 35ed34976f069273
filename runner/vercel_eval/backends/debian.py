"""Shell commands that install system packages in images of the Debian family."""

import shlex
from collections.abc import Sequence

from vercel_eval.spec.model import Image

# Sets $root to the prefix that runs a command as root. An image that runs as root may lack sudo.
AS_ROOT = 'root=; [ "$(id -u)" = 0 ] || root="sudo -n"'


def install(packages: Sequence[str]) -> str:
    """Return a command that installs `packages`, or says that the image has no apt-get."""
    names = shlex.join(packages)
    apt = "$root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120"
    complain = f'echo "the image needs {names} and has no apt-get" >&2'
    return (
        f"command -v apt-get >/dev/null || {{ {complain}; exit 1; }}; "
        f"{AS_ROOT}; {apt} update && {apt} install -y --no-install-recommends {names}"
    )


def install_unless(probe: str, packages: Sequence[str]) -> str:
    """Return a command that installs `packages` unless the command `probe` succeeds."""
    return f"{probe} >/dev/null 2>&1 || {{ {install(packages)}; }}"


ENSURE_PYTHON = install_unless("python3 -c 'import ctypes, json'", ["python3"])


def runtime_commands(image: Image) -> list[str]:
    """Return the commands that install the system packages and runtimes that `image` needs."""
    commands = [install(image.apt)] if image.apt else []
    if image.needs_python:
        commands.append(install_unless("python3 -c 'import ensurepip'", ["python3-venv"]))
    if image.needs_node:
        commands.append(install_unless("command -v npm", ["nodejs", "npm"]))
    return commands
