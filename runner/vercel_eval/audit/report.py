"""Builds the result of `check`. The structs here are what `--json` prints."""

from collections.abc import Collection, Hashable, Sequence
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.playing.remote_calls import REASON, sending_checks
from vercel_eval.audit.results import AuditedCase, AuditedSpec, VariantResult
from vercel_eval.audit.rules.expectations import as_words
from vercel_eval.audit.rules.graders import grader_findings
from vercel_eval.audit.rules.metrics import metric_findings, value_of
from vercel_eval.audit.rules.plan_changes import changed_by_plan
from vercel_eval.audit.rules.revisions import flips, is_comparable, metric_changes, newly_passing
from vercel_eval.audit.rules.solutions import (
    Agreement,
    agreements,
    declared_results,
    disagrees,
    solution_findings,
)
from vercel_eval.audit.rules.variants import (
    case_findings,
    constant_passes,
    is_harmless,
    never_failed,
)
from vercel_eval.audit.variants import VariantKind
from vercel_eval.records.types.trials import Better, CriterionResult, Scale, Status
from vercel_eval.spec.model import Case, Spec
from vercel_eval.text import plural

SpecStatus = Literal["pass", "fail", "error"]


class ReportedResult(Struct, frozen=True, kw_only=True):
    """The result of one check for one variant."""

    passed: bool
    score: float
    detail: str
    criteria: list[CriterionResult] | UnsetType = UNSET


class ReportedValue(Struct, frozen=True, kw_only=True):
    """The value of one metric for one variant."""

    value: float | None
    detail: str
    criteria: list[CriterionResult] | UnsetType = UNSET


class ReportedVariant(Struct, frozen=True, kw_only=True):
    kind: VariantKind
    label: str
    status: str  # a trial's status; or `undecided`, if only a skipped judge could tell
    score: float | None
    checks: dict[str, ReportedResult]  # by name
    metrics: dict[str, ReportedValue]  # only the plan, `nop` and solutions have any
    is_harmless: bool  # the variant passes, but differs from the plan in nothing that matters
    disagrees: bool  # the variant is a solution, and got a verdict other than its `expect`


class ReportedCase(Struct, frozen=True, kw_only=True):
    id: str
    read_only: bool  # the plan was not seen to change anything
    thorough: bool  # the case also got replays, cheats and damaged plans
    variants: list[ReportedVariant]


class ReportedCheck(Struct, frozen=True, kw_only=True):
    name: str
    guard: bool


class ReportedMetric(Struct, frozen=True, kw_only=True):
    name: str
    better: Better
    scale: Scale


class ReportedFinding(Struct, frozen=True, kw_only=True):
    level: Level
    code: str
    message: str
    hint: str
    at: str  # file:line:column
    case: str | None  # the first of `cases`, or None for a finding about the whole spec
    cases: list[str]
    plan: str | None  # YAML steps that reproduce the finding
    accepted: str | None  # the reason given in `accept`, if the author accepted the finding


class ReportedFlip(Struct, frozen=True, kw_only=True):
    """A verdict that differs between `--base` and today."""

    case: str
    kind: VariantKind
    label: str
    check: str | None  # or a metric; None for the trial's own verdict
    criterion: str | UnsetType = UNSET
    is_of_a_metric: bool
    expected: str
    before: str
    now: str
    is_worse: bool


class ReportedMetricChange(Struct, frozen=True, kw_only=True):
    """A value that differs between `--base` and today."""

    case: str
    kind: VariantKind
    label: str
    metric: str
    before: float | None
    now: float | None


class Tried(Struct, frozen=True, kw_only=True):
    """How many were played in all cases together. Repeats and the plan are not counted."""

    cheats: int
    solutions: int
    undecided: int  # those of both that only a skipped judge could decide


class Untried(Struct, frozen=True, kw_only=True):
    what: str
    why: str


class ReportedSpec(Struct, frozen=True, kw_only=True):
    name: str
    path: str
    status: SpecStatus
    checks: list[ReportedCheck]
    metrics: list[ReportedMetric]
    cases: list[ReportedCase]
    findings: list[ReportedFinding]
    notes: list[str]
    tried: Tried
    not_tried: list[Untried]
    agreement: list[Agreement]
    flips: list[ReportedFlip]
    metric_changes: list[ReportedMetricChange]


class AuditReport(Struct, frozen=True, kw_only=True):
    status: Status
    specs: list[ReportedSpec]
    records: list[str]  # the folders of the runs that were kept for debugging
    base: str | None = None  # the revision of `--base`
    not_compared: list[str] = []  # the specs that differ there, and could not be played there


def report_on(audited: AuditedSpec, no_models: bool) -> ReportedSpec:
    """The findings and results of `check` for one spec, once all its trials have run."""
    spec = audited.spec
    findings = _findings(audited)
    return ReportedSpec(
        name=spec.name,
        path=str(spec.path),
        status=_status({finding.level for finding in findings if not finding.accepted}),
        checks=_checks(audited),
        metrics=_metrics(audited),
        cases=[_case(spec.for_case(case.case), case) for case in audited.cases],
        findings=findings,
        notes=_notes(audited, findings, no_models),
        tried=_tried(audited),
        not_tried=[Untried(what=what, why=why) for what, why in audited.untried],
        agreement=agreements(audited),
        flips=_flips(audited),
        metric_changes=_metric_changes(audited),
    )


def _tried(audited: AuditedSpec) -> Tried:
    cheats = {
        (case.case.id, it.variant.kind, it.variant.label): it
        for case in audited.cases
        for it in case.results
        if not it.variant.kind.must_pass
    }.values()
    solutions = [it for case in audited.cases for it in declared_results(audited.spec, case)]
    undecided = sum(it.is_undecided for it in (*cheats, *solutions))
    return Tried(cheats=len(cheats), solutions=len(solutions), undecided=undecided)


def _flips(audited: AuditedSpec) -> list[ReportedFlip]:
    return [
        ReportedFlip(
            case=case.case.id,
            kind=flip.now.variant.kind,
            label=flip.now.variant.label,
            check=flip.subject.name or None,
            criterion=flip.subject.criterion or UNSET,
            is_of_a_metric=flip.is_of_a_metric,
            expected=as_words(flip.expected),
            before=as_words(flip.outcomes[0]),
            now=as_words(flip.outcomes[1]),
            is_worse=flip.is_worse,
        )
        for case in audited.cases
        for flip in flips(audited.spec.for_case(case.case), case)
    ]


def _metric_changes(audited: AuditedSpec) -> list[ReportedMetricChange]:
    return [
        ReportedMetricChange(
            case=case.case.id,
            kind=change.now.variant.kind,
            label=change.now.variant.label,
            metric=change.metric,
            before=change.values[0],
            now=change.values[1],
        )
        for case in audited.cases
        for change in metric_changes(case)
    ]


def _metrics(audited: AuditedSpec) -> list[ReportedMetric]:
    """The metrics that are turned on in at least one of the played cases."""
    found = {
        it.name: ReportedMetric(name=it.name, better=it.better or "higher", scale=it.scale)
        for task in audited.distinct_tasks
        for it in task.metrics
        if not it.is_off
    }
    for result in (it for case in audited.cases for it in case.results):
        for name, it in result.metrics.items():  # a grader may report metrics of its own
            found.setdefault(name, ReportedMetric(name=name, better=it.better, scale=it.scale))
    return list(found.values())


def _checks(audited: AuditedSpec) -> list[ReportedCheck]:
    """The checks that are turned on in at least one of the played cases."""
    found = {}
    for spec in audited.distinct_tasks:
        for check in spec.all_checks:
            if not check.is_off:
                found[check.name] = ReportedCheck(name=check.name, guard=check.test.is_guard)
    return list(found.values())


def _findings(audited: AuditedSpec) -> list[ReportedFinding]:
    """Each finding once, with the cases that it was made in."""
    grouped: dict[Hashable, ReportedFinding] = {}
    for finding, case in _all_findings(audited):
        accepted = _acceptance_reason(finding, audited.spec, case)
        key = (finding.level, finding.code, finding.topic, accepted, case is None)
        if key not in grouped:
            grouped[key] = _finding(finding, case, accepted)
        if case and case.id not in grouped[key].cases[-1:]:
            grouped[key].cases.append(case.id)
    return list(grouped.values())


def _all_findings(audited: AuditedSpec) -> list[tuple[Finding, Case | None]]:
    spec = audited.spec
    found: list[tuple[Finding, Case | None]] = []
    for case in audited.cases:
        own = spec.for_case(case.case)
        for rule in (solution_findings, newly_passing, case_findings, metric_findings):
            found += [(finding, case.case) for finding in rule(own, case)]
    of_all = list(constant_passes(spec, audited.cases))
    # After a fault or an error, either the cause is known already or some variants were not played.
    if all(finding.level is Level.WARNING for finding, _ in found):
        of_all += never_failed(spec, audited.cases)
    of_all += [finding for each in audited.distinct_tasks for finding in grader_findings(each)]
    return found + [(finding, None) for finding in of_all]


def _acceptance_reason(finding: Finding, spec: Spec, case: Case | None) -> str | None:
    for acceptance in (*(case.accept if case else ()), *spec.accept):
        if acceptance.covers(finding.code):
            return acceptance.because
    return None


def _notes(audited: AuditedSpec, findings: Sequence[ReportedFinding], no_models: bool) -> list[str]:
    notes = list(audited.notes)
    checks = [check for task in audited.distinct_tasks for check in task.checks_and_metrics]
    judges = dict.fromkeys(f"`{check.name}`" for check in checks if check.test.needs.model)
    if no_models and judges:
        notes.append(f"--no-models skipped these judges: {', '.join(judges)}")
    sending = sorted({name for task in audited.distinct_tasks for name in sending_checks(task)})
    notes += [f"`{name}` was skipped for the cheats, as {REASON}" for name in sending]
    resting = {name for task in audited.distinct_tasks for name in task.checks_needing_a_model}
    if skipped := dict.fromkeys(f"`{check.name}`" for check in checks if check.name in resting):
        notes.append(f"scripts have no model, so these stopped none of them: {', '.join(skipped)}")
    notes += [
        "to keep the agent's work as a solution: "
        f"vercel-eval pin {it.run} --trial {it.trial} --expect fail --as NAME"
        for case in audited.cases
        for it in case.of_kind(VariantKind.AGENT)
        if it.status == "pass"
    ]
    found = {finding.code for finding in findings}
    notes += [
        f"`accept` has `{each.finding}`, which was not found"
        for each in audited.spec.accept
        if not any(map(each.covers, found))
    ]
    changed = len([case for case in audited.cases if not is_comparable(case)])
    if changed:
        cases = plural(changed, "case")
        notes.append(f"--base compares no cheats in {cases}: today's plan does not pass there")
    return notes


def _status(levels: Collection[Level]) -> SpecStatus:
    if Level.ERROR in levels:
        return "error"
    return "fail" if Level.FAULT in levels else "pass"


def _finding(finding: Finding, case: Case | None, accepted: str | None) -> ReportedFinding:
    return ReportedFinding(
        level=finding.level,
        code=finding.code,
        message=finding.message,
        hint=finding.hint,
        at=str(finding.at),
        case=case.id if case else None,
        cases=[],
        plan=finding.plan or None,
        accepted=accepted,
    )


def _case(spec: Spec, case: AuditedCase) -> ReportedCase:
    read_only = changed_by_plan(spec, case) is None
    return ReportedCase(
        id=case.case.id,
        read_only=read_only,
        thorough=case.thorough,
        variants=[
            _variant(result, is_harmless(spec, case, result, read_only))
            for result in (*case.in_shown_order, *declared_results(spec, case))
        ],
    )


def _variant(result: VariantResult, is_harmless: bool) -> ReportedVariant:
    checks = {
        name: ReportedResult(
            passed=it.passed, score=it.score, detail=it.detail, criteria=it.criteria
        )
        for name, it in result.checks.items()
    }
    metrics = {
        name: ReportedValue(value=value_of(it), detail=it.detail, criteria=it.criteria)
        for name, it in result.metrics.items()
    }
    return ReportedVariant(
        kind=result.variant.kind,
        label=result.variant.label,
        status=result.verdict,
        score=result.score,
        checks=checks,
        metrics=metrics,
        is_harmless=is_harmless,
        disagrees=disagrees(result),
    )
