"""The commands that make an image, the same on every backend once its runtimes are there."""

import shlex

from vercel_eval.spec.model import Image

LIST_PIP = (
    '"$IMAGE_PREFIX/venv/bin/python" -c \'import importlib.metadata as m, json; '
    'print(json.dumps({each.metadata["Name"]: each.version for each in m.distributions()}))\''
)
LIST_NPM = 'npm ls --global --json --prefix "$IMAGE_PREFIX/npm"'


def install_commands(image: Image) -> list[str]:
    commands = []
    if image.needs_python:
        commands.append(f'python3 -m venv {"" if image.pip or image.run else "--without-pip "}"$IMAGE_PREFIX/venv"')
    if image.pip:
        options = "--no-cache-dir --disable-pip-version-check --progress-bar off"
        commands.append(f'"$IMAGE_PREFIX/venv/bin/python" -m pip install {options} {shlex.join(image.pip)}')
    if image.npm:
        options = '--prefix "$IMAGE_PREFIX/npm" --cache "${TMPDIR:-/tmp}/npm" --no-fund --no-audit --no-update-notifier'
        commands.append(f"npm install --global {options} {shlex.join(image.npm)}")
    return commands
