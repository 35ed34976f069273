"""Where a container image comes from: a registry, or a Dockerfile."""

import io
import os
import tarfile
import tempfile
from functools import partial
from typing import IO

from anyio.to_thread import run_sync

from vercel_eval.backends import debian, installer_settings
from vercel_eval.backends.docker.client import docker
from vercel_eval.backends.protocol import Recipe
from vercel_eval.sandbox.channels import OutputListener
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
_DOCKERFILE = ".vercel-eval.Dockerfile"


def registry_image(base: str) -> str:
    """Return the registry image for a named base, which the environment may override."""
    for_every_base = "VERCEL_EVAL_DOCKER_BASE"
    for_this_base = f"{for_every_base}_{base.upper().replace('.', '_')}"
    return os.environ.get(for_this_base) or os.environ.get(for_every_base) or BASES[base]


def recipe(image: Image) -> Recipe:
    if image.dockerfile and image.context:
        content = digest([image.dockerfile.digest, image.context.digest])
        tag = f"localhost/vercel-eval/dockerfile:{content[:32]}"
        return Recipe(tag, prepare=partial(_build, image.dockerfile, image.context, tag))
    base = registry_image(image.base) if isinstance(image.base, str) else image.base["docker"]
    commands = tuple(debian.runtime_commands(image))
    return Recipe(base, commands, installers=installer_settings.from_variables(_MIRROR_VARIABLES))


def _pack(dockerfile: Source, context: Source, target: IO[bytes]) -> None:
    """Write the build context to `target` as a tar archive, and rewind it."""
    # The ignore file lists both extra files, so the engine drops them once it has read them.
    extras = {
        _DOCKERFILE: dockerfile.path.read_bytes(),
        ".dockerignore": f"{_DOCKERFILE}\n.dockerignore\n".encode(),
    }
    with tarfile.open(fileobj=target, mode="w") as archive:
        for file in context.files:
            if file.name in extras:
                continue
            entry = tarfile.TarInfo(file.name)
            entry.mode = 0o755 if file.executable else 0o644
            if file.link is None:
                entry.size = file.path.stat().st_size
                with file.path.open("rb") as content:
                    archive.addfile(entry, content)
            else:
                entry.type = tarfile.SYMTYPE
                entry.linkname = file.link
                archive.addfile(entry)
        for name, data in extras.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    target.seek(0)


async def _build(dockerfile: Source, context: Source, tag: str, listener: OutputListener) -> None:
    with tempfile.TemporaryFile() as archive:
        await run_sync(_pack, dockerfile, context, archive)
        options = ["--force-rm", "--label", "vercel-eval.image=1"]
        options += ["--file", _DOCKERFILE, "--tag", tag]
        await docker("build", *options, "-", stdin=archive, listener=listener)
