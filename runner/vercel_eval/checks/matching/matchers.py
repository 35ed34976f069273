"""The matchers that the kinds of check share, as a spec writes them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

from vercel_eval.checks.matching.numbers import number_of
from vercel_eval.checks.matching.options import MatchOptions
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.introspection import (
    ABSENT,
    Absent,
    fingerprint,
    non_default_fields,
    normalized_number,
    walk,
)
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import (
    SAME_MEANING,
    UNKNOWN,
    Assessment,
    Edit,
    assess_conditions,
    assess_lower_bound_edit,
    assess_upper_bound_edit,
    looser_if,
)
from vercel_eval.spec.keys.key import SpecObject, ValueType, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    BOOLEAN,
    JSON_MAPPING,
    JSON_VALUE,
    TEXT,
    in_any_order,
    number,
    object_of,
)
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
_COMPARE_READINGS = ("unchanged", "changed_only", "same_as")
BACKSPACE = (
    "the pattern holds a backspace, which is what \\b means in double quotes. "
    "For a word boundary, put the pattern in single quotes"
)
_NOTHING_TO_EXPECT = "so the check has nothing to go by"


def _why_null_or_empty(expected: Json) -> str | None:
    """A message if a rendered expected value is null or empty, as when a case lacks it."""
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
    if name == "matches" and "\b" in str(expected):
        return BACKSPACE
    if name in ("min", "max") and number_of(expected) is None:
        return f"`{name}` must be a number, not {brief(expected)}"
    return None


def _mistake_in_case(name: str, written: Json, expected: Json) -> str | None:
    """Why a case's expected value is unusable. A null or "" that the spec writes is allowed."""
    values = [expected]
    if name in LIST_MATCHERS and isinstance(expected, list):
        values = [each for each in expected if not (isinstance(written, list) and each in written)]
    return mistake_in(name, expected) or next(filter(None, map(_why_null_or_empty, values)), None)


def _expected(type: ValueType) -> ValueType:
    """The type of a matcher, whose templates are tried with each case as the spec loads."""

    def read_matcher(place: SpecValue, declared: Declarations) -> Json:
        declared.names.check_rendered(place)
        reported = len(place.notes.problems)
        declared.names.check_each_case(place, partial(_mistake_in_case, place.name, place.value))
        if place.name in ("contains", "matches") and len(place.notes.problems) == reported:
            declared.names.require_a_value(place)
        return type.read(place, declared)

    return type.read_by(read_matcher)


def _read_items(place: SpecValue, declared: Declarations) -> Json:
    """The list that a lone item stands for. A template stays, as it may give a list itself."""
    items = place.value if isinstance(place.value, list) else [place.value]
    if not items or "" in items or {} in items:
        place.error(f"an empty `{place.name}` tests nothing")
    if isinstance(place.value, str) and is_template(place.value):
        return place.value
    return items


def _read_bound(place: SpecValue, declared: Declarations) -> Json:
    """A template or a number. A number keeps its spelling only if a float would lose digits."""
    if not isinstance(place.value, str):
        plain = place.number()
        has_further_digits = number_of(plain) != number_of(place.value)
        return place.value if has_further_digits else plain
    if not is_template(place.value):
        place.error(f"`{place.name}` must be a number, or a template that gives one")
    return place.value


def bound(**schema: Any) -> ValueType:
    """The type of a limit on a number."""
    return ValueType(schema, _read_bound, normalize=normalized_number)


def _read_pattern(place: SpecValue, declared: Declarations) -> Json:
    if not is_template(place.value):
        import regex

        if "\b" in place.value:
            place.error(BACKSPACE)
        try:
            regex.compile(place.value)
        except (regex.error, RecursionError, OverflowError) as error:
            place.error(f"invalid regular expression: {error}")
    return place.value


def _read_schema(place: SpecValue, declared: Declarations) -> Json:
    patterns = (each.get("pattern") for each in walk(place.value) if isinstance(each, dict))
    if any(isinstance(each, str) and "\b" in each for each in patterns):
        place.error(BACKSPACE)
    if not is_template(str(place.value)):
        from jsonschema import Draft202012Validator, SchemaError, validators

        try:
            validators.validator_for(place.value, Draft202012Validator).check_schema(place.value)
        except (SchemaError, TypeError, AttributeError) as error:
            place.error(f"invalid JSON Schema: {getattr(error, 'message', error)}")
    return place.value


def _assess_equals_edit(edit: Edit) -> Assessment | None:
    old, new = (fingerprint(value, unordered=True) for value in (edit.old, edit.new))
    return SAME_MEANING if edit.after.unordered and old == new else None


def _assess_items_edit(edit: Edit) -> Assessment | None:
    are_lists = isinstance(edit.old, list) and isinstance(edit.new, list)  # and not templates
    return assess_conditions(edit.old, edit.new) if are_lists else None


_ITEMS = _expected(in_any_order(JSON_VALUE).read_by(_read_items))  # a list, or a template for one
_BOUND = _expected(bound(type=["number", "string"]))


@dataclass(frozen=True, kw_only=True)
class Matchers(SpecObject):
    """Text in any matcher may be a template. `rendered` gives the matchers of one trial."""

    equals: Json = spec_key(
        _expected(JSON_VALUE),
        "The value must equal this. Text is trimmed, and parsed where a number, list or mapping is "
        "expected.",
        default=ABSENT,
        on_edit=_assess_equals_edit,
    )
    contains: Json = spec_key(
        _ITEMS,
        "All of these must be present: substrings of text, elements of a list, a subset of a "
        "mapping.",
        default=ABSENT,
        on_edit=_assess_items_edit,
    )
    not_contains: Json = spec_key(
        _ITEMS, "None of these may be present.", default=ABSENT, on_edit=_assess_items_edit
    )
    matches: str | Absent = spec_key(
        _expected(TEXT.read_by(_read_pattern)),
        "A regular expression that must be found somewhere in the text.",
        default=ABSENT,
    )
    schema: JsonObject | Absent = spec_key(
        _expected(JSON_MAPPING.read_by(_read_schema)),
        "A JSON Schema that the value must satisfy.",
        default=ABSENT,
    )
    min: float | str | Absent = spec_key(
        _BOUND,
        "The value must be a number no less than this.",
        default=ABSENT,
        on_edit=assess_lower_bound_edit,
    )
    max: float | str | Absent = spec_key(
        _BOUND,
        "The value must be a number no greater than this.",
        default=ABSENT,
        on_edit=assess_upper_bound_edit,
    )
    unordered: bool = spec_key(BOOLEAN, "Ignore the order of lists, at every depth.", default=False)
    ignore_case: bool = spec_key(
        BOOLEAN, "Compare text without regard to case, at every depth.", default=False
    )
    # The tolerance keeps its spelling, which may have more digits than a float.
    tolerance: float = spec_key(
        number(minimum=0).read_by(lambda place, _: place.value or 0),
        "Numbers that differ by at most this are equal, at every depth.",
        default=0,
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        for name in MODIFIERS:
            if place[name].value:
                _check_modifier(place, name)
        return cls.from_keys(place, declared)

    def given(self) -> JsonObject:
        """The options that the spec gives, by name."""
        return non_default_fields(self)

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
        """Whether any matcher needs something to be there, as all but `not_contains` do."""
        return bool(self.names - {"not_contains"})

    def split(self) -> tuple["Matchers | None", Self]:
        """The matcher that forbids, if there is one, and those that demand."""
        if self.not_contains is ABSENT:
            return None, self
        forbidden = Matchers(not_contains=self.not_contains, **asdict(self.match_options))
        return forbidden, replace(self, not_contains=ABSENT)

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

    def assess_edit(
        self, earlier: "Matchers", option: str, *, compares_readings: bool = False
    ) -> Assessment:
        """For `diff`: what it means that `option` differs from `earlier`."""
        if option in MODIFIERS:
            return self._assess_modifier(earlier, option, compares_readings)
        old, new = (getattr(each.normalized(), option) for each in (earlier, self))
        if option in MATCHERS and (old is ABSENT or new is ABSENT):
            return looser_if(new is ABSENT)
        return self.all_keys()[option].assess(Edit(option, old, new, earlier, self)) or UNKNOWN

    def _assess_modifier(
        self, earlier: "Matchers", option: str, compares_readings: bool
    ) -> Assessment:
        """A looser option finds a demanded value more easily, and a forbidden value too."""
        has_grown = getattr(self, option) > getattr(earlier, option)
        modified = (self.names | earlier.names).intersection(MODIFIERS[option])
        is_switched = not (getattr(self, option) and getattr(earlier, option))
        # The text "42" is in "1425". A tolerance makes it the number 42, which is not.
        may_become_numbers = option == "tolerance" and is_switched and modified - {"equals"}
        if "matches" in modified or may_become_numbers:  # a pattern may demand or forbid
            return UNKNOWN
        if "not_contains" not in modified:
            return looser_if(has_grown)
        if modified == {"not_contains"} and not compares_readings:
            return looser_if(not has_grown)
        return UNKNOWN


MATCHER_KEYS = object_of(Matchers)


def assess_matcher_edit(edit: Edit, *, compares_readings: bool = False) -> Assessment:
    """The rule for the matchers of a check, which has them in its field `matchers`."""
    matchers: Matchers = edit.after.matchers
    return matchers.assess_edit(edit.before.matchers, edit.key, compares_readings=compares_readings)


def _check_modifier(place: SpecValue, name: str) -> None:
    """Report a modifier that has nothing to modify."""
    partners = [*MODIFIERS[name], *_COMPARE_READINGS]
    if not any(partner in place for partner in partners):
        *others, last = [f"`{partner}`" for partner in partners]
        place[name].error(f"`{name}` goes with {', '.join(others)} or {last}")
