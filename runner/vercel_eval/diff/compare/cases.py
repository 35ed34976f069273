"""Compares the vars and the cases of two versions of a spec."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from vercel_eval.diff.changes import UNASSESSED, Change
from vercel_eval.diff.compare.access import assess_exposure
from vercel_eval.diff.compare.locations import location_of
from vercel_eval.diff.compare.vars import assess_var_edit, mentions_var
from vercel_eval.diff.describe import describe_change, format_value
from vercel_eval.diff.values import Difference, differences
from vercel_eval.diff.withheld import NOT_SHOWN, has_withheld_cases
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.edits import MORE_TRIALS, Assessment, Effect
from vercel_eval.spec.model import Case, Check, Spec

NO_LONGER_TESTED = Assessment(Effect.WEAKENED, "it is no longer tested")


def case_changes(old: Spec, new: Spec) -> list[Change]:
    """The changes to vars and cases. If the cases are withheld, only the effects are given."""
    changes = list(_CaseComparison(old, new).changes())
    if not (has_withheld_cases(old) or has_withheld_cases(new)):
        return changes
    effects = sorted({change.effect for change in changes})
    return [Change("cases", "cases", NOT_SHOWN, Assessment(effect)) for effect in effects]


class _CaseComparison:
    def __init__(self, old: Spec, new: Spec) -> None:
        self._old = old
        self._new = new
        self._assessment_by_var: dict[str, Assessment] = {}  # cached: a var may recur in every case

    def changes(self) -> Iterator[Change]:
        for difference in differences(self._old.vars, self._new.vars):
            at = location_of(("vars", difference.where[0]), self._old, self._new)
            checks = _checks_of_all_cases(self._new)
            change = self._var_change("var", difference, self._old, self._new, checks)
            yield replace(change, at=at)
        before = {case.id: case for case in self._old.cases}
        after = {case.id: case for case in self._new.cases}
        for id in before | after:
            subject = f"case {format_value(id)}"
            if id not in after:
                yield Change("cases", subject, "removed", NO_LONGER_TESTED, at=before[id].at)
            elif id not in before:
                details = describe_change(ABSENT, after[id].vars).details
                yield Change("cases", subject, "added", MORE_TRIALS, details, at=after[id].at)
            else:
                for change in self._edits(subject, before[id], after[id]):
                    yield replace(change, at=after[id].at)

    def _edits(self, subject: str, old: Case, new: Case) -> Iterator[Change]:
        # `own` holds the case's own task fields, which `specs` compares.
        for difference in differences(replace(old, own={}), replace(new, own={})):
            if difference.where[0] != "vars":
                yield _field_change(subject, difference)
                continue
            var = difference.where[1]
            # A var that the case only inherits was reported with the spec's `vars`.
            if _overrides_default(old, self._old, var) or _overrides_default(new, self._new, var):
                edit = difference._replace(where=difference.where[1:])
                yield self._var_change(subject, edit, old, new, self._new.for_case(new).all_checks)

    def _var_change(
        self,
        owner: str,
        difference: Difference,
        old: Case | Spec,
        new: Case | Spec,
        checks: Iterable[Check],
    ) -> Change:
        var = difference.where[0]
        if var not in self._assessment_by_var:
            self._assessment_by_var[var] = _assess_by_usage(var, self._new)
        what, details = describe_change(difference.old, difference.new)
        assessment = (
            assess_var_edit(checks, var, old.vars, new.vars) or self._assessment_by_var[var]
        )
        # Stricter checks prove nothing if the var also shapes the task, which may now be easier.
        task_parts = [self._new.prompt, self._new.seed, self._new.sandboxes, self._new.state]
        if assessment.effect is Effect.TIGHTENED and mentions_var(task_parts, var):
            assessment = self._assessment_by_var[var]
        return Change("cases", f"{owner} {difference.dotted}", what, assessment, details)


def _field_change(subject: str, difference: Difference) -> Change:
    """The change to a part of a case other than its vars."""
    what, details = describe_change(difference.old, difference.new)
    assessment = assess_exposure(difference.old, difference.new) or UNASSESSED
    is_plan = difference.where[0] == "plan"
    subject = f"{subject} {difference.dotted}"
    return Change("run", subject, what, assessment, details, comparable=is_plan)


def _overrides_default(case: Case, spec: Spec, var: str) -> bool:
    return fingerprint(case.vars.get(var, ABSENT)) != fingerprint(spec.vars.get(var, ABSENT))


def _checks_of_all_cases(spec: Spec) -> Iterable[Check]:
    checks = [
        *spec.all_checks,
        *(each for case in spec.cases for each in case.own.get("checks", ())),
        *(each for case in spec.cases for each in case.own.get("verify", ())),
    ]
    return {id(check): check for check in checks}.values()


def _assess_by_usage(var: str, spec: Spec) -> Assessment:
    """The assessment of an edit to `var` whose direction is unknown. Names the checks affected."""
    distinct = _checks_of_all_cases(spec)
    check_names = dict.fromkeys(
        format_value(check.name) for check in distinct if _uses(check, var, spec)
    )
    if not check_names:
        return UNASSESSED
    why = f"this changes the scoring: it is used by check {', '.join(check_names)}"
    return Assessment(Effect.CHANGED, why)


def _uses(check: Check, var: str, spec: Spec) -> bool:
    """Whether the check, or the state that the check reads, refers to `var`."""
    parts = [check.options, check.when, spec.state.get(check.test.needs.state or "")]
    in_json_path = re.search(rf"\b_\W+{re.escape(var)}\b", fingerprint(parts))
    return mentions_var(parts, var) or bool(in_json_path)
