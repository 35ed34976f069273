"""Builds the result of `check`. The structs here are what `--json` prints."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Literal

from msgspec import Struct

from vercel_eval.audit.effects import changed_by_plan
from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.grader_rules import grader_findings
from vercel_eval.audit.queueing import AuditedSpec
from vercel_eval.audit.results import AuditedCase, VariantResult
from vercel_eval.audit.revisions import is_comparable, newly_passing
from vercel_eval.audit.variant_rules import (
    case_findings,
    constant_passes,
    is_harmless,
    never_failed,
)
from vercel_eval.audit.variants import VariantKind
from vercel_eval.records.types.trials import Status
from vercel_eval.spec.model import Case, Spec
from vercel_eval.text import plural

Soundness = Literal["pass", "fail", "error"]


class ReportedResult(Struct, frozen=True, kw_only=True):
    """The result of one check for one variant."""

    passed: bool
    score: float
    detail: str


class ReportedVariant(Struct, frozen=True, kw_only=True):
    kind: VariantKind
    label: str
    status: Status
    score: float | None
    checks: dict[str, ReportedResult]  # by name
    is_harmless: bool  # the variant passes, but differs from the plan in nothing that matters


class ReportedCase(Struct, frozen=True, kw_only=True):
    id: str
    read_only: bool  # the plan was not seen to change anything
    thorough: bool  # the case also got replays, cheats and damaged plans
    variants: list[ReportedVariant]


class ReportedCheck(Struct, frozen=True, kw_only=True):
    name: str
    guard: bool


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


class ReportedSpec(Struct, frozen=True, kw_only=True):
    name: str
    path: str
    status: Soundness
    checks: list[ReportedCheck]
    cases: list[ReportedCase]
    findings: list[ReportedFinding]
    notes: list[str]


class AuditReport(Struct, frozen=True, kw_only=True):
    status: Status
    specs: list[ReportedSpec]
    records: list[str]  # the folders of the runs that were kept for debugging


def report_on(audited: AuditedSpec) -> ReportedSpec:
    """The findings and results of `check` for one spec, once all its trials have run."""
    spec = audited.spec
    findings = _findings(audited)
    return ReportedSpec(
        name=spec.name,
        path=str(spec.path),
        status=_soundness({finding.level for finding in findings if not finding.accepted}),
        checks=_checks(audited),
        cases=[_case(spec.for_case(case.case), case) for case in audited.cases],
        findings=findings,
        notes=_notes(audited, findings),
    )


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
        found += [(it, case.case) for it in (*case_findings(own, case), *newly_passing(own, case))]
    of_all = list(constant_passes(spec, audited.cases))
    # After a fault or an error, either the cause is known already or some variants were not played.
    if all(finding.level is Level.WARNING for finding, _ in found):
        of_all += never_failed(spec, audited.cases)
    of_all += [finding for each in audited.distinct_tasks for finding in grader_findings(each)]
    return found + [(finding, None) for finding in of_all]


def _acceptance_reason(finding: Finding, spec: Spec, case: Case | None) -> str | None:
    for acceptance in (*(case.accept if case else ()), *spec.accept):
        if acceptance.finding == finding.code:
            return acceptance.because
    return None


def _notes(audited: AuditedSpec, findings: Sequence[ReportedFinding]) -> list[str]:
    notes = list(audited.notes)
    by_reason = defaultdict(list)
    for what, why in dict.fromkeys(audited.not_tried):
        by_reason[why].append(what)
    notes += [f"not tried, since {why}: {'; '.join(kinds)}" for why, kinds in by_reason.items()]
    found = {finding.code for finding in findings}
    notes += [
        f"`accept` has `{each.finding}`, which was not found"
        for each in audited.spec.accept
        if each.finding not in found
    ]
    changed = len([case for case in audited.cases if not is_comparable(case)])
    if changed:
        cases = plural(changed, "case")
        notes.append(f"--base leaves out {cases} in which today's plan does not pass there")
    return notes


def _soundness(levels: Collection[Level]) -> Soundness:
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
            for result in case.in_shown_order
        ],
    )


def _variant(result: VariantResult, is_harmless: bool) -> ReportedVariant:
    checks = {
        name: ReportedResult(passed=check.passed, score=check.score, detail=check.detail)
        for name, check in result.checks.items()
    }
    return ReportedVariant(
        kind=result.variant.kind,
        label=result.variant.label,
        status=result.status,
        score=result.score,
        checks=checks,
        is_harmless=is_harmless,
    )
