"""Selects and removes parts of a state by JSONPath. The library is imported on first use."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

from vercel_eval.errors import Fault, explain
from vercel_eval.json_types import Json
from vercel_eval.spec.introspection import ABSENT
from vercel_eval.text import clip
from vercel_eval.workers.offload import pause_time_slice

if TYPE_CHECKING:
    from jsonpath import CompoundJSONPath, JSONPath, JSONPathMatch

    from vercel_eval.checks.matching.path_progress import Progress

_PREFIX_BEFORE_SEARCH = re.compile(
    r"""
    \$ (?: \.[\w-]+ | \[ (?: -?\d+ | '[^'\\]*' | "[^"\\]*" ) \] )*   # keys and indexes
    (?= \[\s*[?*] | \.[.*] )                                       # a filter, `*` or `..`
    """,
    re.VERBOSE,
)

# The keys or indexes to remove, by the `id` of their list or mapping. Each ancestor of such a
# container has an entry too, which may be empty.
_Removals = dict[int, set[int | str]]


class Unselectable(Exception):
    """A valid path cannot be applied to this value, as when a filter meets an unexpected type."""


def select(path: str, value: Json, scope: Mapping[str, Json], ignore: Sequence[str] = ()) -> Json:
    """The one match of a singular path, a list of matches for any other, or `ABSENT` for none.

    What the paths `ignore` select is left out afterwards, so a filter in `path` still sees it.
    """
    if path == "$":
        return without(ignore, value, scope)
    removals = _removals(ignore, value, scope)
    if removals is None:
        return ABSENT
    matches = _matches(path, value, scope)
    found = [_pruned(each.obj, removals) for each in matches if not _is_removed(each, removals)]
    if not found:
        return ABSENT
    return found[0] if _is_singular(path) else found


def progress(path: str, value: Json, scope: Mapping[str, Json]) -> "Progress":
    """How far `path` gets in `value`, and whether it stops at a member that `value` lacks."""
    with pause_time_slice():
        from vercel_eval.checks.matching.path_progress import progress_of

    with _applying(path):
        return progress_of(_compiled(path), value, scope)


def is_search(path: str) -> bool:
    """Whether `path` looks through a list or a mapping, and so may rightly find nothing."""
    return _PREFIX_BEFORE_SEARCH.match(path) is not None


def searched_part(path: str) -> str:
    """The path of the value that a filter or a wildcard in `path` looks through, or else `$`."""
    found = _PREFIX_BEFORE_SEARCH.match(path)
    return found[0] if found else "$"


def without(paths: Sequence[str], value: Json, scope: Mapping[str, Json]) -> Json:
    """`value` without what any of `paths` selects. `value` itself is not changed."""
    removals = _removals(paths, value, scope)
    return None if removals is None else _pruned(value, removals)


def _removals(paths: Sequence[str], value: Json, scope: Mapping[str, Json]) -> _Removals | None:
    """What to remove from `value` for `paths`. None if a path selects the whole value."""
    removals: _Removals = defaultdict(set)
    for path in paths:
        for match in _matches(path, value, scope):
            if match.parent is None:
                return None
            removals[id(match.parent.obj)].add(_key_or_index(path, match, match.parent.obj))
            above = match.parent.parent
            while above is not None:
                removals.setdefault(id(above.obj), set())
                above = above.parent
    return removals


def _is_removed(match: "JSONPathMatch", removals: _Removals) -> bool:
    """Whether the match, or any of its ancestors, is among the removals."""
    while removals and match.parent is not None:
        container = match.parent.obj
        removed = removals.get(id(container))
        if removed and _key_or_index(match.path, match, container) in removed:
            return True
        match = match.parent
    return False


def _key_or_index(path: str, match: "JSONPathMatch", container: Json) -> int | str:
    last = match.parts[-1]
    if isinstance(container, list):
        return int(last) % len(container)
    if str(last) not in container:
        raise Fault(f"{path} selects the name of a key, and only a value can be left out")
    return str(last)


def _pruned(value: Json, removals: _Removals) -> Json:
    removed = removals.get(id(value))
    if removed is None:
        return value
    if isinstance(value, list):
        return [_pruned(each, removals) for index, each in enumerate(value) if index not in removed]
    return {key: _pruned(each, removals) for key, each in value.items() if key not in removed}


def _matches(path: str, value: Json, scope: Mapping[str, Json]) -> list["JSONPathMatch"]:
    if isinstance(value, str):  # the library would parse it as JSON, but text has no parts
        return []
    query = _compiled(path)
    with _applying(path):
        matches = list(query.finditer(value, filter_context=scope))
    # The library takes a slice of text for a list of its characters.
    return [each for each in matches if not (each.parent and isinstance(each.parent.obj, str))]


@contextmanager
def _applying(path: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the library lets through whatever an operator raises
        raise Unselectable(f"{path} cannot be applied: {clip(explain(error), 300)}") from None


@lru_cache(maxsize=1024)
def _compiled(path: str) -> "JSONPath | CompoundJSONPath":
    with pause_time_slice():
        from vercel_eval.checks.matching.json_path import Environment

    return Environment().compile(path)


def _is_singular(path: str) -> bool:
    import jsonpath

    query = _compiled(path)
    return isinstance(query, jsonpath.JSONPath) and query.singular_query()
