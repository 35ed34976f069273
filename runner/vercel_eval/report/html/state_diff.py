"""How a trial's states changed while the agent ran, by path."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.trial_files import Readings
from vercel_eval.report.html.lines import Line, note
from vercel_eval.text import as_text, is_identical

MAX_LINES = 2000  # for one state
_MAX_ALIGNED = 500  # the time to align two sequences grows faster than their length


class _Edit(NamedTuple):
    """The positions of the elements that went, and of those that came in their place."""

    removed: Sequence[int]
    added: Sequence[int]


def state_diff(readings: Readings) -> Iterator[Line]:
    """For each state, its name and then what changed between seed and grade."""
    before = readings.get("seed", {})
    after = readings.get("grade", {})
    for name in before | after:
        if name not in before or name not in after:
            when = "before" if name in before else "after"
            yield Line("name", "", f"{name}: read only {when} the agent ran")
            yield Line("same", "$", as_text((before | after)[name]))
            continue
        lines = list(islice(_changes("$", before[name], after[name]), MAX_LINES + 1))
        yield Line("name", "", name if lines else f"{name}: unchanged")
        yield from lines[:MAX_LINES]
        if len(lines) > MAX_LINES:
            yield note("… and more in the run's folder …")


def _changes(path: str, old: Json, new: Json) -> Iterator[Line]:
    if old is new or is_identical(old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _mapping_changes(path, old, new)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_changes(path, old, new)
    elif isinstance(old, str) and isinstance(new, str) and ("\n" in old or "\n" in new):
        yield from _text_changes(path, old.split("\n"), new.split("\n"))
    elif isinstance(old, str) and isinstance(new, str):
        yield Line("removed", path, old)
        yield Line("added", path, new)
    else:
        yield Line("removed", path, _json(old))
        yield Line("added", path, _json(new))


def _mapping_changes(path: str, old: JsonObject, new: JsonObject) -> Iterator[Line]:
    for key in old | new:
        if key not in new:
            yield Line("removed", _below(path, key), _json(old[key]))
        elif key not in old:
            yield Line("added", _below(path, key), _json(new[key]))
        elif old[key] is not new[key]:
            yield from _changes(_below(path, key), old[key], new[key])


def _list_changes(path: str, old: list[Json], new: list[Json]) -> Iterator[Line]:
    for removed, added in _edits(list(map(_spelling, old)), list(map(_spelling, new))):
        if len(removed) == len(added) == 0:
            yield Line("same", path, "the order has changed")
        elif len(removed) == len(added):
            for was, now in zip(removed, added, strict=True):
                yield from _changes(f"{path}[{now}]", old[was], new[now])
        else:
            yield from (Line("removed", f"{path}[{at}]", _json(old[at])) for at in removed)
            yield from (Line("added", f"{path}[{at}]", _json(new[at])) for at in added)


def _text_changes(path: str, old: list[str], new: list[str]) -> Iterator[Line]:
    for removed, added in _edits(old, new):
        if len(removed) == len(added) == 0:
            yield Line("same", path, "the order of lines has changed")
        yield from (Line("removed", f"{path} line {at + 1}", old[at]) for at in removed)
        yield from (Line("added", f"{path} line {at + 1}", new[at]) for at in added)


def _edits(old: list[str], new: list[str]) -> Iterator[_Edit]:
    """An empty edit means that elements moved."""
    start = _shared_start(old, new)
    ending = _shared_start(old[start:][::-1], new[start:][::-1])
    were = range(start, len(old) - ending)
    are = range(start, len(new) - ending)
    if max(len(were), len(are)) > _MAX_ALIGNED:
        yield from _edits_by_count(old, new)
        return
    kept = _kept(old[start : were.stop], new[start : are.stop])
    for (old_from, new_from), (old_to, new_to) in pairwise(
        [(-1, -1), *kept, (len(were), len(are))]
    ):
        edit = _Edit(were[old_from + 1 : old_to], are[new_from + 1 : new_to])
        if edit.removed or edit.added:
            yield edit


def _kept(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The positions on both sides of a longest common subsequence.

    difflib settles for a shorter one where elements repeat, and so shows some that stayed as gone.
    """
    places: dict[str, int] = defaultdict(int)
    for at, each in enumerate(new):
        places[each] |= 1 << at
    # Hyyrö's bit vectors: bit j of row i is set if new[j] adds nothing to what old[:i] shares.
    rows = [(1 << len(new)) - 1]
    for each in old:
        matches = rows[-1] & places[each]
        rows.append(((rows[-1] + matches) | (rows[-1] - matches)) & rows[0])
    kept = []
    was, now = len(old) - 1, len(new) - 1
    while was >= 0 and now >= 0:
        if rows[was + 1] >> now & 1:
            now -= 1
        elif old[was] == new[now]:
            kept.append((was, now))
            was, now = was - 1, now - 1
        else:
            was -= 1
    return kept[::-1]


def _edits_by_count(old: list[str], new: list[str]) -> Iterator[_Edit]:
    """What only one side has. This takes linear time, and never shows what stayed as changed."""
    removed = set(_surplus(old, new))
    added = set(_surplus(new, old))
    for at in sorted(removed | added):
        yield _Edit([at] if at in removed else [], [at] if at in added else [])
    if not removed and not added:
        yield _Edit([], [])


def _surplus(own: list[str], other: list[str]) -> Iterator[int]:
    # Elements that are the same in the same place are paired first, so that a repeat stays put.
    moved = [at for at, each in enumerate(own) if other[at : at + 1] != [each]]
    left = Counter(each for at, each in enumerate(other) if own[at : at + 1] != [each])
    for at in moved:
        if left[own[at]]:
            left[own[at]] -= 1
        else:
            yield at


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    for index, (one, other) in enumerate(zip(old, new, strict=False)):
        if one != other:
            return index
    return min(len(old), len(new))


def _below(path: str, key: str) -> str:
    return f"{path}.{key}" if key.isidentifier() else f"{path}[{_json(key)}]"


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def _spelling(value: Json) -> str:
    return json.dumps(value, sort_keys=True)
