"""The lines that show how a trial's states changed while the agent ran."""

import json
from collections.abc import Iterator
from itertools import islice

from msgspec import UNSET

from vercel_eval.json_types import Json
from vercel_eval.records.types.trial_files import Readings
from vercel_eval.report.html.lines import Line, note
from vercel_eval.text import as_text, is_identical
from vercel_eval.tree_diff import REORDERED, ListEdit, TreeDiffer, TreePath, align_by_content

MAX_LINES = 2000  # for one state, so that a rewritten database cannot fill the page
# `json.dumps` with options would build a new encoder for each of many thousand values.
_json = json.JSONEncoder(ensure_ascii=False).encode
_canonical_json = json.JSONEncoder(sort_keys=True).encode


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
        lines = list(islice(_change_lines(before[name], after[name]), MAX_LINES + 1))
        yield Line("name", "", name if lines else f"{name}: unchanged")
        yield from lines[:MAX_LINES]
        if len(lines) > MAX_LINES:
            yield note("… and more in the run's folder …")


def _align_elements(old: list[Json], new: list[Json]) -> Iterator[ListEdit]:
    return align_by_content(list(map(_canonical_json, old)), list(map(_canonical_json, new)))


_DIFFER = TreeDiffer(
    is_same_subtree=is_identical,
    align_lists=_align_elements,
)


def _change_lines(before: Json, after: Json) -> Iterator[Line]:
    for keys, old, new, edit in _DIFFER.differences(before, after):
        path = _format_path(keys)
        if edit == REORDERED:
            yield Line("same", path, "the order has changed")
        elif edit:
            yield from (Line("removed", f"{path}[{at}]", _json(old[at])) for at in edit.removed)
            yield from (Line("added", f"{path}[{at}]", _json(new[at])) for at in edit.added)
        elif isinstance(old, str) and isinstance(new, str):
            yield from _text_lines(path, old, new)
        else:
            if old is not UNSET:
                yield Line("removed", path, _json(old))
            if new is not UNSET:
                yield Line("added", path, _json(new))


def _text_lines(path: str, old: str, new: str) -> Iterator[Line]:
    if "\n" not in old and "\n" not in new:
        yield Line("removed", path, old)
        yield Line("added", path, new)
        return
    before, after = old.split("\n"), new.split("\n")
    for edit in align_by_content(before, after):
        if edit == REORDERED:
            yield Line("same", path, "the order of lines has changed")
        yield from (Line("removed", f"{path} line {at + 1}", before[at]) for at in edit.removed)
        yield from (Line("added", f"{path} line {at + 1}", after[at]) for at in edit.added)


def _format_path(keys: TreePath) -> str:
    """The path in the style of JSONPath, such as `$.orders[0]["unit price"]`."""
    return "$" + "".join(map(_format_key, keys))


def _format_key(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    return f".{key}" if key.isidentifier() else f"[{_json(key)}]"
