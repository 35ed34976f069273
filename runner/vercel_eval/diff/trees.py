"""One side of a comparison, whose specs are loaded without showing what lies outside it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from vercel_eval.diff.git import relative_to_root
from vercel_eval.diff.withheld import withhold
from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.spec.host.files import BeforeReading
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec


@dataclass(frozen=True)
class Tree:
    root: Path  # resolved
    specs: Mapping[str, Path]  # by the name that is shown
    # In a checkout, the files that Git tracks. The others may be credentials.
    tracked: Collection[str] | None = None
    fetch: BeforeReading | None = None  # for a revision, whose files are written when asked for

    def holds(self, path: Path) -> bool:
        """Whether `path` belongs to the tree, so that its content may be shown."""
        within = relative_to_root(path, self.root)
        if within is None:
            return False
        if any(part == ".git" or part.startswith(".env") for part in within.parts):
            return False
        if self.tracked is None or str(within) in self.tracked or str(within) in self.specs:
            return True
        return not os.path.isfile(self.root / within)

    def load(self, name: str) -> Spec:
        """The spec `name`. Raises `SpecError`, which quotes nothing from outside the tree."""
        path = self.specs[name]
        at = Location(str(path))
        if not self.holds(path):
            raise SpecError(Problem(at, "this spec lies outside the compared trees"))
        read: dict[Path, None] = {}

        def before_reading(file: Path) -> None:
            read[file] = None
            if self.fetch:
                self.fetch(file)

        try:
            spec = load(path, rehearse=False, before_reading=before_reading)
        except SpecError:
            if all(self.holds(file) or not os.path.exists(file) for file in read):
                raise
            message = (
                "this spec is invalid, "
                "and the reasons might quote a file outside the compared trees"
            )
            hint = "if you trust it, run `vercel-eval validate`"
            raise SpecError(Problem(at, message, hint)) from None
        return withhold(spec, read, self.holds)

    def name_of(self, file: str) -> str | None:
        """What the reader calls a file of this tree. None if the tree does not hold it."""
        path = Path(file.partition(" (the ")[0])  # the plan or the checks in a cell
        return str(relative_to_root(path, self.root)) if self.holds(path) else None
