"""`--base`: plays the same variants against an earlier spec, and finds the verdicts that differ."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.plan_yaml import steps_as_yaml
from vercel_eval.audit.results import AuditedCase, AuditedSpec, VariantResult
from vercel_eval.audit.rules.expectations import (
    UNDECIDED,
    as_words,
    is_as_expected,
    outcome,
    reason,
)
from vercel_eval.audit.rules.metrics import MetricChange, changed_metrics
from vercel_eval.audit.rules.solutions import (
    changes_a_server_for_good,
    declared_results,
    disagrees,
    solution_variant,
)
from vercel_eval.audit.rules.variants import pass_matters
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.model import Case, Spec
from vercel_eval.spec.model.solutions import WHOLE_TRIAL, Expected, Subject


class Flip(NamedTuple):
    """A variant whose verdict at the base differs from today's."""

    before: VariantResult
    now: VariantResult
    subject: Subject
    expected: Expected

    @property
    def outcomes(self) -> tuple[Expected, Expected]:
        before, now = (outcome(it, self.subject, self.expected) for it in (self.before, self.now))
        return before, now

    @property
    def is_flipped(self) -> bool:
        before, now = map(self._is_right, self.outcomes)
        is_unknown = self.is_of_a_metric and UNDECIDED in self.outcomes
        return before != now and not is_unknown

    @property
    def is_worse(self) -> bool:
        """Whether the outcome has moved away from the expected one."""
        return not self._is_right(self.outcomes[1])

    @property
    def is_of_a_metric(self) -> bool:
        return self.subject.name in self.now.metrics

    def _is_right(self, found: Expected) -> bool:
        # Between `pass` and `undecided`, only a judge has come or gone.
        return is_as_expected("pass" if found == UNDECIDED else found, self.expected)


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
        for subject, expected in _expectations(spec, case, now, before).items():
            flip = Flip(before, now, subject, expected)
            if flip.is_flipped:
                found[attempt, subject] = flip  # the base's comes last
    yield from found.values()


def metric_changes(case: AuditedCase) -> Iterator[MetricChange]:
    seen = set()
    for now, before in zip(results_to_compare(case), case.at_base, strict=False):
        attempt = fingerprint(now.variant.plan) if now.variant.solution else id(now)
        if attempt not in seen:  # a solution whose `expect` was edited is played twice
            seen.add(attempt)
            yield from changed_metrics(now, before)


def _expectations(
    spec: Spec, case: AuditedCase, now: VariantResult, before: VariantResult
) -> Mapping[Subject, Expected]:
    """The expected outcome of each subject that both revisions have."""
    if solution := now.variant.solution:
        shared = (
            (_shared_subject(spec, subject, expected, now, before), expected)
            for subject, expected in solution.expectations.items()
        )
        return {subject: expected for subject, expected in shared if subject}
    if now.variant.kind is VariantKind.PLAN:
        return {} if spec.stand_in_of(case.case) else {WHOLE_TRIAL: "pass"}
    passing = before if now.verdict == "fail" else now
    matters = is_comparable(case) and pass_matters(spec, case, replace(passing, status="pass"))
    return {WHOLE_TRIAL: "fail"} if matters else {}


def _shared_subject(
    spec: Spec, subject: Subject, expected: Expected, now: VariantResult, before: VariantResult
) -> Subject | None:
    """`subject`, if both revisions have it.

    Otherwise a criterion that must fail gives way to its check, and a check that must fail to the
    whole trial. Any other subject cannot be compared, and gives None.
    """
    name = subject.name
    checks = [it.checks[name] for it in (now, before) if name in it.checks]
    metrics = [it.metrics[name] for it in (now, before) if name in it.metrics]
    if subject == WHOLE_TRIAL:
        return subject
    if len(checks) < 2 and len(metrics) < 2:
        is_a_metric = not checks and (metrics or any(it.name == name for it in spec.metrics))
        return WHOLE_TRIAL if expected == "fail" and not is_a_metric else None
    criteria = [{each.name for each in it.criteria or ()} for it in checks or metrics]
    if not subject.criterion or all(subject.criterion in names for names in criteria):
        return subject
    return Subject(name) if expected == "fail" else None


def newly_passing(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    """A finding for each wrong variant that now passes, and each metric that is now wrong."""
    reported = [it for it in declared_results(spec, case) if disagrees(it)]
    for flip in flips(spec, case):
        variant = flip.now.variant
        if flip.now in reported or not flip.is_worse:
            continue
        if flip.is_of_a_metric:
            yield _metric_drifts(spec, flip)
            continue
        if flip.expected != "fail":
            continue
        what = "passes now" if flip.outcomes[1] == "pass" else "now passes all but the judges"
        message = f"{what}, and did not at the base: {variant.label}"
        hint = f"there, {flip.before.failure_reason or reason(flip.before, flip.subject)}"
        plan = "" if variant.solution else steps_as_yaml(variant.plan)
        at = spec.checks[0].at
        yield Finding(Level.FAULT, "newly-passes", message, hint, at, plan, variant.label)


def _metric_drifts(spec: Spec, flip: Flip) -> Finding:
    name, label = flip.subject.name, flip.now.variant.label
    before, now = map(as_words, flip.outcomes)
    message = f"metric `{name}` gave {before} at the base, as expected, and gives {now}: {label}"
    hint = "its values cannot be compared with those of earlier runs"
    at = next((metric.at for metric in spec.metrics if metric.name == name), spec.at)
    return Finding(Level.FAULT, "metric-drifts", message, hint, at, topic=f"{name} {label}")
