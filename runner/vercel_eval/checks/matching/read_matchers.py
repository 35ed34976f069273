"""Reads a check's matchers, and reports those that could never work."""

from collections.abc import Collection
from functools import partial

from vercel_eval.checks.matching.matchers import (
    LIST_MATCHERS,
    MATCHERS,
    MODIFIERS,
    Matchers,
    gap_in,
    mistake_in,
)
from vercel_eval.checks.matching.numbers import number_of
from vercel_eval.json_types import Json
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.templates.rendering import is_template

_COMPARE_READINGS = ("unchanged", "changed_only", "same_as")


def read_matchers(place: SpecValue, declared: Declarations) -> Matchers:
    given = {name: place[name].value for name in MATCHERS if name in place}
    for name in given:
        declared.names.rendered(place[name])
        reported = len(place.notes.problems)
        declared.names.try_each_case(place[name], partial(_mistake_in_case, name, given[name]))
        if name in ("contains", "matches") and len(place.notes.problems) == reported:
            declared.names.require_a_value(place[name])
        if name in LIST_MATCHERS:
            given[name] = _items(place[name], name)
        elif name in ("min", "max"):
            given[name] = read_bound(place[name], name)
        elif name == "matches":
            _check_pattern(place[name])
        elif name == "schema":
            _check_schema(place[name])
    modifiers = {name: place[name].value for name in MODIFIERS if place[name].value}
    for name in modifiers:
        _check_modifier(place, name)
    return Matchers(**given, **modifiers)


def _mistake_in_case(name: str, written: Json, expected: Json) -> str | None:
    """A null or an empty text that the spec itself writes is meant."""
    values = [expected]
    if name in LIST_MATCHERS and isinstance(expected, list):
        values = [each for each in expected if not (isinstance(written, list) and each in written)]
    return mistake_in(name, expected) or next(filter(None, map(gap_in, values)), None)


def _check_modifier(place: SpecValue, name: str) -> None:
    """Report a modifier that has nothing to modify."""
    partners = [*MODIFIERS[name], *_COMPARE_READINGS]
    if not any(partner in place for partner in partners):
        *others, last = [f"`{partner}`" for partner in partners]
        place[name].error(f"`{name}` goes with {', '.join(others)} or {last}")


def require_one_of(place: SpecValue, options: Collection[str]) -> None:
    """Report a check that has none of the `options` that would make it test something."""
    if not any(option in place for option in options):
        place.lacks("this check tests nothing", f"add one of: {', '.join(options)}")


def _items(place: SpecValue, name: str) -> Json:
    """The list that a lone item stands for. A template stays, as it may give a list itself."""
    items = place.value if isinstance(place.value, list) else [place.value]
    if not items or "" in items or {} in items:
        place.error(f"an empty `{name}` tests nothing")
    if isinstance(place.value, str) and is_template(place.value):
        return place.value
    return items


def read_bound(place: SpecValue, name: str) -> Json:
    """A template, or a number without its spelling, unless that says more than a float can."""
    if not isinstance(place.value, str):
        plain = place.number()
        has_further_digits = number_of(plain) != number_of(place.value)
        return place.value if has_further_digits else plain
    if not is_template(place.value):
        place.error(f"`{name}` must be a number, or a template that gives one")
    return place.value


def _check_pattern(place: SpecValue) -> None:
    if is_template(place.value):
        return
    import regex

    try:
        regex.compile(place.value)
    except (regex.error, RecursionError, OverflowError) as error:
        place.error(f"invalid regular expression: {error}")


def _check_schema(place: SpecValue) -> None:
    if is_template(str(place.value)):
        return
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(place.value, Draft202012Validator).check_schema(place.value)
    except (SchemaError, TypeError, AttributeError) as error:
        place.error(f"invalid JSON Schema: {getattr(error, 'message', error)}")
