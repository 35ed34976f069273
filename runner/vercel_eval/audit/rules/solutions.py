"""Plays a spec's solutions, and compares their verdicts with the declared ones."""

from collections.abc import Iterator
from itertools import filterfalse
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.results import AuditedCase, AuditedSpec, NotTried, VariantResult
from vercel_eval.audit.rules.expectations import (
    UNDECIDED,
    as_words,
    is_as_expected,
    outcome,
    reason,
)
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.spec.model import Solution, Spec
from vercel_eval.spec.model.solutions import WHOLE_TRIAL, Expected, Subject


class Agreement(Struct, frozen=True, kw_only=True):
    """How often a check, a metric or a criterion gave what a solution declares for it."""

    check: str | None  # or a metric; None for the trial's own verdict
    criterion: str | UnsetType = UNSET
    agreed: int
    total: int
    wrongly_passed: int
    wrongly_failed: int


class _Comparison(NamedTuple):
    """What a solution declares, beside what it got."""

    subject: Subject
    expected: Expected
    found: Expected

    @property
    def agrees(self) -> bool:
        return is_as_expected(self.found, self.expected)


def solution_variant(solution: Solution, remark: str = "") -> Variant:
    label = f"solution: {solution.name}{remark}"
    return Variant(VariantKind.SOLUTION, label, solution.plan, solution=solution)


def playable_solutions(audited: AuditedSpec, case: AuditedCase) -> Iterator[Variant]:
    """The case's solutions, except any whose calls would stay on a remote server."""
    task = audited.spec.for_case(case.case)
    for solution in audited.spec.solutions_of(case.case):
        if changes_a_server_for_good(task, solution):
            why = "they call a remote server that has no `teardown` and is not `disposable`"
            audited.not_tried.append(NotTried(f"solution `{solution.name}`", why))
        else:
            yield solution_variant(solution)


def changes_a_server_for_good(task: Spec, solution: Solution) -> bool:
    called = {step.server for step in solution.plan}
    return not called.isdisjoint(task.lasting_servers())


def declared_results(spec: Spec, case: AuditedCase) -> list[VariantResult]:
    """The results of today's solutions. `--base` also plays those that the base had."""
    return [it for it in case.solutions if it.variant.solution in spec.solutions_of(case.case)]


def disagrees(result: VariantResult) -> bool:
    """Whether a solution got a verdict other than the one that it declares."""
    return not all(comparison.agrees for comparison in _declared_comparisons(result))


def solution_findings(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    for result in declared_results(spec, case):
        solution = result.variant.solution
        assert solution
        subject = f"the solution `{solution.name}`"
        if result.status == "error":
            message = f"the harness broke on {subject}: {result.failure_reason}"
            hint = "this says nothing about the eval"
            yield Finding(Level.ERROR, "harness", message, hint, result.at or solution.at)
        elif disagrees(result):
            wrong = [it for it in _declared_comparisons(result) if not it.agrees]
            message = f"{subject} " + "; ".join(
                _describe(comparison, result) for comparison in wrong
            )
            hint = "mend the checks, or change `expect` if the solution was misjudged"
            yield Finding(
                Level.FAULT, "solution-disagrees", message, hint, solution.at, topic=solution.name
            )
        elif _stopped_early(result):
            message = f"{subject} tests nothing, as it stops early: {result.failure_reason}"
            hint = "mend the step, or give it `may_fail: true`"
            yield Finding(
                Level.WARNING, "solution-stops", message, hint, solution.at, topic=solution.name
            )


def _stopped_early(result: VariantResult) -> bool:
    """Whether the solution failed as it must, but only after one of its own steps broke."""
    return result.observed.stopped and result.status == "fail" and not disagrees(result)


def _describe(comparison: _Comparison, result: VariantResult) -> str:
    subject = comparison.subject
    what = f" {'metric' if subject.name in result.metrics else 'check'} `{subject.name}`"
    if subject.criterion:
        what = f" criterion `{subject.criterion}` of{what}"
    if subject == WHOLE_TRIAL:
        what = ""
    if comparison.found == "pass":
        why = f": {reason(result, subject)}" if subject.criterion else ""
        return f"passes{what}, but must fail{why}"
    if comparison.found == "fail":
        return f"fails{what}, but must pass: {reason(result, subject)}"
    values = f"{as_words(comparison.found)} for{what}, but must get {as_words(comparison.expected)}"
    return f"gets {values}: {reason(result, subject)}"


def _comparisons(
    result: VariantResult, expectations: dict[Subject, Expected]
) -> Iterator[_Comparison]:
    """Leaves out an outcome that is unknown, because the harness broke or a check was skipped."""
    for subject, expected in expectations.items():
        found = outcome(result, subject, expected)
        if result.status != "error" and found != UNDECIDED:
            yield _Comparison(subject, expected, found)


def _declared_comparisons(result: VariantResult) -> Iterator[_Comparison]:
    solution = result.variant.solution
    return _comparisons(result, solution.expectations if solution else {})


def _with_implied(task: Spec, result: VariantResult) -> dict[Subject, Expected]:
    """What a solution declares, and what follows from that for its checks and their criteria."""
    solution = result.variant.solution
    assert solution
    found = solution.expectations
    deciding = [it for it in task.all_checks if it.weight or it in task.verify]
    if solution.expect == "pass":
        implied = deciding if task.pass_at == 1 else list(task.verify)
    else:
        is_alone = solution.expect == "fail" and len(deciding) == 1
        implied = deciding if is_alone else []
    found |= {Subject(it.name): str(solution.expect) for it in implied if it.name in result.checks}
    for check in task.checks_and_metrics:
        whole = Subject(check.name)
        parts = [Subject(check.name, criterion) for criterion in check.test.criteria]
        verdicts = {found.get(part) for part in parts}
        if found.get(whole) in ("pass", 1):
            found |= dict.fromkeys(parts, "pass")
        elif found.get(whole) == 0:
            found |= dict.fromkeys(parts, "fail")
        elif "fail" in verdicts or verdicts == {"pass"}:
            found[whole] = "fail" if "fail" in verdicts else "pass"
    return found


def agreements(audited: AuditedSpec) -> list[Agreement]:
    """The agreement for the trials' verdicts, then for each check or metric and its criteria."""
    comparisons: dict[Subject, list[_Comparison]] = {WHOLE_TRIAL: []}
    numbers: set[str] = set()
    for case in audited.cases:
        task = audited.spec.for_case(case.case)
        numbers.update(metric.name for metric in task.metrics if metric.scale == "number")
        for check in task.checks_and_metrics:
            for criterion in ("", *check.test.criteria):
                comparisons.setdefault(Subject(check.name, criterion), [])
        for result in filterfalse(_stopped_early, declared_results(audited.spec, case)):
            for comparison in _comparisons(result, _with_implied(task, result)):
                comparisons[comparison.subject].append(comparison)
    return [
        _agreement(subject, own, is_a_number=subject.name in numbers)
        for subject, own in comparisons.items()
        if own
    ]


def _agreement(subject: Subject, comparisons: list[_Comparison], *, is_a_number: bool) -> Agreement:
    """A number that is wrong has neither passed nor failed. A score that is too high has passed."""
    wrong = [comparison for comparison in comparisons if not comparison.agrees]
    too_high = [] if is_a_number else [_score(it.found) > _score(it.expected) for it in wrong]
    return Agreement(
        check=subject.name or None,
        criterion=subject.criterion or UNSET,
        agreed=len(comparisons) - len(wrong),
        total=len(comparisons),
        wrongly_passed=too_high.count(True),
        wrongly_failed=too_high.count(False),
    )


def _score(value: Expected) -> float:
    return float(value == "pass") if isinstance(value, str) else value
