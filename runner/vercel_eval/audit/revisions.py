"""`--base`: plays the same variants against an earlier spec, and finds the verdicts that differ."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.plan_yaml import steps_as_yaml
from vercel_eval.audit.queueing import AuditedSpec
from vercel_eval.audit.results import AuditedCase, VariantResult
from vercel_eval.audit.solutions import (
    changes_a_server_for_good,
    declared_results,
    disagrees,
    solution_variant,
)
from vercel_eval.audit.variant_rules import pass_matters
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.model import Case, Spec


class Flip(NamedTuple):
    """A variant whose verdict at the base differs from today's."""

    before: VariantResult
    now: VariantResult
    check: str | None  # the check whose verdict differs, or None for the trial's verdict
    expected: str  # pass or fail

    @property
    def verdicts(self) -> tuple[str, str]:
        return _verdict(self.before, self.check), _verdict(self.now, self.check)

    @property
    def is_worse(self) -> bool:
        """Whether the verdict has moved away from the expected one."""
        return (self.verdicts[1] == "fail") != (self.expected == "fail")


def _verdict(result: VariantResult, check: str | None) -> str:
    if check is None:
        return result.verdict
    if check in result.skipped_checks:
        return "undecided"
    return "pass" if result.passed_by_check.get(check) else "fail"


def base_cases(audited: AuditedSpec) -> Iterator[tuple[Spec, Case, AuditedCase]]:
    """The base, with each of its cases that is played today too."""
    base = audited.base
    earlier = {case.id: case for case in base.cases} if base else {}
    for case in audited.cases:
        old = earlier.get(case.case.id)
        if base and old:
            # Today's variants may use a var that the base does not have.
            yield base, replace(old, vars={**case.case.vars, **old.vars}), case


def former_solutions(spec: Spec, base: Spec, old: Case, case: Case) -> Iterator[Variant]:
    """The base's removed and edited solutions, as one change can weaken a check and its test."""
    today = spec.solutions_of(case)
    task = spec.for_case(case)
    for solution in base.solutions_of(old):
        is_kept = any((it.plan, it.expect) == (solution.plan, solution.expect) for it in today)
        if not (is_kept or changes_a_server_for_good(task, solution)):
            remark = (
                " (as it was)" if any(it.name == solution.name for it in today) else " (removed)"
            )
            yield for_sandbox(solution_variant(solution, remark), task.agent.sandbox)


def for_sandbox(variant: Variant, sandbox: str) -> Variant:
    """`variant` for a revision in which the agent's sandbox may have another name."""
    plan = tuple(replace(step, sandbox=step.sandbox and sandbox) for step in variant.plan)
    return replace(variant, plan=plan)


def results_to_compare(case: AuditedCase) -> list[VariantResult]:
    """The plan, the solutions and the cheats. `case.at_base` follows their order."""
    cheats = [it for it in case.results if it.variant.is_wrong_script]
    distinct = {(it.variant.kind, it.variant.label): it for it in cheats}
    return [*case.of_kind(VariantKind.PLAN), *case.solutions, *distinct.values()]


def was_compared(audited: AuditedSpec) -> bool:
    """Whether anything got a verdict at the base."""
    return any(it.status != "error" for case in audited.cases for it in case.at_base)


def is_comparable(case: AuditedCase) -> bool:
    """Whether today's plan passes at the base. If not, a cheat that fails there proves nothing."""
    return all(it.status == "pass" for it in case.at_base if it.variant.kind is VariantKind.PLAN)


def flips(spec: Spec, case: AuditedCase) -> Iterator[Flip]:
    """Where a change has also edited a solution's `expect`, the base's expectation counts."""
    found = {}
    for now, before in zip(results_to_compare(case), case.at_base, strict=False):
        if "error" in (now.status, before.status):
            continue
        attempt = fingerprint(now.variant.plan) if now.variant.solution else id(now)
        for check, expected in _expectations(spec, case, now, before).items():
            # Between `pass` and `undecided`, only a judge has come or gone.
            if (_verdict(before, check) == "fail") != (_verdict(now, check) == "fail"):
                found[attempt, check] = Flip(before, now, check, expected)  # the base's comes last
    yield from found.values()


def _expectations(
    spec: Spec, case: AuditedCase, now: VariantResult, before: VariantResult
) -> Mapping[str | None, str]:
    """The verdicts that the variant should get, by check. None stands for the whole trial."""
    solution = now.variant.solution
    if solution and isinstance(solution.expect, Mapping):
        # If only one revision has a check that must fail, the trial's verdict is compared.
        shared = now.checks.keys() & before.checks.keys()
        return {
            name if name in shared else None: verdict
            for name, verdict in solution.expect.items()
            if name in shared or verdict == "fail"
        }
    if solution:
        return {None: str(solution.expect)}
    if now.variant.kind is VariantKind.PLAN:
        return {} if spec.stand_in_of(case.case) else {None: "pass"}
    passing = before if now.verdict == "fail" else now
    matters = is_comparable(case) and pass_matters(spec, case, replace(passing, status="pass"))
    return {None: "fail"} if matters else {}


def newly_passing(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    """A finding for each wrong variant that failed at the base, and does not fail now."""
    reported = [it for it in declared_results(spec, case) if disagrees(it)]
    for flip in flips(spec, case):
        if flip.expected != "fail" or flip.verdicts[0] != "fail" or flip.now in reported:
            continue
        variant = flip.now.variant
        what = "passes now" if flip.verdicts[1] == "pass" else "now passes all but the judges"
        message = f"{what}, and did not at the base: {variant.label}"
        hint = f"there, {flip.before.failure_reason}"
        plan = "" if variant.solution else steps_as_yaml(variant.plan)
        at = spec.checks[0].at
        yield Finding(Level.FAULT, "newly-passes", message, hint, at, plan, variant.label)
