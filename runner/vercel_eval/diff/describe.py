"""Puts a value, or the difference between two, into words."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeGuard

from vercel_eval.checks.kinds.combined import Item
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.diff.values import differences
from vercel_eval.diff.withheld import NOT_SHOWN, WithheldSource, WithheldText
from vercel_eval.spec.host.files import HostFile, Source
from vercel_eval.spec.host.skills import Skill
from vercel_eval.spec.introspection import (
    ABSENT,
    Unwritten,
    compared_fields,
    fingerprint,
    named_parts,
    non_default_fields,
)
from vercel_eval.spec.model import Content, Plan, Step, Trigger
from vercel_eval.spec.model.mocks import DataPath, Mock, Rule
from vercel_eval.text import clip, is_number

MAX_LINES = 24  # lines of details under one change, so that a long edit does not hide the others
MAX_LINE_LENGTH = 200  # characters; a minified file would otherwise fill the screen
MAX_COMPARED_CHARACTERS = 200_000  # matching lines takes quadratic time at worst
_MAX_INLINE_VALUE = 50  # characters that fit in the line "added VALUE"
_MAX_INLINE_PAIR = 70  # characters that fit in the line "OLD → NEW"


class Description(NamedTuple):
    what: str  # one line
    details: tuple[str, ...] = ()  # lines shown under `what`


def format_value(value: object) -> str:
    """Any part of a spec on one line."""
    if isinstance(value, WithheldText):
        return "(text from outside the compared trees)"
    if isinstance(value, Source):
        return value.written
    if isinstance(value, Matchers):
        return format_value(value.given())
    if isinstance(value, Skill):
        return format_value(value.source)
    if isinstance(value, Item):
        return format_value({"not": value.name} if value.is_negated else value.name)
    if isinstance(value, Step):
        rest = _non_empty(compared_fields(value), but=("kind", "target"))
        head = f"{value.kind} {format_value(value.target)}"
        return f"{head} {format_value(rest)}" if rest else head
    if isinstance(value, Rule | DataPath | Mock | Trigger):
        written = [each for each in non_default_fields(value).items() if each[0] != "number"]
        return format_value({"from" if key == "source" else key: part for key, part in written})
    if isinstance(value, Mapping):
        return (
            "{" + ", ".join(f"{name}: {format_value(part)}" for name, part in value.items()) + "}"
        )
    fields = named_parts(value)
    if fields is not None:
        return format_value(_non_empty(fields, but=("name",)))
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(format_value, value)) + "]"
    if value is ABSENT:
        return "unset"
    if isinstance(value, Unwritten):
        return "the default"
    if is_number(value):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def _non_empty(fields: Mapping[str, object], *, but: Sequence[str]) -> Mapping[str, object]:
    return {name: value for name, value in fields.items() if value and name not in but}


def describe_change(old: object, new: object) -> Description:
    """How `new` differs from `old`, cut to a length that can be read."""
    what, details = _describe_in_full(old, new)
    lines = [clip(line, MAX_LINE_LENGTH) for line in details[:MAX_LINES]]
    if len(details) > MAX_LINES:
        lines.append(f"… and {len(details) - MAX_LINES} more lines")
    return Description(what, tuple(lines))


def _describe_in_full(old: object, new: object) -> Description:
    if any(isinstance(side, WithheldText | WithheldSource) for side in (old, new)):
        return Description(NOT_SHOWN)
    if isinstance(old, Source) and isinstance(new, Source):
        return Description("files changed", _changed_files(old, new))
    if old is ABSENT:
        return _added_or_removed("added", "+", new)
    if new is ABSENT:
        return _added_or_removed("removed", "-", old)
    if _are_steps(old) and _are_steps(new):
        return Description("steps changed", tuple(_changed_steps(old or (), new or ())))
    if old and _are_rules(old) and _are_rules(new) and len(old) == len(new):
        return Description("rules changed", tuple(_edited_rules(old, new)))
    before = format_value(old)
    after = format_value(new)
    fit_on_a_line = len(before + after) <= _MAX_INLINE_PAIR
    if isinstance(old, str) and isinstance(new, str) and ("\n" in old + new or not fit_on_a_line):
        return Description("text changed", _changed_lines(old, new))
    if fit_on_a_line and before != after:
        return Description(f"{before} → {after}")
    if _copies_files(old) and _copies_files(new):
        return _describe_in_full(old.value, new.value)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        lines = _changed_lines("\n".join(map(format_value, old)), "\n".join(map(format_value, new)))
        return Description("entries changed", lines)
    return Description("replaced", (f"- {before}", f"+ {after}"))


def _added_or_removed(what: str, sign: str, value: object) -> Description:
    shown = format_value(value)
    if len(shown) < _MAX_INLINE_VALUE:
        return Description(f"{what} {shown}")
    return Description(what, (f"{sign} {shown}",))


def _copies_files(value: object) -> TypeGuard[Content]:
    return isinstance(value, Content) and isinstance(value.value, Source)


def _are_steps(value: object) -> TypeGuard[Plan | None]:
    if value is None:
        return True
    return isinstance(value, tuple) and all(isinstance(item, Step) for item in value)


def _are_rules(value: object) -> TypeGuard[tuple[Rule, ...]]:
    return isinstance(value, tuple) and all(isinstance(item, Rule) for item in value)


def _edited_rules(old: Sequence[Rule], new: Sequence[Rule]) -> Iterator[str]:
    for number, (was, now) in enumerate(zip(old, new, strict=True), 1):
        for difference in differences(was, now):
            what, details = _describe_in_full(difference.old, difference.new)
            yield f"~ rule {number}, {difference.dotted}: {what}"
            yield from _indented(details)


def _changed_steps(old: Plan, new: Plan) -> Iterator[str]:
    matcher = difflib.SequenceMatcher(None, [*map(fingerprint, old)], [*map(fingerprint, new)])
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            continue
        removed = old[old_start:old_end]
        added = new[new_start:new_end]
        if [step.kind for step in removed] == [step.kind for step in added]:
            for number, (was, now) in enumerate(zip(removed, added, strict=True), new_start + 1):
                yield from _edited_step(number, was, now)
        else:
            for number, step in enumerate(removed, old_start + 1):
                yield f"- step {number}: {format_value(step)}"
            for number, step in enumerate(added, new_start + 1):
                yield f"+ step {number}: {format_value(step)}"


def _edited_step(number: int, old: Step, new: Step) -> Iterator[str]:
    for difference in differences(old, new):
        what, details = _describe_in_full(difference.old, difference.new)
        name = new.kind if difference.where == ("target",) else difference.dotted
        yield f"~ step {number}, {name}: {what}"
        yield from _indented(details)


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _changed_lines(old: str, new: str) -> tuple[str, ...]:
    if len(old) + len(new) > MAX_COMPARED_CHARACTERS:
        return ("(too long to show)",)
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm=""))
    below_file_names = lines[2:]
    return tuple(f"{line[0]} {line[1:]}" for line in below_file_names if line[0] != "@")


def _changed_files(old: Source, new: Source) -> tuple[str, ...]:
    """The names of the changed files, and then their patches.

    All names come first, so that one long patch cannot push another file out of sight.
    """
    before = {file.name: file for file in old.files}
    after = {file.name: file for file in new.files}
    lines: list[str] = []
    edits: dict[str, tuple[str, ...]] = {}
    for name in sorted({*before, *after}):
        was = before.get(name)
        now = after.get(name)
        shown = name or new.written  # a source that is a single file has an empty name
        if now is None:
            lines.append(f"- {name or old.written}")
        elif was is None:
            lines.append(f"+ {shown}")
        elif was.digest != now.digest:
            lines.append(f"~ {shown}")
            edit = _edited_file(was, now) if len(lines) < MAX_LINES else None
            if edit is not None:
                edits[shown] = edit
        elif was.executable != now.executable:
            lines.append(f"~ {shown} ({'now' if now.executable else 'no longer'} executable)")
    only_one_file = len(lines) == 1
    for name, edit in edits.items():
        if not only_one_file:
            lines.append(f"in {name}:")
        lines += _indented(edit)
    return tuple(lines)


def _edited_file(old: HostFile, new: HostFile) -> tuple[str, ...] | None:
    """The lines that differ, or None unless both files are text."""
    before = _text(old)
    after = _text(new)
    if before is None or after is None:
        return None
    return _changed_lines(before, after)


def _text(file: HostFile) -> str | None:
    """The file's text. None for a link, and for a file that is large or binary."""
    if file.link is not None or file.path.stat().st_size > MAX_COMPARED_CHARACTERS:
        return None
    content = file.path.read_bytes()
    return None if b"\0" in content else content.decode(errors="replace")
