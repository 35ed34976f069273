"""`where`: matchers on the arguments of a call."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vercel_eval.checks.matching.apply import objection, raise_if_invalid
from vercel_eval.checks.matching.comparison import is_subset
from vercel_eval.checks.matching.containment import contains_objection, could_contain
from vercel_eval.checks.matching.matchers import MATCHER_KEYS, MATCHERS, Matchers
from vercel_eval.checks.matching.numbers import parsed_or_text
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import SAME_MEANING, STRICTER
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import mapping_of, named
from vercel_eval.text import as_text

Where = Mapping[str, Matchers]  # by the name of the argument


def _read_matchers(place: SpecValue, declared: Declarations) -> Matchers:
    if not any(name in place for name in MATCHERS):
        place.error(f"`{place.name}` has no matcher", f"add one of: {', '.join(MATCHERS)}")
    return Matchers.read(place, declared)


_MATCHERS = replace(MATCHER_KEYS, read=_read_matchers, normalize=Matchers.normalized)
WHERE = named(
    "where",
    mapping_of(_MATCHERS.described("Matchers, such as {contains: word}."), minProperties=1),
    "Matchers for each argument, such as {command: {contains: word}}.",
)


def rendered_where(where: Where, scope: Mapping[str, Json]) -> Where:
    """Raises `TemplateError` or `Fault` for a matcher that is left with nothing to test."""
    rendered = {name: matchers.rendered(scope) for name, matchers in where.items()}
    for matchers in rendered.values():
        raise_if_invalid(matchers.given())
    return rendered


def satisfies(where: Where, args: JsonObject, *, loosely: bool = False) -> bool:
    """Whether `args` satisfies the rendered `where`. An argument that is left out is null.

    With `loosely`, a number or a boolean also counts as the text that spells it, and the reverse.
    Matching can take arbitrarily long, so call this through `compute`.
    """
    return all(holds(where[name], args.get(name), loosely=loosely) for name in where)


def holds(wanted: Matchers, value: Json, *, loosely: bool) -> bool:
    """Whether the value of one argument satisfies the rendered matchers."""
    if not loosely:
        return _holds_as_spelled(wanted, value)
    options = wanted.match_options
    found_loosely: dict[str, Any] = {}
    if wanted.equals is not ABSENT and all(
        is_subset(*pair, options, loosely=True)
        for pair in [(wanted.equals, value), (value, wanted.equals)]
    ):
        found_loosely["equals"] = ABSENT
    if wanted.contains is not ABSENT and not contains_objection(
        wanted.contains, value, options, loosely=True
    ):
        found_loosely["contains"] = ABSENT
    rest = replace(wanted, **found_loosely)
    return any(_holds_as_spelled(rest, each) for each in spellings(value))


def _holds_as_spelled(wanted: Matchers, value: Json) -> bool:
    # No limit cuts an argument, so a cut mark in one is the agent's own text.
    return objection(wanted, value, is_data=True, is_whole=True) is None


def cannot_search(wanted: Matchers, value: Json) -> bool:
    """Whether `value` is a list with no element of the shape that an item of `wanted` has."""
    lists = (each for each in (wanted.contains, wanted.not_contains) if each is not ABSENT)
    items = [item for each in lists for item in each]
    return isinstance(value, list) and not all(could_contain(value, item) for item in items)


def spellings(value: Json) -> list[Json]:
    """`value`, and what many tools take in its place: "42" for 42, or 42 for "42"."""
    if isinstance(value, bool | int | float):
        return [value, as_text(value)]
    parsed = parsed_or_text(value)
    return [value] if parsed is value else [value, parsed]


def implies(one: Where, other: Where) -> bool:
    """For `diff`: whether all arguments that satisfy `one` surely satisfy `other`."""
    return all(name in one and _is_at_least_as_strict(one[name], other[name]) for name in other)


def _is_at_least_as_strict(one: Matchers, other: Matchers) -> bool:
    mine, theirs = one.normalized().given(), other.normalized().given()
    return all(
        one.assess_edit(other, option) in (STRICTER, SAME_MEANING)
        for option in mine | theirs
        if fingerprint(mine.get(option, ABSENT)) != fingerprint(theirs.get(option, ABSENT))
    )
