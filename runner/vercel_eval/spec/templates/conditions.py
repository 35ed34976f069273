"""Reads and evaluates `when`, which turns a step or a check off."""

from collections.abc import Mapping
from typing import Any

from vercel_eval.json_types import Json
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.templates.names import TemplateNames
from vercel_eval.spec.templates.rendering import ConditionHooks, TemplateError, evaluate
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import brief

# Jinja takes any text that is not empty for true, but an author means false by these.
_FALSE_LOOKING_TEXT = ("false", "no", "off", "null", "none", "[]", "{}")
_GIVE_A_TYPE = "give its var a default of the right type in `vars`"


def read_condition(place: SpecValue, names: TemplateNames) -> str | None:
    """The template of a `when` that the trial must evaluate. None if loading has decided it."""
    if not isinstance(place.value, str):
        return None
    from vercel_eval.spec.templates.jinja import is_one_expression

    reported = len(place.notes.problems)
    names.check_rendered(place)
    if len(place.notes.problems) == reported and not is_one_expression(place.value):
        place.error("`when` must be true, false or one expression", 'such as "{{ a and not b }}"')
    return place.value


def condition_holds(when: str | None, scope: Mapping[str, Json]) -> bool:
    """Whether a step or a check with this `when` is on. Raises `TemplateError`."""
    if when is None:
        return True
    return bool(
        _check_truth_value(
            evaluate(when, scope, ConditionHooks(_check_truth_value, _compare_strictly))
        )
    )


def _check_truth_value(value: Any) -> Any:
    """Check a value that is used as true or false. Blank text counts as false."""
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    if word in _FALSE_LOOKING_TEXT or scalar(word) == 0:
        raise TemplateError(
            f"`when` gives the text {brief(value)}, which would count as true: compare it with "
            f"something, or {_GIVE_A_TYPE}"
        )
    return value if word else ""


def _compare_strictly(left: Any, right: Any, operator: str) -> bool:
    """Evaluate `==`, `!=`, `in` or `not in`, but refuse a comparison such as "1" with 1.

    A cell of a sheet is text, so such a comparison would silently be false.
    """
    is_search = operator in ("in", "notin")
    is_found = left in right if is_search else left == right
    if not is_found:
        others = right if is_search and isinstance(right, list | tuple | dict) else [right]
        for other in others:
            if _spells(left, other) or _spells(other, left):
                raise TemplateError(
                    f"`when` compares {brief(left)} with {brief(other)}, and text equals no number "
                    f"or boolean: convert one of them, or {_GIVE_A_TYPE}"
                )
    return bool(is_found) == (operator in ("eq", "in"))


def _spells(text: Any, value: Any) -> bool:
    """Whether `text` is a string that spells the number or boolean `value`."""
    if not isinstance(text, str) or not isinstance(value, int | float):
        return False
    return bool(scalar(text.strip().lower()) == value)
