"""What `diff` finds, and how two values are told apart and shown."""

import dataclasses
import difflib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from vercel_eval.spec.model import Model, Size, Step
from vercel_eval.spec.sources import HostFile, Source
from vercel_eval.text import clip, is_number

WEAKENED, WIDENED, COSTLIER, CHANGED = "weakened", "widened", "costlier", "changed"
TIGHTENED, NARROWED = "tightened", "narrowed"
MAX_LINES = 24
MAX_COMPARED = 200_000  # characters; matching lines takes quadratic time at worst
ABSENT: Any = type("Absent", (), {})()  # unlike null, which a spec can expect

Where = tuple[str, ...]
Verdict = tuple[str, str]  # an effect and its reason


class Withheld(str):
    """Text from a file outside the compared trees: compared, never shown."""


class WithheldSource(Source):
    """Files outside the compared trees, whose names are not shown either."""


@dataclass(frozen=True)
class Change:
    phase: str
    subject: str
    what: str
    effect: str = CHANGED
    why: str = ""
    details: tuple[str, ...] = ()
    comparable: bool = False


@dataclass(frozen=True)
class SpecDiff:
    status: str  # added, removed, renamed, changed, unchanged or not comparable
    old: str | None
    new: str | None
    changes: list[Change] = field(default_factory=list)

    @property
    def comparable(self) -> bool:
        return all(change.comparable for change in self.changes)

    def fails(self, condition: str) -> bool:
        if condition == "any":
            return self.status != "unchanged"
        return self.status == "not comparable" or any(change.effect == condition for change in self.changes)


def parts(value: Any) -> Mapping[str, Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, Source):
        found = {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.compare}
        if isinstance(value, Size | Model):  # amounts, whose spelling means nothing
            return {name: amount(each) for name, each in found.items()}
        return found
    return value if isinstance(value, Mapping) else None


def amount(value: Any) -> Any:
    return value if not is_number(value) else int(value) if value == int(value) else float(value)


def key(value: Any, *, unordered: bool = False) -> str:
    """Equal for equal meanings. Python's `==` would take true for 1, and 1.10 for 1.1."""
    if isinstance(value, Source):
        return f"<{value.digest}>"
    if (found := parts(value)) is not None:
        return "{" + ", ".join(f"{name!r}: {key(found[name], unordered=unordered)}" for name in sorted(found)) + "}"
    if isinstance(value, list | tuple):
        items = [key(each, unordered=unordered) for each in value]
        return "[" + ", ".join(sorted(items) if unordered else items) + "]"
    return "absent" if value is ABSENT else str(value) if is_number(value) else json.dumps(value, default=str)


def differences(old: Any, new: Any, where: Where = ()) -> Iterator[tuple[Where, Any, Any]]:
    """The smallest named parts that differ."""
    before, after = parts(old), parts(new)
    if before is not None and after is not None:
        for name in {**before, **after}:
            yield from differences(before.get(name, ABSENT), after.get(name, ABSENT), (*where, name))
    elif key(old) != key(new):
        yield where, old, new


def show(value: Any) -> str:
    if isinstance(value, Withheld):
        return "(text from outside the compared trees)"
    if isinstance(value, Source):
        return value.written
    if isinstance(value, Step):
        rest = {name: each for name, each in (parts(value) or {}).items() if each and name not in ("kind", "target")}
        return f"{value.kind} {show(value.target)} {show(rest) if rest else ''}".rstrip()
    if (found := parts(value)) is not None:
        shown = (name for name in found if found is value or (found[name] and name != "name"))
        return "{" + ", ".join(f"{name}: {show(found[name])}" for name in shown) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    if value is ABSENT:
        return "unset"
    return str(value) if is_number(value) else json.dumps(value, ensure_ascii=False, default=str)


def describe(old: Any, new: Any) -> tuple[str, tuple[str, ...]]:
    """A line, and the lines that go under it."""
    what, details = _describe(old, new)
    more = [f"… and {len(details) - MAX_LINES} more lines"] if len(details) > MAX_LINES else []
    return what, (*(clip(line, 200) for line in details[:MAX_LINES]), *more)


def _describe(old: Any, new: Any) -> tuple[str, list[str]]:
    if any(isinstance(each, Withheld | WithheldSource) for each in (old, new)):
        return "differs; not shown, as it comes from outside the compared trees", []
    if isinstance(old, Source) and isinstance(new, Source):
        return "files changed", _files(old, new)
    if old is ABSENT or new is ABSENT:
        what, sign, value = ("added", "+", new) if old is ABSENT else ("removed", "-", old)
        return (f"{what} {show(value)}", []) if len(show(value)) < 50 else (what, [f"{sign} {show(value)}"])
    if _are_steps(old) and _are_steps(new):
        return "steps changed", _steps(old or (), new or ())
    before, after = show(old), show(new)
    if isinstance(old, str) and isinstance(new, str) and ("\n" in old + new or len(before + after) > 70):
        return "text changed", _lines(old, new)
    if len(before + after) <= 70 and before != after:
        return f"{before} → {after}", []
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        if len(old) == len(new) == 2 and isinstance(old[1], Source) and isinstance(new[1], Source):
            return _describe(old[1], new[1])  # what a `write` step copies
        return "entries changed", _lines("\n".join(map(show, old)), "\n".join(map(show, new)))
    return "replaced", [f"- {before}", f"+ {after}"]


def _are_steps(value: Any) -> bool:
    return value is None or (isinstance(value, tuple) and all(isinstance(each, Step) for each in value))


def _steps(old: tuple[Step, ...], new: tuple[Step, ...]) -> list[str]:
    lines: list[str] = []
    for tag, i, j, k, m in difflib.SequenceMatcher(None, [*map(key, old)], [*map(key, new)]).get_opcodes():
        if tag == "replace" and [each.kind for each in old[i:j]] == [each.kind for each in new[k:m]]:
            for number, (before, after) in enumerate(zip(old[i:j], new[k:m], strict=True), k + 1):
                for where, *values in differences(before, after):
                    what, details = _describe(*values)
                    name = after.kind if where == ("target",) else ".".join(where)
                    lines += [f"~ step {number}, {name}: {what}", *(f"  {line}" for line in details)]
        elif tag != "equal":
            lines += [f"- step {number}: {show(each)}" for number, each in enumerate(old[i:j], i + 1)]
            lines += [f"+ step {number}: {show(each)}" for number, each in enumerate(new[k:m], k + 1)]
    return lines


def _lines(old: str, new: str) -> list[str]:
    if len(old) + len(new) > MAX_COMPARED:
        return ["(too long to show)"]
    lines = [*difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm="")][2:]
    return [f"{line[0]} {line[1:]}" for line in lines if line[0] != "@"]


def _text(file: HostFile) -> str | None:
    if file.link is not None or file.path.stat().st_size > MAX_COMPARED:
        return None
    content = file.path.read_bytes()
    return None if b"\0" in content else content.decode(errors="replace")


def _files(old: Source, new: Source) -> list[str]:
    """Names first, so that one long edit cannot push another file out of sight."""
    before, after = ({file.name: file for file in source.files} for source in (old, new))
    names: list[str] = []
    edits: dict[str, list[str]] = {}
    for name in sorted({*before, *after}):
        was, now = before.get(name), after.get(name)
        shown = name or (new if now else old).written
        if not was or not now:
            names.append(f"{'+' if now else '-'} {shown}")
        elif was.digest != now.digest:
            names.append(f"~ {shown}")
            if len(names) < MAX_LINES and (first := _text(was)) is not None and (second := _text(now)) is not None:
                edits[shown] = [f"  {line}" for line in _lines(first, second)]
        elif was.executable != now.executable:
            names.append(f"~ {shown} ({'now' if now.executable else 'no longer'} executable)")
    for name, lines in edits.items():
        names += lines if len(names) == 1 else [f"in {name}:", *lines]
    return names
