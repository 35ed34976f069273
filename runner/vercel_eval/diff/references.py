"""Says when an edit to a plan changes the scoring, because a `same_as` check compares with it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.diff.access import expressions
from vercel_eval.diff.changes import Change
from vercel_eval.diff.checks import subject_of
from vercel_eval.spec.keys.edits import Assessment, Effect
from vercel_eval.spec.model import Case, Spec
from vercel_eval.spec.parts import fingerprint

_WHAT = "compares with another plan"
_OTHER_OUTCOME = Assessment(
    Effect.CHANGED, "this changes the scoring: the check expects what the plan leaves"
)


def reference_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """One for each such check, with the cases in which it was on before and is on now."""
    found: dict[str, Change] = {}
    touched: dict[str, list[str]] = defaultdict(list)
    for task, case in _cases_with_another_plan(old, new):
        for check in task.checks_against_plan:
            phase = "grade" if check in task.checks else "verify"
            change = Change(phase, subject_of(check), _WHAT, _OTHER_OUTCOME, at=check.at)
            found.setdefault(check.name, change)
            touched[check.name].append(case.id)
    for name, change in found.items():
        touches_all = len(touched[name]) == len(new.cases)
        yield change if touches_all else replace(change, cases=tuple(touched[name]))


def _cases_with_another_plan(old: Spec, new: Spec) -> Iterator[tuple[Spec, Case]]:
    """Each comes with its own version of `new`."""
    before = {case.id: _deeds(task, case) for task, case in _held_to_a_plan(old)}
    for task, case in _held_to_a_plan(new):
        if case.id in before and before[case.id] != _deeds(task, case):
            yield task, case


def _held_to_a_plan(spec: Spec) -> Iterator[tuple[Spec, Case]]:
    for variant in spec.variants:
        if variant.checks_against_plan:
            yield from ((variant, case) for case in variant.cases)


def _deeds(spec: Spec, case: Case) -> str:
    """Equal for two cases whose plans take the same steps with the same values."""
    actions = spec.reference_of(case).actions
    words = set(re.findall(r"\w+", expressions(actions)))
    return fingerprint([actions, {name: case.vars[name] for name in words & case.vars.keys()}])
