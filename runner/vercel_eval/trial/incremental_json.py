"""Parses a large JSON text that differs little from one that was parsed before.

msgspec splits both texts into their members without building any value. A member with the same
bytes in both texts is taken from the earlier value, so the two values share that member. Shared
members also make the values quick to compare and to store.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Raw

from vercel_eval.checks.matching.numbers import parse_exactly
from vercel_eval.json_types import Json
from vercel_eval.tree_diff import changed_span

_MIN_SPLIT_SIZE = 2**14  # bytes; a smaller member is quicker to parse whole
# An agent can write the text, and this module runs on the event loop. The limits below keep its
# work to a fraction of a second.
_MAX_LEVELS = 6
_MAX_SEPARATORS = 2**20  # commas or line breaks, which are counted before anything is split
MAX_INLINE_MEMBERS = 2**16  # members or lines that are handled one by one in Python

_split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_array = msgspec.json.Decoder(list[Raw]).decode

_Members = Mapping[Json, Raw]  # by key, or by index
# For a member's key or index, the source and the value of the earlier member to compare it with.
_Counterparts = Mapping[Json, tuple[Raw, Json]]


class ParsedJson(NamedTuple):
    source: bytes | Raw
    value: Json


class NeedsFullParse(Exception):
    """Too much has changed, or the text is malformed. A full parse gives the value or the error."""


def parse_changes(source: bytes, earlier: ParsedJson, limit: int) -> Json:
    """What `parse_exactly` gives for `source`, found by parsing at most `limit` bytes of it.

    Raises `NeedsFullParse`.
    """
    if not isinstance(earlier.value, dict | list) or source.count(b",") > _MAX_SEPARATORS:
        raise NeedsFullParse
    try:
        return _Parser(limit).container(source, earlier, level=1)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise NeedsFullParse from None


def parse_changed_lines(source: bytes, earlier: ParsedJson, limit: int) -> list[Json]:
    """Like `parse_changes`, for JSON Lines. Unchanged lines at both ends are reused."""
    if source.count(b"\n") > _MAX_SEPARATORS:
        raise NeedsFullParse
    old, new = (
        list(filter(bytes.strip, bytes(it).split(b"\n"))) for it in (earlier.source, source)
    )
    removed, added = changed_span(old, new)
    lines = new[added.start : added.stop]
    if len(lines) > MAX_INLINE_MEMBERS or sum(map(len, lines)) > limit:
        raise NeedsFullParse
    # A full parse also skips a line of non-ASCII white space, which `bytes.strip` keeps.
    if len(old) != len(earlier.value):
        raise NeedsFullParse
    try:
        values = [parse_exactly(line.decode()) for line in lines]
    except ValueError:
        raise NeedsFullParse from None
    return [*earlier.value[: removed.start], *values, *earlier.value[removed.stop :]]


class _Parser:
    def __init__(self, limit: int) -> None:
        self._bytes_left = limit
        self._members_left = MAX_INLINE_MEMBERS

    def container(self, source: bytes | Raw, earlier: ParsedJson, level: int) -> Json:
        """Parse a container of the same type as `earlier`. The outermost is at `level` 1."""
        is_object = isinstance(earlier.value, dict)
        self._count_members(len(earlier.value))
        split = _split_object(source) if is_object else _split_array(source)
        self._count_members(max(0, len(split) - len(earlier.value)))
        members: _Members
        if isinstance(split, dict):
            _require_unique_keys(source, split)
            members, counterparts = split, _counterparts_by_key(earlier)
        else:
            members, counterparts = dict(enumerate(split)), _counterparts_by_index(split, earlier)
        values = dict.fromkeys(members)
        changed = {}
        for key, member in members.items():
            old_source, old_value = counterparts.get(key, (None, None))
            if member == old_source:
                values[key] = old_value
            elif old_source and level < _MAX_LEVELS and _is_worth_splitting(member, old_value):
                values[key] = self.container(member, ParsedJson(old_source, old_value), level + 1)
            else:
                changed[key] = member
        values.update(zip(changed, self._parse_together(changed, level), strict=True))
        return values if is_object else list(values.values())

    def _count_members(self, count: int) -> None:
        self._members_left -= count
        if self._members_left < 0:
            raise NeedsFullParse

    def _parse_together(self, members: _Members, level: int) -> list[Json]:
        joined = b",".join(members.values())
        self._bytes_left -= len(joined)
        if self._bytes_left < 0:
            raise NeedsFullParse
        # The brackets put the members at their own depth, so that the limit on nesting holds.
        values: list[Json] = parse_exactly("[" * level + joined.decode() + "]" * level)
        for _ in range(level - 1):
            (values,) = values
        return values


def _is_worth_splitting(member: Raw, old_value: Json) -> bool:
    if len(member) < _MIN_SPLIT_SIZE or not isinstance(old_value, dict | list):
        return False
    return bytes(member).startswith(b"{" if isinstance(old_value, dict) else b"[")


def _require_unique_keys(source: bytes | Raw, members: _Members) -> None:
    """Splitting keeps only the last value of a repeated key, but a full parse checks them all.

    A dropped member shows as surplus quotation marks. So does a key with a quotation mark in it.
    """
    in_values = b"".join(members.values()).count(b'"')
    if bytes(source).count(b'"') != in_values + 2 * len(members):
        raise NeedsFullParse


def _counterparts_by_key(earlier: ParsedJson) -> _Counterparts:
    return {key: (each, earlier.value[key]) for key, each in _split_object(earlier.source).items()}


def _counterparts_by_index(members: list[Raw], earlier: ParsedJson) -> _Counterparts:
    """No earlier member is used twice, because `ignore` finds the parts of a value by identity."""
    old_members = _split_array(earlier.source)
    old = list(zip(old_members, earlier.value, strict=True))
    removed, added = changed_span(old_members, members)
    start = enumerate(old[: min(removed.stop, added.stop)])
    end = enumerate(old[removed.stop :], added.stop)
    return dict([*start, *end])
