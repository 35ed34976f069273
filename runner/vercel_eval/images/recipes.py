"""The commands that make an image, the same on every backend once its runtimes are there."""

import shlex

from vercel_eval.backends.protocol import Recipe
from vercel_eval.spec.model import Image
from vercel_eval.text import digest

IMAGE_PREFIX = "$IMAGE_PREFIX"
# Raise this when images that earlier versions cached must not be used.
_CACHE_FORMAT = 3

_PIP_OPTIONS = "--no-cache-dir --disable-pip-version-check --progress-bar off"
_NPM_OPTIONS = '--cache "${TMPDIR:-/tmp}/npm" --no-fund --no-audit --no-update-notifier'

_LIST_PIP = (
    "import importlib.metadata as m, json; "
    'print(json.dumps({each.metadata["Name"]: each.version for each in m.distributions()}))'
)


def list_pip(prefix: str) -> str:
    return f"{_python(prefix)} -c '{_LIST_PIP}'"


def list_npm(prefix: str) -> str:
    return f"npm ls --global --json {_npm_prefix(prefix)}"


def install_commands(image: Image, prefix: str = IMAGE_PREFIX) -> list[str]:
    commands = []
    if image.needs_python:
        commands.append(f'python3 -m venv "{prefix}/venv"')
    if image.pip:
        commands.append(f"{_python(prefix)} -m pip install {_PIP_OPTIONS} {shlex.join(image.pip)}")
    if image.npm:
        commands.append(
            f"npm install --global {_npm_prefix(prefix)} {_NPM_OPTIONS} {shlex.join(image.npm)}"
        )
    return commands


def _python(prefix: str) -> str:
    return f'"{prefix}/venv/bin/python"'


def _npm_prefix(prefix: str) -> str:
    return f'--prefix "{prefix}/npm"'


def image_key(image: Image, recipe: Recipe) -> str:
    """The image's key in the cache: a hash of all that goes into it."""
    copied = {target: {"sha256": source.digest} for target, source in image.copy.items()}
    contents = [recipe.base, recipe.commands, copied, install_commands(image), image.run]
    return digest([_CACHE_FORMAT, *contents])
