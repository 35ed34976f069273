"""Tells a path that rightly selects nothing from one that does not fit the data.

Importing this loads the JSONPath library.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from jsonpath import CompoundJSONPath, JSONPath
from jsonpath.filter import (
    BaseExpression,
    FilterQuery,
    FunctionExtension,
    InfixExpression,
    RelativeFilterQuery,
)
from jsonpath.segments import JSONPathRecursiveDescentSegment
from jsonpath.selectors import Filter, IndexSelector, JSONPathSelector, NameSelector

from vercel_eval.json_types import Json
from vercel_eval.spec.introspection import walk


class Progress(NamedTuple):
    segments: int  # how many of the path's segments have met the members that they need
    lacks_a_member: bool  # false if the path ends at an empty list, or a filter without a match


def progress_of(
    query: JSONPath | CompoundJSONPath, value: Json, scope: Mapping[str, Json]
) -> Progress:
    if isinstance(query, CompoundJSONPath):
        parts = [query.path, *(part for _, part in query.paths)]
        found = (progress_of(part, value, scope) for part in parts)
        return min(found, key=lambda it: it.lacks_a_member)
    if isinstance(value, str):  # the library would parse it as JSON, but text has no parts
        return Progress(0, bool(query.segments))
    root = JSONPath(env=query.env, segments=(), pseudo_root=query.pseudo_root)
    nodes = list(root.finditer(value, filter_context=scope))
    for count, segment in enumerate(query.segments):
        nodes = [node for node in nodes if isinstance(node.obj, list | dict)]
        searched: list[Json] = [node.obj for node in nodes]
        nodes = list(segment.resolve(nodes))
        if nodes:
            continue
        if isinstance(segment, JSONPathRecursiveDescentSegment):
            searched = [it for each in searched for it in walk(each) if isinstance(it, list | dict)]
            if [] in searched:
                return Progress(count, False)
        fits = any(_may_find_nothing(each, searched, scope) for each in segment.selectors)
        return Progress(count + (fits and any(searched)), not fits)
    return Progress(len(query.segments), False)


def _may_find_nothing(
    selector: JSONPathSelector, searched: Sequence[Json], scope: Mapping[str, Json]
) -> bool:
    """`searched` has the lists and mappings to which the selector was applied."""
    if isinstance(selector, NameSelector) or not searched:
        return False
    if isinstance(selector, IndexSelector):
        return any(isinstance(each, list) for each in searched)
    elements = [
        it for each in searched for it in (each.values() if isinstance(each, dict) else each)
    ]
    if not (elements and isinstance(selector, Filter)):
        return True
    members = list(_members(selector.expression, is_compared=False))
    return not members or any(
        not (is_compared and all(progress_of(member, it, scope).lacks_a_member for it in elements))
        for member, is_compared in members
    )


def _members(expression: BaseExpression, *, is_compared: bool) -> Iterator[tuple[JSONPath, bool]]:
    """Each `@` path of a filter, and whether its value is used. Otherwise it may well be absent."""
    if isinstance(expression, RelativeFilterQuery):
        yield expression.path, is_compared
    elif not isinstance(expression, FilterQuery):
        is_comparison = isinstance(expression, InfixExpression) and not expression.logical
        uses_values = is_comparison or isinstance(expression, FunctionExtension)
        for child in expression.children():
            yield from _members(child, is_compared=uses_values)
