"""Applies `.dockerignore` on the host, so that an ignored file is neither sent nor hashed."""

import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from vercel_eval.spec.host.files import HostFiles, IgnoreFile
from vercel_eval.spec.yaml.document import read_text

# These files are kept out of a build context, or the engine would filter the context again.
ENGINE_IGNORE_FILES = (".dockerignore", ".containerignore")


class _Rule(NamedTuple):
    matches: Callable[[str], bool]
    is_exception: bool


def docker_ignores(dockerfile: Path, context: Path, host: HostFiles) -> IgnoreFile | None:
    """The patterns that leave files out of `context`. None if there is no ignore file.

    Unlike Git's patterns, Docker's all start at the root. The last pattern that matches decides.
    """
    file = host.announce_read(dockerfile.with_name(f"{dockerfile.name}.dockerignore"))
    if not file.is_file():
        file = host.announce_read(context / ".dockerignore")
    if not file.is_file():
        return None
    from wcmatch import glob

    rules = []
    for line in map(str.strip, read_text(file).splitlines()):
        if not line or line.startswith("#"):
            continue
        pattern = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
        matcher = glob.compile([pattern, f"{pattern}/**"], flags=glob.GLOBSTAR | glob.DOTGLOB)
        rules.append(_Rule(matcher.match, is_exception=line.startswith("!")))

    def matches(name: str) -> bool:
        for rule in reversed(rules):
            if rule.matches(name):
                return not rule.is_exception
        return False

    return IgnoreFile(file, matches)
