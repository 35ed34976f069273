"""Parses a large JSON text that differs little from one that was parsed before.

msgspec splits both texts into their members without building any value. A member with the same
bytes in both is taken from the earlier value, so the two values share it. That makes it quick to
compare and to store them, too.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Raw

from vercel_eval.checks.matching.numbers import parse_exactly
from vercel_eval.json_types import Json
from vercel_eval.tree_diff import changed_span

_MIN_SPLIT_SIZE = 2**14  # bytes; a smaller member is quicker to parse whole
# An agent can write the text, so these two bound the time and the memory that splitting takes.
_MAX_LEVELS = 6
_MAX_MEMBERS = 2**20  # estimated from the separators

_split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_array = msgspec.json.Decoder(list[Raw]).decode

_Members = Mapping[Json, Raw]  # by key, or by index


class ParsedJson(NamedTuple):
    source: bytes | Raw
    value: Json


class NeedsFullParse(Exception):
    """Too much has changed, or the text is malformed. A full parse gives the value or the error."""


def parse_changes(source: bytes, earlier: ParsedJson, limit: int) -> Json:
    """What `parse_exactly` gives for `source`, found by parsing at most `limit` bytes of it.

    Raises `NeedsFullParse`.
    """
    if not isinstance(earlier.value, dict | list) or source.count(b",") > _MAX_MEMBERS:
        raise NeedsFullParse
    try:
        return _Parser(limit).container(source, earlier, level=1)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise NeedsFullParse from None


def parse_changed_lines(source: bytes, earlier: ParsedJson, limit: int) -> list[Json]:
    """Like `parse_changes`, for JSON Lines. The lines at both ends that are as before are kept."""
    if source.count(b"\n") > _MAX_MEMBERS:
        raise NeedsFullParse
    old, new = (
        list(filter(bytes.strip, bytes(it).split(b"\n"))) for it in (earlier.source, source)
    )
    removed, added = changed_span(old, new)
    lines = new[added.start : added.stop]
    # The lengths differ if a full parse took a line of other white space than ASCII's for blank.
    if len(old) != len(earlier.value) or sum(map(len, lines)) > limit:
        raise NeedsFullParse
    try:
        values = [parse_exactly(line.decode()) for line in lines]
    except ValueError:
        raise NeedsFullParse from None
    return [*earlier.value[: removed.start], *values, *earlier.value[removed.stop :]]


class _Parser:
    def __init__(self, limit: int) -> None:
        self._bytes_left = limit

    def container(self, source: bytes | Raw, earlier: ParsedJson, level: int) -> Json:
        """Parse a container of the same type as `earlier`. The outermost is at `level` 1."""
        is_object = isinstance(earlier.value, dict)
        pair_up = _paired_by_key if is_object else _paired_by_position
        members, counterparts = pair_up(source, earlier)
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


def _paired_by_key(
    source: bytes | Raw, earlier: ParsedJson
) -> tuple[_Members, Mapping[Json, tuple[Raw, Json]]]:
    """An object's members, and the source and value of each member of the earlier object."""
    members = _split_object(source)
    # Splitting drops all but the last of a repeated key, which leaves quotation marks unaccounted
    # for. A full parse refuses a number that is not finite even in such a member.
    in_members = b"".join(members.values()).count(b'"')
    if bytes(source).count(b'"') != in_members + 2 * len(members):
        raise NeedsFullParse
    old_members = _split_object(earlier.source)
    return members, {key: (each, earlier.value[key]) for key, each in old_members.items()}


def _paired_by_position(
    source: bytes | Raw, earlier: ParsedJson
) -> tuple[_Members, Mapping[Json, tuple[Raw, Json]]]:
    """An array's members, and the source and value of the earlier member for each index.

    No earlier member is used twice, because a check tells the parts of a value apart by identity.
    """
    members, old_members = _split_array(source), _split_array(earlier.source)
    old = list(zip(old_members, earlier.value, strict=True))
    removed, added = changed_span(old_members, members)
    start = enumerate(old[: min(removed.stop, added.stop)])
    end = enumerate(old[removed.stop :], added.stop)
    return dict(enumerate(members)), dict([*start, *end])
