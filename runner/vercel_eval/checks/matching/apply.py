"""Applies matchers to a value. An objection is the reason for a mismatch, or None for a match.

A matcher that cannot apply to a value's type objects with `NoEvidence`: it does not pass by
default, and its failure is not a "no" either.
"""

from vercel_eval.checks.matching.comparison import difference, shown, too_long
from vercel_eval.checks.matching.containment import contains_objection, not_contains_objection
from vercel_eval.checks.matching.matchers import Matchers, mistake_in
from vercel_eval.checks.matching.numbers import as_json_number, number_of, parsed_or_text
from vercel_eval.checks.matching.options import MatchOptions
from vercel_eval.checks.protocol import NoEvidence, Verdict
from vercel_eval.errors import Fault
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.conversion import NumberCell
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import as_text, brief, is_number
from vercel_eval.workers.offload import is_on_event_loop, move_to_worker, pause_time_slice

_BYTE_ORDER_MARK = "\ufeff"
_REGEX_SECONDS_ON_THE_LOOP = 0.01  # an ordinary search of small text takes microseconds


def objection(
    wanted: Matchers,
    found: Json,
    *,
    is_data: bool = False,
    is_whole: bool = False,
    is_prose: bool = False,
) -> str | None:
    """Why `found` does not satisfy the rendered matchers `wanted`, or None if it does.

    With `is_data`, text is a string within parsed data, whose type a schema must see as it is.
    With `is_whole`, a cut mark in text does not stand for a part that is missing.
    With `is_prose`, no type was promised, so text that spells no expected type is a plain "no".
    Matching can take arbitrarily long, so call this through `compute_verdict`.
    """
    given = wanted.given()
    raise_if_invalid(given)
    if isinstance(found, str):
        found = found.removeprefix(_BYTE_ORDER_MARK).strip()
        # Only `contains` can be sure of its answer when the middle of the text is missing.
        cut = None if is_whole else too_long(found)
        if cut and wanted.names - {"contains"}:
            return cut
    for name, expected in given.items():
        if name == "schema":
            result = _schema(expected, found, is_data)
        else:
            result = _objection_of(name, expected, found, wanted.match_options)
        if not result:
            continue
        if too_long(found) and not is_whole:
            return NoEvidence(result)
        if is_prose:
            return str(result)
        return result if _applies(name, expected, found, wanted, is_data) else NoEvidence(result)
    return None


def verdict_on(wanted: Matchers, found: Json, *, is_prose: bool = False) -> Verdict:
    return Verdict.of(objection(wanted, found, is_prose=is_prose))


def _applies(name: str, expected: Json, found: Json, wanted: Matchers, is_data: bool) -> bool:
    """Whether `found` has a type that can match. `LIST_MATCHERS` test the type themselves."""
    match name:
        case "matches":
            return found is not None
        case "min" | "max":
            return number_of(found) is not None
        case "equals":
            if expected is None or (found is None and is_data):  # any member may be unset
                return True
            if isinstance(expected, NumberCell) and isinstance(found, str):
                return True
            expected = _expected_value(expected, wanted.match_options)
            if is_number(expected):
                return number_of(found) is not None
            found = _as_type_of(expected, found, wanted.match_options)
            return any(
                isinstance(expected, type) and isinstance(found, type)
                for type in (str, bool, list, dict)
            )
    return True


def _as_type_of(expected: Json, found: Json, options: MatchOptions) -> Json:
    """`found`, parsed if it is text and `expected` is not."""
    if isinstance(expected, bool | None) and isinstance(found, str):
        return parsed_or_text(options.folded(found))
    return found if isinstance(expected, str) else parsed_or_text(found)


def raise_if_invalid(given: JsonObject) -> None:
    for name, expected in given.items():
        mistake = mistake_in(name, expected)
        if mistake:
            raise Fault(mistake)


def _objection_of(name: str, expected: Json, found: Json, options: MatchOptions) -> str | None:
    match name:
        case "equals" if isinstance(expected, NumberCell) and expected == found:
            return None  # identical text, such as "1,000", which would not parse as a number
        case "equals":
            return _equals(_expected_value(expected, options), found, options)
        case "contains":
            return contains_objection(
                [_expected_value(each, options) for each in expected], found, options
            )
        case "not_contains":
            return not_contains_objection(
                [_expected_value(each, options) for each in expected], found, options
            )
        case "matches":
            return _matches(as_text(expected), found, options)
        case "min" | "max":
            return _bound(name, expected, found)
    return None


def _expected_value(expected: Json, options: MatchOptions) -> Json:
    """`expected`, as a number if it is a numeric cell, or numeric text under a tolerance."""
    if isinstance(expected, NumberCell):
        return as_json_number(expected)
    if not options.tolerance or not isinstance(expected, str):
        return expected
    number = scalar(expected.strip())
    return number if is_number(number) else expected


def _equals(expected: Json, found: Json, options: MatchOptions) -> str | None:
    if is_number(expected):
        if options.is_near(expected, number_of(found)):
            return None
        margin = f" ± {shown(options.tolerance)}" if options.tolerance else ""
        return f"expected {shown(expected)}{margin}, found {shown(found)}"
    if isinstance(expected, str):
        expected = expected.strip()
    found = _as_type_of(expected, found, options)
    first = difference(expected, found, options)
    if first is None:
        return None
    if first.startswith("at $:"):
        return first.removeprefix("at $: ")
    if isinstance(expected, str):
        return first.replace("at $, ", "they differ at ", 1)
    return f"expected {brief(expected)}, found {brief(found)}; first difference: {first}"


def _matches(pattern: str, found: Json, options: MatchOptions) -> str | None:
    with pause_time_slice():
        import regex  # unlike `re` it has a timeout, so the first attempt needs no worker

    flags = regex.IGNORECASE | regex.FULLCASE if options.ignore_case else 0
    try:
        compiled = regex.compile(pattern, flags)
    except regex.error as error:
        raise Fault(f"invalid regular expression {brief(pattern)}: {error}") from None
    timeout = _REGEX_SECONDS_ON_THE_LOOP if is_on_event_loop() else None
    try:
        if found is not None and compiled.search(as_text(found), timeout=timeout):
            return None
    except TimeoutError:
        move_to_worker()
    return f"expected a match for /{pattern}/, found {shown(found)}"


def _schema(schema: JsonObject, found: Json, is_data: bool) -> str | None:
    with pause_time_slice():
        from vercel_eval.checks.matching.schemas import violation

    return violation(schema, found, is_data=is_data)


def _bound(name: str, limit: Json, found: Json) -> str | None:
    bound = number_of(limit)
    number = number_of(found)
    if number is not None and bound is not None:
        is_within = number >= bound if name == "min" else number <= bound
        if is_within:
            return None
    side = "least" if name == "min" else "most"
    return f"expected a number of at {side} {as_text(limit).strip()}, found {shown(found)}"
