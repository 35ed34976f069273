"""Compares the vars and the cases of two versions of a spec."""

from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.diff.changes import NEUTRAL, Change
from vercel_eval.diff.compare.access import assess_exposure
from vercel_eval.diff.compare.locations import location_of
from vercel_eval.diff.compare.verdicts import MAY_CHANGE_A_VERDICT, VarUsage
from vercel_eval.diff.describe import describe_change, format_value
from vercel_eval.diff.values import Difference, differences
from vercel_eval.diff.withheld import NOT_SHOWN, has_withheld_cases
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.edits import MORE_TRIALS, Assessment, Effect
from vercel_eval.spec.model import Case, Spec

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
        self._usage = VarUsage(new)

    def changes(self) -> Iterator[Change]:
        for difference in differences(self._old.vars, self._new.vars):
            at = location_of(("vars", difference.where[0]), self._old, self._new)
            change = self._var_change("var", difference)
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
                yield self._var_change(subject, edit)

    def _var_change(self, owner: str, difference: Difference) -> Change:
        what, details = describe_change(difference.old, difference.new)
        assessment = self._usage.assess(difference.where[0]) or NEUTRAL
        return Change("cases", f"{owner} {difference.dotted}", what, assessment, details)


def _field_change(subject: str, difference: Difference) -> Change:
    """The change to a part of a case other than its vars."""
    what, details = describe_change(difference.old, difference.new)
    subject = f"{subject} {difference.dotted}"
    if difference.where[0] != "plan":
        return Change("run", subject, what, MAY_CHANGE_A_VERDICT, details)
    assessment = assess_exposure(difference.old, difference.new) or NEUTRAL
    return Change("run", subject, what, assessment, details, comparable=True)


def _overrides_default(case: Case, spec: Spec, var: str) -> bool:
    return fingerprint(case.vars.get(var, ABSENT)) != fingerprint(spec.vars.get(var, ABSENT))
