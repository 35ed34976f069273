"""Finds the `same_as` checks that now compare with another plan."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.diff.changes import Change
from vercel_eval.diff.compare.check_edits import check_subject
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.edits import unproven
from vercel_eval.spec.model import Case, Spec
from vercel_eval.spec.templates.names import names_used

_OTHER_PLAN = unproven("the check expects what the plan leaves")


def reference_plan_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """A change for each `same_as` check whose plan has changed, with the cases affected."""
    found: dict[str, Change] = {}
    touched: dict[str, list[str]] = defaultdict(list)
    for task, case in _cases_with_another_plan(old, new):
        for check in task.checks_against_plan:
            phase = "grade" if check in task.checks else "verify"
            what = "compares with another plan"
            change = Change(phase, check_subject(check), what, _OTHER_PLAN, at=check.at)
            found.setdefault(check.name, change)
            touched[check.name].append(case.id)
    for name, change in found.items():
        touches_all = len(touched[name]) == len(new.cases)
        yield change if touches_all else replace(change, cases=tuple(touched[name]))


def _cases_with_another_plan(old: Spec, new: Spec) -> Iterator[tuple[Spec, Case]]:
    """Yield (task, case) for each case of `new` whose `same_as` checks use a changed plan."""
    before = {
        case.id: _plan_fingerprint(task, case) for task, case in _cases_compared_with_a_plan(old)
    }
    for task, case in _cases_compared_with_a_plan(new):
        if case.id in before and before[case.id] != _plan_fingerprint(task, case):
            yield task, case


def _cases_compared_with_a_plan(spec: Spec) -> Iterator[tuple[Spec, Case]]:
    for task in spec.split_by_task():
        if task.checks_against_plan:
            yield from ((task, case) for case in task.cases)


def _plan_fingerprint(spec: Spec, case: Case) -> str:
    """Equal for two cases whose plans take the same steps with the same values."""
    actions = spec.reference_of(case).actions
    used = names_used(actions) & case.vars.keys()
    return fingerprint([actions, {name: case.vars[name] for name in used}])
