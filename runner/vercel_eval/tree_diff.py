"""Finds where two trees differ, such as two JSON values or two parts of a spec.

Each user of `TreeDiffer` says what counts as the same, and words the differences in its own way.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import UNSET

TreePath = tuple[str | int, ...]  # the keys and indexes that lead from the root to a node
Entries = tuple[Mapping[str, Any], Mapping[str, Any]]  # of the old node and of the new node
Equality = Callable[[Any, Any], bool]

# Elements. The work of finding a longest common subsequence grows with the square of the length.
_MAX_SUBSEQUENCE_INPUT = 500


class ListEdit(NamedTuple):
    """The indexes of elements that left the old list, and of their replacements in the new list."""

    removed: range
    added: range


REORDERED = ListEdit(range(0), range(0))  # the lists have the same elements, in another order


class NodeDifference(NamedTuple):
    """Two nodes that differ, and that were not compared in more detail."""

    path: TreePath  # an index in the path is an index in the new list
    old: Any
    new: Any
    edit: ListEdit | None = None  # for two lists: the only elements that this difference is about


def dict_entries(old: object, new: object) -> Entries | None:
    return (old, new) if isinstance(old, dict) and isinstance(new, dict) else None


def _never(old: object, new: object) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class TreeDiffer:
    """The rules by which two trees are compared."""

    # Asked of every pair of nodes first. A quick test here saves walking through equal subtrees.
    is_same_subtree: Equality = _never
    # The children of both nodes by name, or None if the nodes are not to be compared by name.
    entries: Callable[[Any, Any], Entries | None] = dict_entries
    # The edits between two lists. Without this function, a list is a leaf.
    align_lists: Callable[[list[Any], list[Any]], Iterable[ListEdit]] | None = None
    is_same_leaf: Equality = _never
    missing: object = UNSET  # stands for the entry that one of two nodes lacks

    def differences(self, old: Any, new: Any, path: TreePath = ()) -> Iterator[NodeDifference]:
        """The smallest nodes that differ, lazily, with the old tree's keys before new keys."""
        if not self.is_same_subtree(old, new):
            yield from self._compare(old, new, path)

    def _compare(self, old: Any, new: Any, path: TreePath) -> Iterator[NodeDifference]:
        entries = self.entries(old, new)
        if entries is not None:
            before, after = entries
            for key in {**before, **after}:
                was, now = before.get(key, self.missing), after.get(key, self.missing)
                if not self.is_same_subtree(was, now):
                    yield from self._compare(was, now, (*path, key))
        elif self.align_lists and isinstance(old, list) and isinstance(new, list):
            for edit in self.align_lists(old, new):
                yield from self._compare_elements(old, new, edit, path)
        elif not self.is_same_leaf(old, new):
            yield NodeDifference(path, old, new)

    def _compare_elements(
        self, old: list[Any], new: list[Any], edit: ListEdit, path: TreePath
    ) -> Iterator[NodeDifference]:
        """Elements that were replaced one for one are compared in pairs."""
        if edit == REORDERED or len(edit.removed) != len(edit.added):
            yield NodeDifference(path, old, new, edit)
            return
        for old_index, new_index in zip(edit.removed, edit.added, strict=True):
            if not self.is_same_subtree(old[old_index], new[new_index]):
                yield from self._compare(old[old_index], new[new_index], (*path, new_index))


def align_by_position(old: list[Any], new: list[Any], is_same: Equality) -> Iterator[ListEdit]:
    """Pair the elements before the common suffix by index. A last edit holds any surplus.

    This takes linear time, and applying the edits in order gives exactly the new list.
    """
    suffix = _common_prefix_length(reversed(old), reversed(new), is_same)
    old_end, new_end = len(old) - suffix, len(new) - suffix
    paired = min(old_end, new_end)
    if paired:
        yield ListEdit(range(paired), range(paired))
    if old_end != new_end:
        yield ListEdit(range(paired, old_end), range(paired, new_end))


def align_by_content(old: Sequence[str], new: Sequence[str]) -> Iterator[ListEdit]:
    """The edits as a person would like to read them: an element that stayed is in no edit."""
    removed, added = changed_span(old, new)
    if max(len(removed), len(added)) > _MAX_SUBSEQUENCE_INPUT:
        yield from _edits_by_counting(old, new)
        return
    blocks = _common_blocks(old[removed.start : removed.stop], new[added.start : added.stop])
    old_done = new_done = 0
    for old_start, new_start, length in [*blocks, (len(removed), len(added), 0)]:
        if old_start > old_done or new_start > new_done:
            yield ListEdit(removed[old_done:old_start], added[new_done:new_start])
        old_done, new_done = old_start + length, new_start + length


def changed_span(
    old: Sequence[Any], new: Sequence[Any], is_same: Equality = operator.eq
) -> ListEdit:
    """The one edit that covers all but the common prefix and the common suffix."""
    prefix = _common_prefix_length(old, new, is_same)
    suffix = _common_prefix_length(reversed(old[prefix:]), reversed(new[prefix:]), is_same)
    return ListEdit(range(prefix, len(old) - suffix), range(prefix, len(new) - suffix))


def _common_prefix_length(old: Iterable[Any], new: Iterable[Any], is_same: Equality) -> int:
    return sum(takewhile(bool, map(is_same, old, new)))


def _common_blocks(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    """A longest common subsequence, in blocks: the start in `old`, the start in `new`, a length.

    difflib settles for a shorter subsequence where elements repeat, and so reports elements that
    stayed as removed.
    """
    if set(old).isdisjoint(new):  # most edits, which then need not wait for the import
        return []
    from rapidfuzz.distance import LCSseq

    # rapidfuzz compares elements by hash. Texts can share a hash, but their numbers cannot.
    numbers = {element: number for number, element in enumerate([*old, *new])}
    # With `new` first, an element that moved is removed before it is added, as in any diff.
    edits = LCSseq.editops([numbers[each] for each in new], [numbers[each] for each in old])
    return [(block.b, block.a, block.size) for block in edits.as_matching_blocks()]


def _edits_by_counting(old: Sequence[str], new: Sequence[str]) -> Iterator[ListEdit]:
    """The elements that only one list has, in linear time. Elements that moved are in no edit."""
    removed = set(_surplus_indexes(old, new))
    added = set(_surplus_indexes(new, old))
    for index in sorted(removed | added):
        here, nowhere = range(index, index + 1), range(0)
        yield ListEdit(here if index in removed else nowhere, here if index in added else nowhere)
    if not removed and not added:
        yield REORDERED


def _surplus_indexes(own: Sequence[str], other: Sequence[str]) -> Iterator[int]:
    """The indexes of the elements of `own` that have no counterpart in `other`."""
    # Equal elements at equal indexes are paired first, so that the right copy of a repeat is kept.
    overlap = min(len(own), len(other))
    displaced = [index for index in range(overlap) if own[index] != other[index]]
    unpaired = Counter([*(other[index] for index in displaced), *other[overlap:]])
    for index in [*displaced, *range(overlap, len(own))]:
        if unpaired[own[index]]:
            unpaired[own[index]] -= 1
        else:
            yield index
