"""Where a container image comes from: a registry, or a Dockerfile."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from vercel_eval.backends import debian, installer_settings
from vercel_eval.backends.docker.client import docker
from vercel_eval.backends.protocol import Recipe
from vercel_eval.sandbox.channels import OutputListener
from vercel_eval.spec.host.dockerignore import ENGINE_IGNORE_FILES
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Image
from vercel_eval.text import digest

BASES = {
    "linux": "docker.io/library/python:3.13-slim",
    "python": "docker.io/library/python:3.13-slim",
    "python3.13": "docker.io/library/python:3.13-slim",
    "node": "docker.io/library/node:24-slim",
    "node24": "docker.io/library/node:24-slim",
    "node22": "docker.io/library/node:22-slim",
}
_MIRROR_VARIABLES = ("PIP_INDEX_URL", "PIP_TRUSTED_HOST", "NPM_CONFIG_REGISTRY")


def registry_image(base: str) -> str:
    """Return the registry image for a named base, which the environment may override."""
    for_every_base = "VERCEL_EVAL_DOCKER_BASE"
    for_this_base = f"{for_every_base}_{base.upper().replace('.', '_')}"
    return os.environ.get(for_this_base) or os.environ.get(for_every_base) or BASES[base]


def recipe(image: Image, proxies: Mapping[str, str]) -> Recipe:
    """`proxies` are the variables that name the host's proxies."""
    mirrors = installer_settings.from_variables(_MIRROR_VARIABLES).variables
    installers = installer_settings.InstallerSettings((*mirrors, *proxies.items()))
    if image.dockerfile and image.context:
        content = digest([image.dockerfile.digest, image.context.digest])
        tag = f"localhost/vercel-eval/dockerfile:{content[:32]}"
        build = partial(_build, image.dockerfile, image.context, tag, proxies)
        return Recipe(tag, prepare=build, installers=installers)
    base = registry_image(image.base) if isinstance(image.base, str) else image.base["docker"]
    commands = tuple(debian.runtime_commands(image))
    return Recipe(base, commands, installers=installers, in_stages=True)


def _copy_context(context: Source, folder: Path) -> None:
    """Copy the context's files to `folder`, with modes that do not depend on the umask."""
    folder.mkdir()
    for file in context.files:
        if file.name in ENGINE_IGNORE_FILES:
            continue
        target = folder / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.link is None:
            shutil.copyfile(file.path, target)
            target.chmod(0o755 if file.executable else 0o644)
        else:
            target.symlink_to(file.link)
    for each, _, _ in os.walk(folder):
        os.chmod(each, 0o755)


async def _build(
    dockerfile: Source,
    context: Source,
    tag: str,
    proxies: Mapping[str, str],
    listener: OutputListener,
) -> None:
    # An archive would have to hold the Dockerfile, and BuildKit would let `COPY . .` see it there.
    with tempfile.TemporaryDirectory(prefix="vercel-eval-build-") as scratch:
        file, folder = Path(scratch, "Dockerfile"), Path(scratch, "context")
        shutil.copyfile(dockerfile.path, file)
        await run_sync(_copy_context, context, folder)
        options = ["--force-rm", "--label", "vercel-eval.image=1"]
        options += ["--file", str(file), "--tag", tag]
        # The client takes each value from its environment, so no password is on a command line.
        options += [f"--build-arg={name}" for name in proxies]
        await docker("build", *options, str(folder), env=proxies, listener=listener)
