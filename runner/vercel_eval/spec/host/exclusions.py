"""Finds the globs of `exclude` that were meant to leave something out, and do not."""

import posixpath
import re
from pathlib import PurePosixPath

from vercel_eval.errors import Location, Problem
from vercel_eval.spec.globs import path_pattern
from vercel_eval.spec.host.files import Source
from vercel_eval.text import closest

_FOREIGN_SYNTAX = re.compile(r"[\[{]")  # wildcards in other tools, but not in `exclude`


class Exclusions:
    """The `exclude` globs of one spec. A glob may apply to another folder in each case."""

    def __init__(self) -> None:
        self._sources: dict[tuple[Location, str], list[Source]] = {}

    def add(self, glob: str, at: Location, source: Source) -> None:
        if not glob.startswith("!"):
            self._sources.setdefault((at, glob), []).append(source)

    def problems(self) -> list[Problem]:
        return [
            Problem(at, f"`{glob}` leaves nothing out of `{sources[0].written}`", hint)
            for (at, glob), sources in self._sources.items()
            if not any(_has_effect(glob, source) for source in sources)
            and (hint := _hint(glob, sources[0]))
        ]


def _has_effect(glob: str, source: Source) -> bool:
    """Nothing below an excluded folder is listed, so a glob within one counts as matching."""
    pattern = re.compile(path_pattern(glob))
    return any(
        pattern.fullmatch(path) or glob.removeprefix("./").startswith(f"{path}/")
        for path in source.excluded
    )


def _hint(glob: str, source: Source) -> str | None:
    """How to mend a glob that has no effect. None for a sound glob with a wildcard."""
    written = glob.removeprefix("./").rstrip("/")
    meant = _from_within(posixpath.normpath(written.replace("\\", "/")), source)
    if meant != written:
        start = "" if "/" in meant or "/" not in written else "./"
        return f"write `{start}{meant}`: a glob starts inside that folder, with `/` between names"
    if _FOREIGN_SYNTAX.search(glob):
        return "the only wildcards are `*`, `**` and `?`"
    if "*" in glob or "?" in glob:
        return None
    paths = _paths_in(source)
    match = closest(written, paths if "/" in written else {*map(posixpath.basename, paths)})
    if match and match != written:
        return f"did you mean `{match}`?"
    return f"remove it; or, if it may be absent, write `**/{written}`"


def _from_within(glob: str, source: Source) -> str:
    """`glob` without the path or the name of the source's own folder in front."""
    folders = PurePosixPath(posixpath.normpath(source.written)).parts
    for start in range(len(folders)):
        prefix = "/".join(folders[start:])
        if glob.startswith(f"{prefix}/") and not (source.path / prefix).exists():
            return glob.removeprefix(f"{prefix}/")
    return glob


def _paths_in(source: Source) -> set[str]:
    names = [file.name for file in source.files]
    return {*names, *(str(folder) for name in names for folder in PurePosixPath(name).parents)}
