"""A place in a document that has passed the schema, with the conversions that specs use."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.spec.document import Document, Where, read_text
from vercel_eval.spec.model import Command
from vercel_eval.spec.sources import Source, collect
from vercel_eval.text import as_text, suggest

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
_AMOUNT = re.compile(r"([0-9.]+) ?([a-zA-Z]*)")


@dataclass
class Findings:
    """What reading a spec has turned up so far."""

    path: Path
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # the names that templates and paths refer to
    unknown_vars: bool = False  # the cases could not be read, so no name can be said to be undefined
    sources: list[Source] = field(default_factory=list)


@dataclass(slots=True)
class Field:
    value: Any
    where: Where
    document: Document
    damaged: set[Where]  # the places that the schema has already objected to
    findings: Findings

    def __getitem__(self, key: str) -> "Field":
        return self._child(key, self.value.get(key) if isinstance(self.value, dict) else None)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __iter__(self) -> Iterator["Field"]:
        entries = enumerate(self.value if isinstance(self.value, list) else [])
        return (self._child(index, each) for index, each in entries if (*self.where, index) not in self.damaged)

    def _child(self, key: str | int, value: Any) -> "Field":
        return Field(value, (*self.where, key), self.document, self.damaged, self.findings)

    def items(self) -> list[tuple[str, "Field"]]:
        return [(key, self[key]) for key in self.value] if isinstance(self.value, dict) else []

    def get(self, default: Any = None) -> Any:
        return default if self.value is None else self.value

    @property
    def at(self) -> Location:
        return self.document.locate(self.where)

    def error(self, message: str, hint: str = "") -> None:
        self.findings.problems.append(Problem(self.at, message, hint))

    def lacks(self, message: str, hint: str = "") -> None:
        """Report that something is missing here, unless it may be what the schema has pruned."""
        if not any(self.where in (place, place[:-1]) or self.where[: len(place)] == place for place in self.damaged):
            self.error(message, hint)

    def warn(self, message: str, hint: str = "") -> None:
        self.findings.warnings.append(Problem(self.at, message, hint))

    def refers(self, noun: str, names: Collection[str], name: str | None = None) -> bool:
        name = self.value if name is None else name
        if name is not None and name not in names:
            self.error(f"there is no {noun} `{name}`", suggest(name, names))
        return name in names

    def kind(self, noun: str, kinds: Collection[str]) -> str:
        """The one key of this mapping that names its kind; empty, with an error, unless there is exactly one."""
        present = [kind for kind in kinds if kind in self]
        if not present:
            self.lacks(f"{noun} needs one of: {', '.join(kinds)}")
        elif len(present) > 1:
            self[present[1]].error(f"{noun} cannot have both `{present[0]}` and `{present[1]}`", "keep one to an entry")
        return present[0] if len(present) == 1 else ""

    def texts(self) -> tuple[str, ...]:
        return tuple(as_text(each.value) for each in self)

    def env(self) -> dict[str, str]:
        if "$PATH" in str(self["PATH"].value).replace("{", ""):
            self["PATH"].warn("`$PATH` is not expanded in `env`", "list every folder, or extend it in the script")
        return {name: as_text(each.value) for name, each in self.items()}

    def command(self) -> Command:
        return self.texts() if isinstance(self.value, list) else str(self.get(""))

    def seconds(self) -> float | None:
        if not isinstance(self.value, str):
            return None if self.value is None else float(self.value)
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _AMOUNT.findall(self.value))
        if not 0 < seconds <= 86400:
            self.error("a time limit must be more than 0 and at most 24h")
        return seconds

    def size(self) -> int | None:
        if self.value is None:
            return None
        amount, unit = _AMOUNT.findall(self.value)[0]
        return int(float(amount) * 1024 ** " KMGT".index(unit[0].upper()))

    def source(self, **options: Any) -> Source:
        try:
            source = collect(self.value, self.findings.path, **options)
        except (OSError, ValueError, RuntimeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self.error(f"cannot use `{self.value}`: {cause}", "host paths are relative to the spec's folder")
            return Source(self.value, self.findings.path, ())
        if source.left_out:
            names = [f"{name} ({reason})" for name, reason in source.left_out]
            more = f" and {len(names) - 10} more, listed in source-hashes.json" if len(names) > 10 else ""
            self.warn(f"left out of `{self.value}`: {', '.join(names[:10])}{more}")
        self.findings.sources.append(source)
        return source

    def long_text(self) -> str:
        """Text written in place, or as `{from: FILE}`."""
        if "from" not in self:
            return self.value if isinstance(self.value, str) else ""
        source = self["from"].source()
        try:
            return read_text(source.path) if source.files else ""
        except SpecError as error:
            self.findings.problems += error.problems
            return ""
