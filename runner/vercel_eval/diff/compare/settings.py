"""Compares all of a spec but its cases and its scoring.

Every declared key is compared. The key's `on_edit` rule says what an edit does to access and cost.
Whatever the rule says, the edit is also `unproven` unless it cannot bear on a verdict.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from vercel_eval.diff.changes import NEUTRAL, Change
from vercel_eval.diff.compare.access import assess_exposure
from vercel_eval.diff.compare.locations import location_of, seed_edits
from vercel_eval.diff.compare.verdicts import assess_setting
from vercel_eval.diff.describe import describe_change
from vercel_eval.diff.values import Difference, KeyPath, differences
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.introspection import compared_fields, fingerprint, normalized_number
from vercel_eval.spec.keys.edits import Assessment, Edit, Effect
from vercel_eval.spec.keys.key import Key, SpecObject
from vercel_eval.spec.model import Size, Spec

_COMPARED_ELSEWHERE = ("vars", "cases", "accept", "pass_at", "checks", "verify", "metrics")
_SHOWN_FIRST = ("name", "description", "trials")
_MEGABYTE = 2**20
_GIGABYTE = 2**30


def setting_changes(old: Spec, new: Spec) -> Iterator[Change]:
    timed_phases = sorted({*old.timeouts, *new.timeouts})
    for difference in differences(_settings(old, timed_phases), _settings(new, timed_phases)):
        where = difference.where
        key, edit = _edit_to_a_key(difference, old, new)
        by_rule = (
            assess_exposure(edit.old, edit.new)
            or (key and key.assess(edit))
            or next(_widenings_in_list(edit.old, edit.new), None)
        )
        comparable = key is not None and not key.affects_results
        on_verdicts = assess_setting(difference, new, affects_results=not comparable)
        assessments = [each for each in (by_rule, on_verdicts) if each] or [NEUTRAL]
        # A seed is shown file by file, but assessed whole: a step may only have moved.
        is_seed = where == ("seed",)
        shown = seed_edits(old, new) if is_seed else [(difference, location_of(where, old, new))]
        for part, at in shown:
            what, details = describe_change(part.old, part.new)
            if isinstance(edit.after, Size):
                what = f"{_size(edit.key, edit.old)} → {_size(edit.key, edit.new)}"
            for each in assessments:
                is_comparable = comparable and not on_verdicts
                yield Change(_phase(where), _subject(where), what, each, details, is_comparable, at)
                details = ()  # they are shown once


def _settings(spec: Spec, timed_phases: list[str]) -> Mapping[str, object]:
    names = (*_SHOWN_FIRST, *spec.field_keys(), *compared_fields(spec))
    found = {name: getattr(spec, name) for name in names if name not in _COMPARED_ELSEWHERE}
    limits = deadlines(spec)  # with the defaults, since writing a default out changes nothing
    found["timeouts"] = {phase: normalized_number(limits[phase]) for phase in timed_phases}
    found["artifacts"] = sorted({f"{each.sandbox}:{each.path}" for each in spec.artifacts})
    found["state"] = {name: it for name, it in spec.state.items() if name not in spec.mocks}
    return found


def _edit_to_a_key(difference: Difference, old: Any, new: Any) -> tuple[Key | None, Edit]:
    """The innermost field that holds `difference`: its key, if it has one, and the edit to it."""
    where = difference.where
    for depth, name in enumerate(where):
        if isinstance(new, SpecObject):
            key = new.field_keys().get(name)
            edit = Edit(name, difference.old, difference.new, old, new, where[depth + 1 :])
            old, new = getattr(old, name), getattr(new, name)
        elif isinstance(new, Mapping):
            old, new = old.get(name), new.get(name)
    return key, edit


def _widenings_in_list(old: object, new: object) -> Iterator[Assessment]:
    """How the edited and the added items of a list, such as steps, widen access.

    `differences` does not look into a list, so the rules of the items' keys are applied here.
    """
    before, after = (side if isinstance(side, tuple) else () for side in (old, new))
    for was, now in zip_longest(_only_in(before, after), _only_in(after, before)):
        if not isinstance(now, SpecObject):
            continue
        if was is None:
            yield from now.widenings()
            continue
        for difference in differences(was, now):
            key, edit = _edit_to_a_key(difference, was, now)
            assessment = key and key.assess(edit)
            if assessment and assessment.effect is Effect.WIDENED:
                yield assessment


def _only_in(items: Iterable[object], others: Iterable[object]) -> list[object]:
    known = set(map(fingerprint, others))
    return [each for each in items if fingerprint(each) not in known]


def _phase(where: KeyPath) -> str:
    if where[0] == "timeouts":
        return where[1]
    key = Spec.field_keys().get(where[0])
    return key.phase if key else "spec"


def _subject(where: KeyPath) -> str:
    """The key as a spec writes it, where `cpu`, `memory` and `disk` have no `size` above them."""
    if where[0] == "mocks" and where[2:] == ("source",):
        return f"mocks.{where[1]}.from"
    if where[-1] == "size" or where[0] == "mocks":
        return ".".join(where)
    is_a_skill = where[0] == "agents" and where[2:3] == ("skills",)
    keys = where[:4] if is_a_skill else where  # a skill's files stand under its name alone
    return ".".join(name for name in keys if name != "size")


def _size(measure: str, value: float | None) -> str:
    if value is None:
        return "unset"
    if measure == "cpu":
        return f"{value:g}"
    if value >= _GIGABYTE:
        return f"{value / _GIGABYTE:g}GB"
    return f"{value / _MEGABYTE:g}MB"
