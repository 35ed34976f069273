"""Gives a builder the host's settings for pip and npm, and keeps credentials out of images."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from vercel_eval.backends.installer_settings import InstallerSettings
from vercel_eval.errors import Fault
from vercel_eval.records.redaction import MIN_SECRET_LENGTH
from vercel_eval.sandbox.session import File, Sandbox
from vercel_eval.text import clip

BUILD_GROUP = "build"  # of the processes that a build's commands start

# A shorter credential, such as the password `changeme`, can be in a package by chance.
_MIN_SEARCHED = 16
# `printf` is part of the shell, so the credentials are on no command line.
_SEARCH = 'printf %s "$SOUGHT" | grep -rlsF -f - . "$HOME" "$IMAGE_PREFIX" "${TMPDIR:-/tmp}"'


def secrets(settings: InstallerSettings) -> dict[str, str]:
    """The credentials to redact, by the name that stands in their place."""
    long_enough = sorted(each for each in settings.credentials() if len(each) >= MIN_SECRET_LENGTH)
    return {f"pip or npm {number}": each for number, each in enumerate(long_enough, start=1)}


@asynccontextmanager
async def temporary_settings(builder: Sandbox, settings: InstallerSettings) -> AsyncIterator[str]:
    """Give `settings` to the commands of the block, and yield a folder that is removed afterwards.

    A build that fails is not saved, so nothing is removed after an exception.
    """
    folder = await builder.make_scratch_folder()
    files = settings.files()
    await builder.write(File(f"{folder}/{name}", text.encode()) for name, text in files.items())
    before = builder.env
    builder.env = {**dict(settings.variables), **{name: f"{folder}/{name}" for name in files}}
    builder.env |= before
    yield folder
    builder.env = before
    # A process that lives on would still have the settings among its variables.
    await builder.kill_group(BUILD_GROUP)
    removal = await builder.run(["rm", "-rf", folder])
    if removal.exit_code:
        raise Fault(f"cannot remove the settings for pip and npm: {clip(removal.stderr, 500)}")


async def files_with_credentials(builder: Sandbox, settings: InstallerSettings) -> list[str]:
    """Return the builder's files that hold a credential, such as one that a package has saved."""
    sought = [each for each in settings.credentials() if len(each) >= _MIN_SEARCHED]
    if not sought:
        return []
    found = await builder.run(["sh", "-c", _SEARCH], env={"SOUGHT": "\n".join(sought)})
    return found.stdout.splitlines()
