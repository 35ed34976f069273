"""The commands that add an agent's `install` to an image, without changing what the task sees.

All of a layer goes below $AGENT_PREFIX. The commands call the functions of `layer.sh`.
"""

import shlex
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from vercel_eval.backends import debian
from vercel_eval.backends.protocol import Recipe
from vercel_eval.images.commands import (
    NPM_ALLOW_SCRIPTS,
    NPM_ALLOW_SOURCES,
    NPM_OPTIONS,
    npm_install_command,
    pip_install_command,
)
from vercel_eval.images.stages import image_key
from vercel_eval.sandbox.agent_prefix import EXPORT_AGENT_PATH
from vercel_eval.sandbox.python_search import DEFINE_FIND_PYTHON
from vercel_eval.spec.model import Image
from vercel_eval.spec.model.projects import NpmProject, PythonProject, npm_project, python_project
from vercel_eval.text import digest

PREFIX = "$AGENT_PREFIX"
PROJECT_FOLDER = "project"

# A downloaded Node.js would not trust the certificates that the image has added to the system's.
_SET_UP = f"""{EXPORT_AGENT_PATH}
PATH="$AGENT_PREFIX/venv/bin:$AGENT_PREFIX/node:$PATH"
unset PYTHONHOME PYTHONPATH
[ ! -f /etc/ssl/certs/ca-certificates.crt ] ||
  export NODE_EXTRA_CA_CERTS="${{NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt}}"
mkdir -p "$AGENT_PREFIX/bin"
cd "$AGENT_PREFIX"
"""


def in_layer(command: str) -> str:
    """Wrap `command` so that it runs in $AGENT_PREFIX, with the layer's runtimes on the PATH."""
    return _SET_UP + command


@cache
def functions() -> str:
    """The definitions that the commands of `layer_installs` need."""
    own = files("vercel_eval.images").joinpath("layer.sh").read_text("utf-8")
    return f"{DEFINE_FIND_PYTHON}\n{debian.DEFINE_APT_INSTALL}\n{own}"


def layer_key(install: Image, recipe: Recipe, base_snapshot: str | None) -> str:
    """The layer's key in the cache."""
    commands = [in_layer(functions()), layer_installs(install), install.check]
    project = install.project.digest if install.project else None
    return digest([image_key(install, recipe), base_snapshot, project, *commands])


def layer_installs(install: Image) -> list[str]:
    """The commands that come before the `run` of `install`."""
    commands = []
    # Both runtimes come first, because a package of one kind may need the other to build.
    if install.needs_python:
        commands.append(f"make_venv {install.python or ''}".strip())
    if install.needs_node:
        commands.append(f"choose_node {install.node or ''}".strip())
    if install.pip:
        commands.append(pip_install_command(PREFIX, shlex.join(install.pip)))
    if project := python_project(install.project):
        commands += _in_project(_python_project_commands(project))
    if install.needs_python:
        commands.append("link_pip_programs")
    if install.npm:
        commands += [f"with_node {npm_install_command(PREFIX, install.npm)}", "link_npm_programs"]
    if package := npm_project(install.project):
        commands += _in_project(_npm_project_commands(package))
        for name, path in package.programs.items():
            file = f'"$AGENT_PREFIX/{PROJECT_FOLDER}/"{shlex.quote(path)}'
            commands.append(f"link_npm_program {shlex.quote(name)} {file}")
    return commands


def _in_project(commands: Iterator[str]) -> list[str]:
    return [f"cd {PROJECT_FOLDER}; {command}" for command in commands]


def _python_project_commands(project: PythonProject) -> Iterator[str]:
    if project.lock == "uv.lock":
        yield 'export_uv_lock > "$TMPDIR/locked.txt"'
        yield pip_install_command(PREFIX, '--no-deps -r "$TMPDIR/locked.txt"')
        yield "python -m pip check"  # finds a dependency that was added after the last `uv lock`
        return
    if project.lock:
        yield pip_install_command(PREFIX, f"-r {project.lock}")
    if project.is_package:
        yield pip_install_command(PREFIX, ".")


def _npm_project_commands(project: NpmProject) -> Iterator[str]:
    """A project's development dependencies are installed too, since its build needs them."""
    if project.lock == "pnpm-lock.yaml":
        # pnpm changes to the version that the project names as its `packageManager`.
        pnpm = f"npx {NPM_OPTIONS} --yes pnpm@10"
        options = '--frozen-lockfile --prod=false --store-dir "$TMPDIR/pnpm"'
        yield f"with_node {pnpm} install {options}"
        build = f"{pnpm} run --if-present build"
    else:
        scripts = "" if project.lists_allowed_scripts else f" {NPM_ALLOW_SCRIPTS}"
        verb = "ci" if project.lock else "install"
        yield f"with_node npm {verb} --include=dev {NPM_OPTIONS} {NPM_ALLOW_SOURCES}{scripts}"
        build = f"npm run {NPM_OPTIONS} --if-present build"
    yield build
    yield "rm -f .npmrc"  # it may hold a token, which the agent must not read
