"""The commands that install an image's packages on any backend."""

import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from vercel_eval.sandbox.python_search import python_script
from vercel_eval.spec.model import Image

IMAGE_PREFIX = "$IMAGE_PREFIX"

_PIP_OPTIONS = "--no-cache-dir --disable-pip-version-check --progress-bar off"
NPM_OPTIONS = '--cache "${TMPDIR:-/tmp}/npm" --no-fund --no-audit --no-update-notifier'
# By default npm 12 skips install scripts and exits with 0, and refuses Git and URLs as sources.
# With these options a spec installs the same on every version of npm.
NPM_ALLOW_SCRIPTS = "--dangerously-allow-all-scripts=true"
NPM_ALLOW_SOURCES = "--allow-git=all --allow-remote=all"

# The environment's own Python may be too old to have importlib.metadata.
_LIST_PIP = """import glob, importlib.metadata as m, json, sys
found = m.distributions(path=glob.glob(glob.escape(sys.argv[1]) + "/lib/*/site-packages"))
print(json.dumps({each.metadata["Name"]: each.version for each in found}))"""


class Install(NamedTuple):
    """A command of the runner's own, and the spec's entries that it installs."""

    program: Literal["venv", "pip", "npm"]
    command: str
    entries: tuple[str, ...] = ()


def list_pip_command(prefix: str) -> str:
    return python_script(f"-c '{_LIST_PIP}' \"{prefix}/venv\"")


def list_npm_command(prefix: str) -> str:
    return f'npm ls --global --json --prefix "{prefix}/npm"'


def installs(image: Image) -> tuple[Install, ...]:
    found = []
    if image.needs_python:
        found.append(Install("venv", f'python3 -m venv "{IMAGE_PREFIX}/venv"'))
    if image.pip:
        command = pip_install_command(IMAGE_PREFIX, shlex.join(image.pip))
        found.append(Install("pip", command, image.pip))
    if image.npm:
        found.append(Install("npm", npm_install_command(IMAGE_PREFIX, image.npm), image.npm))
    return tuple(found)


def pip_install_command(prefix: str, arguments: str) -> str:
    return f'"{prefix}/venv/bin/python" -m pip install {_PIP_OPTIONS} {arguments}'


def npm_install_command(prefix: str, packages: Sequence[str]) -> str:
    options = f"{NPM_OPTIONS} {NPM_ALLOW_SCRIPTS} {NPM_ALLOW_SOURCES}"
    return f'npm install --global --prefix "{prefix}/npm" {options} {shlex.join(packages)}'
