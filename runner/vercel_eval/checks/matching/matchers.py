"""The matchers that `response`, `state` and `command` checks share, as a spec writes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from vercel_eval.checks.matching.numbers import number_of
from vercel_eval.checks.matching.options import MatchOptions
from vercel_eval.checks.matching.schema_edits import assess_schema
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.keys.edits import (
    BOTH_WAYS,
    LOOSER,
    STRICTER,
    UNKNOWN,
    Assessment,
    as_a_set,
    assess_bound,
    assess_conditions,
    looser_if,
)
from vercel_eval.spec.parts import ABSENT, Absent, amount, fingerprint, set_fields
from vercel_eval.spec.templates.rendering import TemplateError, is_template, render
from vercel_eval.text import brief

MATCHERS = ("equals", "contains", "not_contains", "matches", "schema", "min", "max")
LIST_MATCHERS = ("contains", "not_contains")
# The options that only modify matchers, each with the matchers that it modifies.
MODIFIERS = {
    "unordered": ("equals",),
    "ignore_case": ("equals", "contains", "not_contains", "matches"),
    "tolerance": ("equals", "contains", "not_contains"),
}
_NOTHING_TO_EXPECT = "so the check has nothing to go by"
_NEGATION = re.compile(r"\(\?<?!|\[:?\^|\\P|\\p\{\^")


@dataclass(frozen=True, kw_only=True)
class Matchers:
    """Text in any of them may be a template, until they are `rendered`."""

    equals: Json = ABSENT
    contains: Json = ABSENT  # a list, or a template that gives one
    not_contains: Json = ABSENT
    matches: str | Absent = ABSENT
    schema: JsonObject | Absent = ABSENT
    min: float | str | Absent = ABSENT
    max: float | str | Absent = ABSENT
    unordered: bool = False
    ignore_case: bool = False
    tolerance: float = 0

    def given(self) -> JsonObject:
        """The options that the spec gives, by name."""
        return set_fields(self)

    @property
    def names(self) -> set[str]:
        """The matchers that the spec gives, without the `MODIFIERS`."""
        return self.given().keys() & set(MATCHERS)

    @property
    def match_options(self) -> MatchOptions:
        return MatchOptions(
            unordered=self.unordered, ignore_case=self.ignore_case, tolerance=self.tolerance
        )

    @property
    def demand_something(self) -> bool:
        """Whether any of them needs something to be there, as all but `not_contains` do."""
        return bool(self.names - {"not_contains"})

    def rendered(self, scope: Mapping[str, Json]) -> Self:
        values = {name: render(value, scope) for name, value in self.given().items()}
        for name, value in self.given().items():
            is_list = name in LIST_MATCHERS and isinstance(value, list)
            pairs = zip(value, values[name], strict=True) if is_list else [(value, values[name])]
            for written, result in pairs:
                if isinstance(written, str) and result is None:
                    raise TemplateError(f"{brief(written, 60)} gives null, {_NOTHING_TO_EXPECT}")
        for name in LIST_MATCHERS:
            if name in values and not isinstance(values[name], list):
                values[name] = [values[name]]
        return replace(self, **values)

    def comparable(self) -> Self:
        """For `diff`: without the order and the spellings that mean nothing."""
        values = self.given()
        for name, value in values.items():
            if name in ("min", "max", "tolerance"):
                values[name] = amount(value)
            elif name in LIST_MATCHERS and isinstance(value, list):
                values[name] = as_a_set(value)
        return replace(self, **values)

    def assess_edit(
        self, earlier: "Matchers", option: str, *, compares_readings: bool = False
    ) -> Assessment | None:
        """For `diff`: what it means that `option` differs from `earlier`. None if nothing."""
        if option in MODIFIERS:
            return self._assess_modifier(earlier, option, compares_readings)
        if option not in MATCHERS:
            return UNKNOWN
        old = getattr(earlier.comparable(), option)
        new = getattr(self.comparable(), option)
        if old is ABSENT or new is ABSENT:
            return looser_if(new is ABSENT)
        if option in ("min", "max"):
            return assess_bound(old, new, upper=option == "max")
        if option == "schema":
            return assess_schema(old, new)
        if option == "matches":
            return _assess_pattern(old, new)
        if option in LIST_MATCHERS and isinstance(old, list) and isinstance(new, list):
            return assess_conditions(old, new)
        only_reordered = fingerprint(old, unordered=True) == fingerprint(new, unordered=True)
        if option == "equals" and self.unordered and only_reordered:
            return None
        return UNKNOWN

    def _assess_modifier(
        self, earlier: "Matchers", option: str, compares_readings: bool
    ) -> Assessment:
        """With more leeway it is easier to find what is demanded, and also what is forbidden."""
        has_grown = getattr(self, option) > getattr(earlier, option)
        modified = (self.names | earlier.names).intersection(MODIFIERS[option])
        is_switched = not (getattr(self, option) and getattr(earlier, option))
        if is_switched and (self._cuts_both_ways(option) or earlier._cuts_both_ways(option)):
            return BOTH_WAYS
        if "not_contains" not in modified:
            return looser_if(has_grown)
        if modified == {"not_contains"} and not compares_readings:
            return looser_if(not has_grown)
        return BOTH_WAYS

    def _cuts_both_ways(self, modifier: str) -> bool:
        """Whether `modifier` may also keep a matcher from finding what it would find without."""
        if modifier == "ignore_case" and isinstance(self.matches, str):
            return is_template(self.matches) or bool(_NEGATION.search(self.matches))
        if modifier != "tolerance":
            return False
        # As text "42" is in "1425", and as the number that a tolerance makes of it, it is not.
        texts = [item for item in self.items if isinstance(item, str)]
        return any(is_template(text) or number_of(text) is not None for text in texts)

    @property
    def items(self) -> list[Json]:
        """All that `contains` and `not_contains` look for."""
        given = [getattr(self, name) for name in LIST_MATCHERS if name in self.names]
        return [item for each in given for item in (each if isinstance(each, list) else [each])]


def _assess_pattern(old: str, new: str) -> Assessment:
    if _only_loosens(old, new):
        return LOOSER
    return STRICTER if _only_loosens(new, old) else UNKNOWN


def _only_loosens(old: str, new: str) -> bool:
    """Whether `new` is `old` without an anchor, or with another alternative."""
    if is_template(old) != is_template(new):
        return False
    without_start = re.sub(r"\A(\^|\\A|\\b)", "", old)
    unanchored = {re.sub(r"(?<!\\)(\$|\\[Zb])\Z", "", each) for each in (old, without_start)}
    if new in (without_start, *unanchored) or (new == f"(?i){old}" and not _NEGATION.search(old)):
        return True
    return new.startswith(f"{old}|") or (new.endswith(f"|{old}") and not new.endswith(f"\\|{old}"))


def gap_in(expected: Json) -> str | None:
    """Why what a template gave for a case stands for a missing value, if it does."""
    if expected is None:
        return f"the expected value is null, {_NOTHING_TO_EXPECT}"
    if isinstance(expected, str) and not expected.strip():
        return f"the expected value is empty, {_NOTHING_TO_EXPECT}"
    return None


def mistake_in(name: str, expected: Json) -> str | None:
    """Why no value could be checked against what a template gave for the matcher `name`."""
    if name in LIST_MATCHERS:
        items = expected if isinstance(expected, list) else [expected]
        if not items or "" in items or {} in items:
            return "the expected value is empty, so the check tests nothing"
    if name in ("min", "max") and number_of(expected) is None:
        return f"`{name}` must be a number, not {brief(expected)}"
    return None
