"""The host's files, as one spec that is being loaded reaches them."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from vercel_eval.spec.host.sources import Ignored, Source, collect

BeforeReading = Callable[[Path], None]


class HostFiles:
    """Every file that loading reads goes through `reach`, so that `diff` can fetch and vet it."""

    def __init__(self, spec: Path, before_reading: BeforeReading | None = None) -> None:
        self._spec = spec
        self._before_reading = before_reading
        self._own_files: set[Path] = set()
        self._sources: dict[tuple[Path, str, Path | None], Source] = {}

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(self._sources.values())

    def reach(self, path: Path) -> Path:
        """Announce that the file or folder `path` is about to be read, and return it."""
        if self._before_reading:
            self._before_reading(path)
        return path

    def keep_out(self, path: Path) -> None:
        """Leave a file of the spec itself out of the folders that are copied: it has answers."""
        self._own_files.add(Path(os.path.realpath(path)))

    def source(self, written: str, writer: Path, ignored: Ignored | None = None) -> Source:
        """The files that the file `writer` names as `written`. Raises OSError or ValueError."""
        # Cases share one `Source`, so that its files are listed and hashed only once.
        key = (writer.parent, written, ignored.file if ignored else None)
        if key not in self._sources:
            path = self.reach(writer.parent / written)
            source = collect(written, path, self._own_files, ignored)
            self._sources[key] = replace(source, written=self._from_the_spec(written, writer))
        return self._sources[key]

    def _from_the_spec(self, written: str, writer: Path) -> str:
        """The path as the spec's own file would write it, which tells it from a namesake."""
        if writer.parent == self._spec.parent or os.path.isabs(written):
            return written
        return os.path.relpath(writer.parent / written, self._spec.parent)
