"""Reads `scoring.checks` and `verify`. Each kind of check reads its own options."""

from dataclasses import replace

from vercel_eval.checks.kinds.base import CheckKind
from vercel_eval.checks.kinds.registry import KINDS
from vercel_eval.checks.kinds.response import ResponseCheck
from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.json_types import Json
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Check
from vercel_eval.spec.templates.conditions import read_condition


def read_scored_checks(place: SpecValue, declared: Declarations) -> tuple[Check, ...]:
    checks = tuple(_check(each, declared, float(each["weight"].get(1))) for each in place)
    if checks and all(check.is_off for check in checks):
        place.error("every check is off, so there is no score")
    elif checks and not any(check.weight for check in checks):
        place.error("every weight is 0, so there is no score")
    return checks


def read_verify_checks(place: SpecValue, declared: Declarations) -> tuple[Check, ...]:
    for each in place:
        if "weight" in each:
            hint = "remove it, or move the check to `scoring`"
            each["weight"].error("a `verify` check carries no weight", hint)
        if "after_turn" in each:
            each["after_turn"].error("`verify` comes after the last turn", "move it to `scoring`")
    return tuple(_check(each, declared, 0.0) for each in place)


def looks_like_checks(value: Json) -> bool:
    """Whether `value` is a check, a list with one, or a `scoring` with one."""
    if isinstance(value, dict) and "checks" in value:
        value = value["checks"]
    entries = value if isinstance(value, list) else [value]
    mappings = [each for each in entries if isinstance(each, dict)]
    return any(isinstance(each.get(kind), dict) for each in mappings for kind in KINDS)


def _check(place: SpecValue, declared: Declarations, weight: float) -> Check:
    name = place["name"].get("")
    if place["when"].value is False:
        return Check(at=place.at, name=name, weight=0.0, test=SkippedCheck())
    when = read_condition(place["when"], declared.names)
    test = _test(place, replace(declared, names=declared.names.under(when)))
    for key in ("stop_below", "unreached"):
        if key in place and "after_turn" not in place:
            place[key].error(f"`{key}` goes with `after_turn`")
    return Check(
        at=place.at,
        name=name,
        weight=weight,
        test=test,
        when=when,
        after_turn=int(place["after_turn"].value) if "after_turn" in place else None,
        stop_below=float(place["stop_below"].value) if "stop_below" in place else None,
        unreached=place["unreached"].get("fail"),
    )


def _test(place: SpecValue, declared: Declarations) -> CheckKind:
    key = place.kind("a check", KINDS)
    if not key:
        # The spec will be refused. Reading goes on, so that its other mistakes are reported too.
        return ResponseCheck(turn="last", matchers=Matchers())
    return KINDS[key].read(place[key], declared)
