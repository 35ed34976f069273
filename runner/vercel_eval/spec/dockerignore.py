"""Applies `.dockerignore` on the host, so that an ignored file is neither sent nor part of an image's hash."""

import posixpath
from collections.abc import Callable
from pathlib import Path

from vercel_eval.spec.document import read_text


def docker_ignores(dockerfile: Path, context: Path) -> Callable[[str], str | None]:
    """Unlike Git's, Docker's patterns are all anchored at the root, and the last one that matches decides."""
    candidates = (dockerfile.with_name(f"{dockerfile.name}.dockerignore"), context / ".dockerignore")
    if not (file := next(filter(Path.is_file, candidates), None)):
        return lambda name: None
    from wcmatch import glob

    rules = []
    for line in map(str.strip, read_text(file).splitlines()):
        if line and not line.startswith("#"):
            pattern = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
            rules.append((glob.compile([pattern, f"{pattern}/**"], flags=glob.GLOBSTAR | glob.DOTGLOB), line[0] != "!"))

    def reason(name: str) -> str | None:
        ignored = next((ignores for pattern, ignores in reversed(rules) if pattern.match(name)), False)
        return f"in {file.name}" if ignored else None

    return reason
