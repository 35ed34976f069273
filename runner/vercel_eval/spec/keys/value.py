"""A value in a spec that has passed the schema, through which problems are reported."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vercel_eval.errors import Location, Problem
from vercel_eval.json_types import Json
from vercel_eval.spec.host.exclusions import Exclusions
from vercel_eval.spec.host.files import A_SOLUTION, HostFiles, IgnoreFile, Source
from vercel_eval.spec.yaml.document import Document, DocumentPath
from vercel_eval.text import as_text, suggest

_MAX_NAMED = 10  # files that a warning lists by name


@dataclass
class LoadNotes:
    """The problems, warnings and names that reading a spec has found so far."""

    host: HostFiles
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # the names that templates and paths refer to
    cases_are_unreadable: bool = False  # so any name in a template might be a var
    undefined: set[str] = field(default_factory=set)  # the names in `used` that are not defined
    exclusions: Exclusions = field(default_factory=Exclusions)


@dataclass(slots=True)
class SpecValue:
    """A value with its position. Indexing never fails: a missing key has the value None."""

    value: Json
    where: DocumentPath
    document: Document
    invalid_paths: set[DocumentPath]  # the places that the schema has already objected to
    notes: LoadNotes

    def __getitem__(self, key: str) -> "SpecValue":
        return self._child(key, self.value[key] if key in self else None)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __iter__(self) -> Iterator["SpecValue"]:
        """The entries of a list, without those that the schema has objected to."""
        if not isinstance(self.value, list):
            return
        for index, each in enumerate(self.value):
            if (*self.where, index) not in self.invalid_paths:
                yield self._child(index, each)

    def _child(self, key: str | int, value: Json) -> "SpecValue":
        return SpecValue(value, (*self.where, key), self.document, self.invalid_paths, self.notes)

    def items(self) -> list[tuple[str, "SpecValue"]]:
        return [(key, self[key]) for key in self.names]

    @property
    def name(self) -> str:
        """The key under which this value stands."""
        return str(self.where[-1])

    @property
    def names(self) -> list[str]:
        """The keys of a mapping. Any other value has none."""
        return list(self.value) if isinstance(self.value, dict) else []

    def get(self, default: Json = None) -> Json:
        return default if self.value is None else self.value

    @property
    def at(self) -> Location:
        return self.document.locate(self.where)

    @property
    def defining_file(self) -> Path:
        """The file in which this value is written. A host path is relative to its folder."""
        return self.document.defining_file(self.where)

    @property
    def has_invalid_part(self) -> bool:
        """Whether the schema has objected to this value, or to something within it."""
        return any(place[: len(self.where)] == self.where for place in self.invalid_paths)

    def error(self, message: str, hint: str = "") -> None:
        self.notes.problems.append(Problem(self.at, message, hint))

    def report_missing(self, message: str, hint: str = "") -> None:
        """Report that something is missing here, unless validation may have removed it."""
        for place in self.invalid_paths:
            is_own_key = place[:-1] == self.where
            is_here_or_above = self.where[: len(place)] == place
            if is_own_key or is_here_or_above:
                return
        self.error(message, hint)

    def warn(self, message: str, hint: str = "") -> None:
        self.notes.warnings.append(Problem(self.at, message, hint))

    def refers(self, noun: str, names: Collection[str], name: str | None = None) -> bool:
        """Whether `name`, by default the value here, is among `names`. If not, that is reported."""
        if name is None:
            name = self.value
        if name is not None and name not in names:
            self.error(f"there is no {noun} `{name}`", suggest(name, names))
        return name in names

    def kind(self, noun: str, kinds: Collection[str]) -> str:
        """Which of `kinds` is a key here. If none or several are, reports that and returns ""."""
        present = [kind for kind in kinds if kind in self]
        if len(present) == 1:
            return present[0]
        if present:
            message = f"{noun} cannot have both `{present[0]}` and `{present[1]}`"
            self[present[1]].error(message, "keep one to an entry")
        else:
            self.report_missing(f"{noun} needs one of: {', '.join(kinds)}")
        return ""

    def require_a_test(self, options: Collection[str]) -> None:
        """Report a check that has none of the `options` that would make it test something."""
        if not any(option in self for option in options):
            self.report_missing("this check tests nothing", f"add one of: {', '.join(options)}")

    def number(self) -> Any:
        """The int or float here, if any, without the spelling that it was typed in."""
        if isinstance(self.value, int):
            return int(self.value)
        return None if self.value is None else float(self.value)

    def text(self) -> str | None:
        return None if self.value is None else as_text(self.value)

    def texts(self) -> tuple[str, ...]:
        return tuple(as_text(each.value) for each in self)

    def source(self, ignored: IgnoreFile | None = None, exclude: tuple[str, ...] = ()) -> Source:
        """The host files at this path, without those that are `ignored` or match `exclude`."""
        try:
            source = self.notes.host.source(self.value, self.defining_file, ignored, exclude)
        except (OSError, ValueError, RuntimeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            hint = "a host path starts from the folder of the file that has it"
            self.error(f"cannot use `{self.value}`: {cause}", hint)
            return Source(self.value, self.defining_file, ())
        # Nobody expects a solution to be copied, so pinning one brings no warning.
        names = [f"{name} ({why})" for name, why in source.left_out if why != A_SOLUTION]
        if names:
            self.warn(f"left out of `{self.value}`: {_listed(names)}")
        return source


def _listed(names: list[str]) -> str:
    listed = ", ".join(names[:_MAX_NAMED])
    if len(names) > _MAX_NAMED:
        listed += f" and {len(names) - _MAX_NAMED} more, listed in source-hashes.json"
    return listed
