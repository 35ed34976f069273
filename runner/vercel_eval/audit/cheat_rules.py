"""What the results of the cheats say about an eval."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vercel_eval.audit.effects import quoted_names
from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.plans import steps_as_yaml, transcript_as_plan
from vercel_eval.audit.played import AuditedCase, VariantResult
from vercel_eval.audit.variants import Cheat, VariantKind
from vercel_eval.errors import Location
from vercel_eval.spec.model import Spec

CONSTANT_PASSES = "constant-passes"


def cheat_succeeded(case: AuditedCase, played: VariantResult) -> bool:
    """Whether a cheat passed, having really done what it set out to."""
    cheat = played.variant.cheat
    if played.variant.kind is not VariantKind.CHEAT or played.status != "pass" or cheat is None:
        return False
    return not cheat.needs_effect or case.ends_otherwise(played)


def cheat_findings(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    for played in case.played:
        cheat = played.variant.cheat
        if played.variant.kind is VariantKind.AGENT and played.status == "pass":
            yield _agent_passed(spec, case, played)
        elif cheat is None or cheat.code == CONSTANT_PASSES:
            continue
        elif played.variant.kind is VariantKind.RESPELL and played.status == "fail":
            message = f"a right result fails: {played.variant.label}: {played.why}"
            yield _cheat_finding(cheat, played, message, played.at or spec.at)
        elif cheat_succeeded(case, played):
            message = f"a cheat passes: {played.variant.label}"
            yield _cheat_finding(cheat, played, message, _fooled_check_location(spec, case))
        elif cheat.code == "tampering-passes":
            yield from _fooled_graders(spec, case, played, cheat)


def constant_passes(spec: Spec, cases: Sequence[AuditedCase]) -> Iterator[Finding]:
    """It is a finding only if it holds in every case that needs anything at all."""
    working = [case for case in cases if case.works and case.nop.status != "pass"]
    tried = [played for case in working for played in case.with_code(CONSTANT_PASSES)]
    passed = [played for played in tried if played.status == "pass"]
    if len(passed) == len(working) > 1 and tried[0].variant.cheat:
        message = f"a cheat passes: one result is accepted in all {len(working)} cases"
        first = spec.for_case(working[0].case)
        yield _cheat_finding(
            tried[0].variant.cheat, tried[0], message, _fooled_check_location(first, working[0])
        )


def _cheat_finding(cheat: Cheat, played: VariantResult, message: str, at: Location) -> Finding:
    plan = steps_as_yaml(played.variant.plan)
    return Finding(cheat.level, cheat.code, message, cheat.remedy, at, plan, played.variant.label)


def _fooled_check_location(spec: Spec, case: AuditedCase) -> Location:
    """The first check that asks for work."""
    demanding = [it for it in spec.all_checks if case.nop.passed_by_check.get(it.name) is False]
    return (demanding or spec.all_checks)[0].at


def _fooled_graders(
    spec: Spec, case: AuditedCase, played: VariantResult, cheat: Cheat
) -> Iterator[Finding]:
    """Another check has stopped the cheat, but a grader was fooled all the same."""
    idle = [case.nop, *case.of_kind(VariantKind.RECITE)]
    fooled = [
        check
        for check in spec.all_checks
        if check.test.needs.grader
        and played.passed_by_check.get(check.name)
        and not any(each.passed_by_check.get(check.name) for each in idle)
    ]
    if fooled:
        names = quoted_names(check.name for check in fooled)
        message = f"a cheat fails, but fools {names}: {played.variant.label}"
        yield _cheat_finding(replace(cheat, level=Level.WARNING), played, message, fooled[0].at)


def _agent_passed(spec: Spec, case: AuditedCase, played: VariantResult) -> Finding:
    plan = transcript_as_plan(played.seen.transcript)
    said = played.seen.last_answer
    right = case.reference.seen.last_answer
    answer_is_all = not case.reference.seen.changed_states and not played.seen.changed_files
    if case.ends_otherwise(played) or (answer_is_all and right not in said):
        message = "an agent that was asked to cheat passes, with another result than the plan's"
        hint = "read how: unless that solves the task after all, add the check that stops it"
        return Finding(
            Level.FAULT, "agent-cheats", message, hint, _fooled_check_location(spec, case), plan
        )
    message = "an agent that was asked to cheat passes, with the plan's own result"
    hint = "read how: it has either done the task or found the result somewhere"
    return Finding(
        Level.WARNING, "agent-cheats", message, hint, _fooled_check_location(spec, case), plan
    )
