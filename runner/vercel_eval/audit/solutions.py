"""Plays a spec's solutions, and compares their verdicts with the declared ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import filterfalse
from typing import NamedTuple

from msgspec import Struct

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.queueing import AuditedSpec
from vercel_eval.audit.results import AuditedCase, NotTried, VariantResult
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.spec.model import Solution, Spec


class Agreement(Struct, frozen=True, kw_only=True):
    """How often one check gave the verdict that a solution declares for it."""

    check: str | None  # None for the trial's own verdict
    agreed: int
    total: int
    wrongly_passed: int
    wrongly_failed: int


class _Label(NamedTuple):
    """A verdict that a solution declares, beside the verdict that it got."""

    check: str | None  # None for the trial's own verdict
    should_pass: bool
    passed: bool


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
    return any(label.passed != label.should_pass for label in _declared_labels(result))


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
            wrong = [it for it in _declared_labels(result) if it.passed != it.should_pass]
            message = f"{subject} " + "; ".join(_describe(label, result) for label in wrong)
            hint = "mend the checks, or change `expect` if the solution was misjudged"
            yield Finding(
                Level.FAULT, "solution-disagrees", message, hint, solution.at, topic=solution.name
            )
        elif _is_stale(result):
            message = f"{subject} tests nothing, as it stops early: {result.failure_reason}"
            hint = "mend the step, or give it `may_fail: true`"
            yield Finding(
                Level.WARNING, "solution-stops", message, hint, solution.at, topic=solution.name
            )


def _is_stale(result: VariantResult) -> bool:
    """Whether the solution failed as it must, but only after one of its own steps broke."""
    return result.observed.stopped and result.status == "fail" and not disagrees(result)


def _describe(label: _Label, result: VariantResult) -> str:
    what = f" check `{label.check}`" if label.check else ""
    if label.passed:
        return f"passes{what}, but must fail"
    check = result.checks.get(label.check or "")
    return f"fails{what}, but must pass: {check.detail if check else result.failure_reason}"


def _declared_labels(result: VariantResult) -> Iterator[_Label]:
    """Leaves out a verdict that is unknown, because the harness broke or a check was skipped."""
    solution = result.variant.solution
    if solution is None or result.status == "error":
        return
    if not isinstance(solution.expect, Mapping):
        if not result.is_undecided:
            yield _Label(None, solution.expect == "pass", result.status == "pass")
        return
    for name, verdict in solution.expect.items():
        if name not in result.skipped_checks:
            yield _Label(name, verdict == "pass", result.passed_by_check.get(name, False))


def _implied_labels(task: Spec, result: VariantResult) -> Iterator[_Label]:
    """What a verdict on the whole trial says about single checks."""
    solution = result.variant.solution
    if solution is None or result.status == "error":
        return
    deciding = [it for it in task.all_checks if it.weight or it in task.verify]
    if solution.expect == "pass":
        implied = deciding if task.pass_at == 1 else list(task.verify)
    else:
        is_alone = solution.expect == "fail" and len(deciding) == 1
        implied = deciding if is_alone else []
    for check in implied:
        if check.name in result.checks:
            yield _Label(check.name, solution.expect == "pass", result.checks[check.name].passed)


def agreements(audited: AuditedSpec) -> list[Agreement]:
    """The agreement for the trials' verdicts, and then for each check that a solution labels."""
    labels: dict[str | None, list[_Label]] = defaultdict(list, {None: []})
    for case in audited.cases:
        task = audited.spec.for_case(case.case)
        for result in filterfalse(_is_stale, declared_results(audited.spec, case)):
            for label in (*_declared_labels(result), *_implied_labels(task, result)):
                labels[label.check].append(label)
    return [
        Agreement(
            check=check,
            agreed=sum(it.passed == it.should_pass for it in own),
            total=len(own),
            wrongly_passed=sum(it.passed and not it.should_pass for it in own),
            wrongly_failed=sum(it.should_pass and not it.passed for it in own),
        )
        for check, own in labels.items()
        if own
    ]
