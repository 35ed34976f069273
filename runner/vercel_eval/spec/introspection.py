"""Walks and compares any part of a spec without knowing the part's type."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache
from typing import Any, Final

from vercel_eval.json_types import Json
from vercel_eval.spec.host.files import Source
from vercel_eval.text import is_number


class Absent(Enum):
    """Marks an option that is not given. None cannot, since a spec may give null as a value."""

    ABSENT = "absent"


ABSENT: Final = Absent.ABSENT
_SCALARS = str | int | float | None | Absent  # most of a spec, and quick to tell from a mapping


class Unwritten:
    """Marks a limit that the spec does not write, which is higher if the agent is a program.

    It is stored as the plain number, which keeps the digests of specs that were stored before.
    """

    for_programs: float


class UnwrittenCount(Unwritten, int):
    """The default of `max_steps`."""

    # mini-swe-agent has 250 on SWE-bench. The relay also counts sub-agents and side requests.
    for_programs = 500


class UnwrittenSeconds(Unwritten, float):
    """The default of `agent.timeout`."""

    # This leaves a third of a sandbox's 45 minutes on Vercel's Hobby plan for the other phases.
    for_programs = 1800.0


@cache
def _compared_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.compare]


def compared_fields(part: Any) -> dict[str, Any]:
    """The fields of a dataclass that `==` compares, which leaves out such fields as locations."""
    return {name: getattr(part, name) for name in _compared_names(part.__class__)}


def non_default_fields(part: Any) -> dict[str, Any]:
    """As `compared_fields`, without the fields that are at their default."""
    found = compared_fields(part)
    for field in dataclasses.fields(part):
        if field.name not in found:
            continue
        default = field.default
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
        value = found[field.name]
        if type(value) is type(default) and value == default:
            del found[field.name]
    return found


def named_parts(value: object) -> Mapping[str, Any] | None:
    """The entries of a mapping or the fields of a dataclass; None for any other value."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, Source):
        return compared_fields(value)
    return None


def walk(value: object) -> Iterator[object]:
    """`value` and everything within it."""
    pending = [value]
    while pending:
        part = pending.pop()
        yield part
        if isinstance(part, _SCALARS):
            continue
        named = named_parts(part)
        if named is not None:
            pending += reversed(list(named.values()))
        elif isinstance(part, list | tuple):
            pending += reversed(part)


def normalized_number(value: Json) -> Json:
    """A number in one spelling, so that 2, 2.0 and 2.00 are alike. Other values are unchanged."""
    if not is_number(value) or isinstance(value, Unwritten):
        return value
    return int(value) if value == int(value) else float(value)


def fingerprint(value: object, *, unordered: bool = False) -> str:
    """Text that is equal for two values exactly when they mean the same.

    `==` would not do: it takes true for 1, and 1.10 for 1.1, which a template renders differently.
    With `unordered`, the order of lists is ignored.
    """
    if isinstance(value, Source):
        return f"<{value.digest}>"
    named = named_parts(value)
    if named is not None:
        entries = [
            f"{name!r}: {fingerprint(named[name], unordered=unordered)}" for name in sorted(named)
        ]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        items = [fingerprint(each, unordered=unordered) for each in value]
        if unordered:
            items.sort()
        return "[" + ", ".join(items) + "]"
    if value is ABSENT:
        return "absent"
    if isinstance(value, Unwritten):
        return "unwritten"
    if is_number(value):
        return str(value)
    return json.dumps(value, default=str)
