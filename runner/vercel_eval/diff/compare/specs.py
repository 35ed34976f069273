"""Compares two versions of one spec."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from vercel_eval.diff.changes import Change
from vercel_eval.diff.compare.acceptances import acceptance_changes
from vercel_eval.diff.compare.access import assess_exposure
from vercel_eval.diff.compare.cases import case_changes
from vercel_eval.diff.compare.check_edits import access_gained
from vercel_eval.diff.compare.reference import reference_plan_changes
from vercel_eval.diff.compare.scoring import scoring_changes
from vercel_eval.diff.compare.settings import setting_changes
from vercel_eval.diff.compare.solutions import solution_changes
from vercel_eval.diff.values import normalized
from vercel_eval.diff.withheld import NOT_SHOWN, is_wholly_withheld
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.edits import Assessment
from vercel_eval.spec.model import PHASES, Case, Spec

_ORDER = ("spec", "cases", *PHASES)


class _TaskPair(NamedTuple):
    """The old and the new version of a task, with the ids of the cases that have both."""

    old: Spec
    new: Spec
    cases: list[str]


def compare_specs(old: Spec, new: Spec) -> list[Change]:
    """Every change in meaning, in the order of the phases."""
    old = normalized(old)
    new = normalized(new)
    changes = [*case_changes(old, new), *_task_changes(old, new), *_access_of_new_cases(old, new)]
    changes += reference_plan_changes(old, new)
    changes += solution_changes(old, new)
    changes += acceptance_changes(old, new)
    if is_wholly_withheld(old) or is_wholly_withheld(new):
        return _only_effects(changes)
    return sorted(changes, key=lambda change: _ORDER.index(change.phase))


def _task_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """The edits to settings and scoring. Each is given once, with the cases that it affects."""
    pairs = _task_pairs(old, new)
    found: dict[Hashable, Change] = {}
    touched: dict[Hashable, dict[str, None]] = {}
    for pair in pairs:
        for change in (*setting_changes(pair.old, pair.new), *scoring_changes(pair.old, pair.new)):
            found.setdefault(change.identity, change)
            touched.setdefault(change.identity, {}).update(dict.fromkeys(pair.cases))
    all_cases = sum(len(pair.cases) for pair in pairs)
    for identity, change in found.items():
        touches_all = len(touched[identity]) == all_cases
        yield change if touches_all else replace(change, cases=tuple(touched[identity]))


def _task_pairs(old: Spec, new: Spec) -> list[_TaskPair]:
    before = {case.id: case for case in old.cases}
    pairs: dict[tuple[str, str], _TaskPair] = {}
    for case in new.cases:
        if case.id not in before:
            continue
        earlier = before[case.id]
        key = (fingerprint(earlier.own), fingerprint(case.own))
        if key not in pairs:
            pairs[key] = _TaskPair(old.for_case(earlier), new.for_case(case), [])
        pairs[key].cases.append(case.id)
    return list(pairs.values()) or [_TaskPair(old, new, [])]


def _access_of_new_cases(old: Spec, new: Spec) -> Iterator[Change]:
    """The access that each added case has beyond a case that both versions have."""
    known = {case.id for case in old.cases}
    stayed = [case for case in new.cases if case.id in known]
    baseline = new.for_case(stayed[0] if stayed else new.cases[0])
    for case in new.cases:
        if case.id not in known and (case.own or (stayed and stayed[0].own)):
            yield from _access_beyond(baseline, new, case)


def _access_beyond(baseline: Spec, spec: Spec, case: Case) -> Iterator[Change]:
    own = spec.for_case(case)
    exposed = assess_exposure(
        *([it.seed, it.triggers, it.agent, it.agents] for it in (baseline, own))
    )
    if exposed:
        yield Change("run", "a new case", "has new access", exposed, at=case.at, cases=(case.id,))
    baseline_checks = {check.name: check for check in baseline.checks_and_metrics}
    for check in own.checks_and_metrics:
        for change in access_gained("grade", baseline_checks.get(check.name), check):
            yield replace(change, at=check.at, cases=(case.id,))


def _only_effects(changes: list[Change]) -> list[Change]:
    """One change for each effect, without any text from a spec that must not be shown."""
    effects = sorted({change.effect for change in changes})
    return [Change("spec", "spec", NOT_SHOWN, Assessment(effect)) for effect in effects]
