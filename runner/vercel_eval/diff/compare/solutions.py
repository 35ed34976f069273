"""Compares the solutions of the cases that two versions of a spec share.

A solution tests the scoring and is no part of it, so results stay comparable after any edit.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from vercel_eval.diff.changes import NEUTRAL, Change
from vercel_eval.diff.compare.access import assess_exposure
from vercel_eval.diff.compare.scoring import new_check_names
from vercel_eval.diff.describe import Description, describe_change, format_value
from vercel_eval.diff.withheld import NOT_SHOWN, WithheldText, has_withheld_cases
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.edits import Assessment, Effect, unproven
from vercel_eval.spec.model import Solution, Spec

_DEMANDS_LESS = Assessment(Effect.WEAKENED, "`check` no longer holds the scoring to this verdict")
_DEMANDS_MORE = Assessment(Effect.TIGHTENED, "`check` holds the scoring to one more verdict")
_OTHER_WORK = unproven("the solution may no longer test what it did")

_Edit = tuple[Description, Assessment]


def solution_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """Each change is given once, with the cases that it affects."""
    before = {case.id: case for case in old.cases}
    shared = [case for case in new.cases if case.id in before]
    found: dict[Hashable, Change] = {}
    touched = defaultdict(list)
    for case in shared:
        if not (case.solutions or before[case.id].solutions):
            continue
        for change in _case_changes(old.for_case(before[case.id]), new.for_case(case)):
            found.setdefault(change.identity, change)
            touched[change.identity].append(case.id)
    for identity, change in found.items():
        names_cases = len(touched[identity]) < len(shared) and not has_withheld_cases(new)
        yield replace(change, cases=tuple(touched[identity])) if names_cases else change


def _case_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """`old` and `new` are narrowed to the same single case."""
    before, after = ({it.name: it for it in spec.cases[0].solutions} for spec in (old, new))
    added = {name: each for name, each in after.items() if name not in before}
    check_names = new_check_names(old, new)
    for name, was in before.items():
        now = after.get(name) or _take_renamed(was, added)
        if now is None:
            yield _change(was, Description("removed"), _DEMANDS_LESS)
            continue
        is_withheld = any(isinstance(each.name, WithheldText) for each in (was, now))
        for description, assessment in _edits(was, now, check_names):
            yield _change(now, Description(NOT_SHOWN) if is_withheld else description, assessment)
    for now in added.values():
        yield _change(now, Description("added"), assess_exposure((), now.plan) or _DEMANDS_MORE)


def _take_renamed(old: Solution, added: dict[str, Solution]) -> Solution | None:
    """Remove from `added`, and return, a solution with the plan of `old`."""
    same = [it for it in added.values() if fingerprint(it.plan) == fingerprint(old.plan)]
    renamed = min(same, key=lambda it: it.expect != old.expect, default=None)
    return renamed and added.pop(renamed.name)


def _edits(old: Solution, new: Solution, check_names: Mapping[str, str]) -> Iterator[_Edit]:
    if old.name != new.name:
        yield Description(f"renamed from {format_value(old.name)}"), NEUTRAL
    was = {
        (subject._replace(name=check_names.get(subject.name, subject.name)), expected)
        for subject, expected in old.expectations.items()
    }
    now = set(new.expectations.items())
    if was != now:
        what, details = describe_change(old.expect, new.expect)
        yield Description(f"expect {what}", details), _DEMANDS_MORE if was < now else _DEMANDS_LESS
    if fingerprint(old.plan) != fingerprint(new.plan):
        yield describe_change(old.plan, new.plan), _OTHER_WORK
        if exposure := assess_exposure(old.plan, new.plan):
            yield Description("has new access"), exposure


def _change(solution: Solution, description: Description, assessment: Assessment) -> Change:
    subject = f"solution {format_value(solution.name)}"
    what, details = description
    return Change("grade", subject, what, assessment, details, comparable=True, at=solution.at)
