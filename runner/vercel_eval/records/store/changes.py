"""The changes that turn one JSON value into another, down to the order of its keys.

JSON Patch keeps no order of keys, and cannot change a part of a text.
"""

from collections.abc import Iterator, Sequence
from copy import copy

from msgspec import Struct

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.text import is_identical

JsonPath = tuple[str | int, ...]  # the keys and indexes that lead from the root to a part

_SHORT_TEXT = 200  # characters; such a text is replaced whole, which is easier to read


class Set(Struct, frozen=True, tag="set", tag_field="op"):
    path: JsonPath
    value: Json


class Remove(Struct, frozen=True, tag="remove", tag_field="op"):
    """Removes a key from its mapping."""

    path: JsonPath


class Splice(Struct, frozen=True, tag="splice", tag_field="op"):
    """Puts `value` in place of the stretch of a list or a text from `start` up to `end`."""

    path: JsonPath
    start: int
    end: int
    value: Json


Change = Set | Remove | Splice


def changes_between(old: Json, new: Json, path: JsonPath = ()) -> Iterator[Change]:
    if is_identical(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict) and _keeps_order(old, new):
        yield from _mapping_changes(old, new, path)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_changes(old, new, path)
    elif isinstance(old, str) and isinstance(new, str) and len(new) > _SHORT_TEXT:
        yield _text_change(old, new, path)
    else:
        yield Set(path, new)


def _keeps_order(old: JsonObject, new: JsonObject) -> bool:
    """Whether removing keys and adding others at the end can give the order of `new`."""
    staying = [key for key in old if key in new]
    return staying == list(new)[: len(staying)]


def _mapping_changes(old: JsonObject, new: JsonObject, path: JsonPath) -> Iterator[Change]:
    for key in old | new:
        if key not in new:
            yield Remove((*path, key))
        elif key not in old:
            yield Set((*path, key), new[key])
        else:
            yield from changes_between(old[key], new[key], (*path, key))


def _list_changes(old: list[Json], new: list[Json], path: JsonPath) -> Iterator[Change]:
    """The elements before a shared ending are compared in pairs, and any surplus is spliced."""
    ending = _shared_start(old[::-1], new[::-1])
    old_end = len(old) - ending
    new_end = len(new) - ending
    paired = min(old_end, new_end)
    for index in range(paired):
        yield from changes_between(old[index], new[index], (*path, index))
    if old_end != new_end:
        yield Splice(path, paired, old_end, new[paired:new_end])


def _text_change(old: str, new: str, path: JsonPath) -> Splice:
    """Replaces the lines from the first that differs to the last."""
    old_lines = old.splitlines(keepends=True)
    new_lines = new.splitlines(keepends=True)
    first = _shared_start(old_lines, new_lines)
    from_the_end = new_lines[first:][::-1]
    last = _shared_start(old_lines[first:][::-1], from_the_end)
    start = sum(map(len, new_lines[:first]))
    ending = sum(map(len, from_the_end[:last]))
    return Splice(path, start, len(old) - ending, new[start : len(new) - ending])


def _shared_start(old: Sequence[Json], new: Sequence[Json]) -> int:
    """How many elements at their starts the two have in common."""
    for index, (one, other) in enumerate(zip(old, new, strict=False)):
        if not is_identical(one, other):
            return index
    return min(len(old), len(new))


def apply_changes(value: Json, changes: Sequence[Change]) -> Json:
    """`value` after `changes`, which leave `value` itself alone. Raises ValueError for a misfit."""
    root = [value]  # so that the whole value has a holder too
    copied = {id(root): root}
    for change in changes:
        *above, last = (0, *change.path)
        try:
            holder: Json = root
            for key in above:
                if id(holder[key]) not in copied:
                    holder[key] = copy(holder[key])
                    copied[id(holder[key])] = holder[key]
                holder = holder[key]
            _apply(change, holder, last)
        except (LookupError, TypeError):
            raise ValueError(f"the change at {list(change.path)} does not fit") from None
    return root[0]


def _apply(change: Change, holder: Json, key: str | int) -> None:
    match change:
        case Set():
            holder[key] = change.value
        case Remove():
            del holder[key]
        case Splice():
            whole = holder[key]
            holder[key] = whole[: change.start] + change.value + whole[change.end :]
