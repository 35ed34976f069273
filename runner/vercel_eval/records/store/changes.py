"""The changes that turn one JSON value into another, down to the order of its keys.

JSON Patch keeps no order of keys, and cannot change a part of a text.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial

from msgspec import UNSET, Struct

from vercel_eval.json_types import Json
from vercel_eval.text import is_identical
from vercel_eval.tree_diff import Entries, TreeDiffer, TreePath, align_by_position, changed_span

_SHORT_TEXT = 200  # characters; a text up to this length is replaced whole, which is easier to read


class Set(Struct, frozen=True, tag="set", tag_field="op"):
    """Replaces the value at `path`, or appends a key to its mapping."""

    path: TreePath
    value: Json


class Remove(Struct, frozen=True, tag="remove", tag_field="op"):
    """Removes a key from its mapping."""

    path: TreePath


class Splice(Struct, frozen=True, tag="splice", tag_field="op"):
    """Replaces the slice from `start` to `end` of a list or a text with `value`."""

    path: TreePath
    start: int
    end: int
    value: Json


Change = Set | Remove | Splice


def changes_between(old: Json, new: Json) -> Iterator[Change]:
    """The changes that turn `old` into `new` when they are applied in order."""
    for path, was, now, edit in _DIFFER.differences(old, new):
        if edit:
            added = now[edit.added.start : edit.added.stop]
            yield Splice(path, edit.removed.start, edit.removed.stop, added)
        elif now is UNSET:
            yield Remove(path)
        elif isinstance(was, str) and isinstance(now, str) and len(now) > _SHORT_TEXT:
            yield _text_change(was, now, path)
        else:
            yield Set(path, now)


def _entries_if_order_is_kept(old: Json, new: Json) -> Entries | None:
    """Changes can only remove keys and append keys, so a reordered mapping is replaced whole."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return None
    staying = [key for key in old if key in new]
    return (old, new) if staying == list(new)[: len(staying)] else None


_DIFFER = TreeDiffer(
    is_same_subtree=is_identical,
    entries=_entries_if_order_is_kept,
    align_lists=partial(align_by_position, is_same=is_identical),
)


def _text_change(old: str, new: str, path: TreePath) -> Splice:
    """Replace the lines from the first that differs to the last that differs."""
    new_lines = new.splitlines(keepends=True)
    changed = changed_span(old.splitlines(keepends=True), new_lines, is_identical).added
    prefix = sum(map(len, new_lines[: changed.start]))
    suffix = sum(map(len, new_lines[changed.stop :]))
    return Splice(path, prefix, len(old) - suffix, new[prefix : len(new) - suffix])


def apply_changes(value: Json, changes: Sequence[Change]) -> Json:
    """`value` with `changes` applied. Only the containers that change are copied.

    Raises ValueError if a change does not fit the value.
    """
    root = [value]  # so that a change at the empty path has a parent too
    copied = {id(root): root}
    for change in changes:
        *above, last = (0, *change.path)
        try:
            parent: Json = root
            for key in above:
                if id(parent[key]) not in copied:
                    parent[key] = copy(parent[key])
                    copied[id(parent[key])] = parent[key]
                parent = parent[key]
            _apply(change, parent, last)
        except (LookupError, TypeError):
            raise ValueError(f"the change at {list(change.path)} does not fit") from None
    return root[0]


def _apply(change: Change, parent: Json, key: str | int) -> None:
    match change:
        case Set():
            parent[key] = change.value
        case Remove():
            del parent[key]
        case Splice():
            whole = parent[key]
            parent[key] = whole[: change.start] + change.value + whole[change.end :]
