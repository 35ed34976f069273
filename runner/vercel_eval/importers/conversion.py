"""What every format's importer keeps while it converts one task, and what it returns."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.host.files import list_host_files
from vercel_eval.spec.yaml.writing import to_yaml
from vercel_eval.text import printable

# A mapping as it will be written in the spec: the whole of it, an image, a step and so on.
# Its shape is checked when the written spec is loaded.
SpecPart = JsonObject

_JUNK_FILES = re.compile(r"(^|/)(__pycache__|\.DS_Store|\.pytest_cache)(/|$)")


class ConvertedTask(NamedTuple):
    target: Path
    text: str
    blockers: Sequence[str]  # see `Conversion.block`
    harmless: Sequence[str]  # see `Conversion.leave_out`


@dataclass
class Conversion:
    """The conversion of the task in the folder `task` to the spec `name` in the file `target`."""

    task: Path
    target: Path
    name: str
    harmless: list[str] = field(default_factory=list)
    blockers: list[str] = field(default_factory=list)

    def leave_out(self, what: str) -> None:
        """Record something that is not carried over, and has no bearing on how work is scored."""
        if what not in self.harmless:
            self.harmless.append(what)

    def block(self, why: str) -> None:
        """Record a difference that may change the score, for the spec's `blocked`."""
        if why not in self.blockers:
            self.blockers.append(why)

    def path(self, path: Path, exclude: tuple[str, ...] = ()) -> str:
        """Return `path` as the spec writes it, and note the files in it that are not copied."""
        written = os.path.relpath(path.resolve(), self.target.resolve().parent)
        with suppress(OSError, ValueError):  # loading the spec reports these
            source = list_host_files(written, path, [self.target.resolve()], exclude=exclude)
            for name, reason in source.left_out:
                if not _JUNK_FILES.search(name):
                    self.block(f"{os.path.relpath(path / name, self.task)} is not copied: {reason}")
        return written

    def finish(self, spec: SpecPart, comments: Iterable[str]) -> ConvertedTask:
        """Return `spec` as text, below `comments` and a comment on what was left out."""
        lines = list(comments)
        if self.harmless:
            lines.append(f"Left out as harmless: {'; '.join(self.harmless)}.")
        header = "".join(f"# {printable(' '.join(line.split()))}\n" for line in lines)
        return ConvertedTask(self.target, header + to_yaml(spec), self.blockers, self.harmless)


def read_text(path: Path) -> str:
    """Return the text of a task's file. Raises `Refusal`."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(f"cannot read {path}: line {line} is not UTF-8") from None


def without_empty(**keys: Json) -> SpecPart:
    """Return the keys that have a value, leaving out those that are empty, zero or None."""
    return {key: value for key, value in keys.items() if value}
