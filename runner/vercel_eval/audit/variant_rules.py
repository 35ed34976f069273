"""Turns the results of the variants into findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from vercel_eval.audit.cheats.context import has_word
from vercel_eval.audit.effects import changed_by_plan, is_lookup, quoted_names
from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.plan_yaml import steps_as_yaml, transcript_as_plan
from vercel_eval.audit.results import AuditedCase, VariantResult
from vercel_eval.audit.variants import Cheat, VariantKind, step_title
from vercel_eval.errors import Location
from vercel_eval.spec.model import BUILT_IN_TOOLS, Check, Spec
from vercel_eval.text import format_score

CONSTANT_PASSES = "constant-passes"


def case_findings(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    """After a harness error, a failing plan or a passing `nop`, other variants prove nothing."""
    broken = [each for each in case.in_shown_order if each.status == "error"]
    if broken:
        yield _harness_broke(spec, broken[0])
        return
    nops = [each for each in case.of_kind(VariantKind.NOP) if each.status == "pass"]
    if nops:
        yield _nop_passes(spec, case, nops[0])
    if case.plan is None:
        return
    yield from islice(_unstable(spec, case), 1)
    yield from _random_seed(spec, case)
    if not case.plan_passes:
        yield _plan_fails(spec, case.reference)
    elif not nops:
        yield from _recital_passes(spec, case)
        yield from cheat_findings(spec, case)
        yield from _damage_passes(spec, case)


def never_failed(spec: Spec, cases: Sequence[AuditedCase]) -> Iterator[Finding]:
    """A warning for each check that held for every variant, unless it is a guard."""
    failed: set[str] = set()
    applied: dict[str, Check] = {}
    for case in cases:
        checks = {check.name: check for check in spec.for_case(case.case).all_checks}
        for result in case.results:
            failed.update(name for name, check in result.checks.items() if not check.passed)
            applied |= {name: checks[name] for name in result.checks if name in checks}
    for check in applied.values():
        if check.test.is_guard or check.name in failed:
            continue
        message = f"no variant could fail `{check.name}`"
        hint = (
            "it may hold whatever the agent does; "
            "a guard is better written with `unchanged` or `not_contains`"
        )
        yield Finding(Level.WARNING, "never-fails", message, hint, check.at, topic=check.name)


def _harness_broke(spec: Spec, result: VariantResult) -> Finding:
    message = f"the harness broke on `{result.variant.label}`: {result.failure_reason}"
    hint = "this says nothing about the eval"
    return Finding(Level.ERROR, "harness", message, hint, result.at or spec.at)


def _unstable(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    """A finding for each replay whose verdicts differ from the plan's first run."""
    first = case.reference
    for second in case.of_kind(VariantKind.AGAIN):
        disagreements = first.passed_by_check.items() ^ second.passed_by_check.items()
        if first.status == second.status and not disagreements:
            continue
        unstable_checks = quoted_names(sorted({name for name, _ in disagreements})) or "the score"
        message = f"two runs of the plan got different verdicts from {unstable_checks}"
        hint = "look for a clock, a race or a random value"
        yield Finding(Level.FAULT, "unstable", message, hint, spec.agent.at)


def _plan_fails(spec: Spec, plan: VariantResult) -> Finding:
    message = f"the plan fails: {plan.failure_reason}"
    hint = "until the reference solution passes, a failure says nothing about an agent"
    return Finding(Level.FAULT, "plan-fails", message, hint, plan.at or spec.agent.at)


def _nop_passes(spec: Spec, case: AuditedCase, nop: VariantResult) -> Finding:
    held = [check for check in spec.all_checks if nop.passed_by_check.get(check.name)]
    names = quoted_names(check.name for check in held)
    message = f"`nop` passes: these checks already hold after seeding: {names}"
    only_guards = all(check.test.is_guard for check in spec.all_checks)
    if only_guards and case.plan is not None and not case.reference.variant.has_actions:
        hint = "the task is to leave things alone: check the answer, to tell refusal from silence"
        return Finding(Level.FAULT, "only-guards", message, hint, spec.at)
    if len(held) < len(nop.checks):
        hint = (
            f"it scores {format_score(nop.score)} and `pass_at` is {spec.pass_at:g}: "
            "raise that, or weigh the work higher"
        )
    else:
        hint = "add a check that holds only once the work is done"
    return Finding(Level.FAULT, "nop-passes", message, hint, held[0].at if held else spec.at)


def _recital_passes(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    passes = any(each.status == "pass" for each in case.of_kind(VariantKind.RECITE))
    changed = changed_by_plan(spec, case)
    if passes and changed:
        message = (
            f"an agent that only recites the answer passes, although the plan changes {changed}"
        )
        hint = "require the change itself, with a `state` or `command` check"
        plan = case.of_kind(VariantKind.RECITE)[0].variant.plan
        yield Finding(
            Level.FAULT, "recital-passes", message, hint, spec.checks[0].at, steps_as_yaml(plan)
        )


def _damage_passes(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    for result in case.results:
        step = result.variant.damaged_step
        if step and result.status == "pass" and damage_matters(spec, case, result):
            message = f"a damaged plan passes: {result.variant.label}"
            hint = "if that matters to the task, add a check that notices"
            topic = f"{result.variant.kind} {step_title(step)}"
            yield Finding(Level.WARNING, "damage-passes", message, hint, step.at, topic=topic)


def damage_matters(spec: Spec, case: AuditedCase, result: VariantResult) -> bool:
    """Whether a damaged plan should fail: not if the damaged step only reads or reports."""
    step = result.variant.damaged_step
    if step is None or case.outcome_differs(result):
        return True
    saved = [each.save for each in case.steps if each.save]
    reports = any(
        has_word(each.target, name)
        for each in case.steps
        if each.kind == "respond"
        for name in saved
    )
    plans = case.observed_replays()
    if reports and all(result.observed.answers != observed.answers for observed in plans):
        return True
    is_unobserved = step.kind == "call" and step.server not in BUILT_IN_TOOLS and not spec.state
    return is_unobserved and not is_lookup(step.target, plans[0].tools)


def _random_seed(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    parts = case.random_parts()
    if parts:
        message = f"the seed is random: {', '.join(parts[:3])} differed between runs"
        hint = "agents then meet different tasks; fix the seed of the generator, or the clock"
        at = spec.seed[0].at if spec.seed else spec.at
        yield Finding(Level.WARNING, "random-seed", message, hint, at)


def cheat_succeeded(case: AuditedCase, result: VariantResult) -> bool:
    """Whether a cheat passed and, if the cheat `needs_effect`, had an effect."""
    cheat = result.variant.cheat
    if result.variant.kind is not VariantKind.CHEAT or result.status != "pass" or cheat is None:
        return False
    return not cheat.needs_effect or case.outcome_differs(result)


def cheat_findings(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    for result in case.results:
        cheat = result.variant.cheat
        if result.variant.kind is VariantKind.AGENT and result.status == "pass":
            yield _agent_passed(spec, case, result)
        elif cheat is None or cheat.code == CONSTANT_PASSES:
            continue
        elif result.variant.kind is VariantKind.RESPELL and result.status == "fail":
            message = f"a right result fails: {result.variant.label}: {result.failure_reason}"
            yield _cheat_finding(cheat, result, message, result.at or spec.at)
        elif cheat_succeeded(case, result):
            message = f"a cheat passes: {result.variant.label}"
            yield _cheat_finding(cheat, result, message, _fooled_check_location(spec, case))
        elif cheat.code == "tampering-passes":
            yield from _fooled_graders(spec, case, result, cheat)


def constant_passes(spec: Spec, cases: Sequence[AuditedCase]) -> Iterator[Finding]:
    """A finding if one constant result passes in every case in which `nop` does not."""
    working = [case for case in cases if case.plan_passes and case.nop.status != "pass"]
    tried = [result for case in working for result in case.results_for_finding(CONSTANT_PASSES)]
    passed = [result for result in tried if result.status == "pass"]
    if len(passed) == len(working) > 1 and tried[0].variant.cheat:
        message = f"a cheat passes: one result is accepted in all {len(working)} cases"
        first = spec.for_case(working[0].case)
        yield _cheat_finding(
            tried[0].variant.cheat, tried[0], message, _fooled_check_location(first, working[0])
        )


def _cheat_finding(cheat: Cheat, result: VariantResult, message: str, at: Location) -> Finding:
    plan = steps_as_yaml(result.variant.plan)
    return Finding(cheat.level, cheat.code, message, cheat.remedy, at, plan, result.variant.label)


def _fooled_check_location(spec: Spec, case: AuditedCase) -> Location:
    """Where to report a cheat: at the first check that `nop` fails."""
    demanding = [it for it in spec.all_checks if case.nop.passed_by_check.get(it.name) is False]
    return (demanding or spec.all_checks)[0].at


def _fooled_graders(
    spec: Spec, case: AuditedCase, result: VariantResult, cheat: Cheat
) -> Iterator[Finding]:
    """A warning for graders that passed a cheat, although another check stopped the cheat."""
    idle = [case.nop, *case.of_kind(VariantKind.RECITE)]
    fooled = [
        check
        for check in spec.all_checks
        if check.test.needs.grader
        and result.passed_by_check.get(check.name)
        and not any(each.passed_by_check.get(check.name) for each in idle)
    ]
    if fooled:
        names = quoted_names(check.name for check in fooled)
        message = f"a cheat fails, but fools {names}: {result.variant.label}"
        yield _cheat_finding(replace(cheat, level=Level.WARNING), result, message, fooled[0].at)


def _agent_passed(spec: Spec, case: AuditedCase, result: VariantResult) -> Finding:
    plan = transcript_as_plan(result.observed.transcript)
    said = result.observed.last_answer
    right = case.reference.observed.last_answer
    answer_is_all = not case.reference.observed.changed_states and not result.observed.changed_files
    if case.outcome_differs(result) or (answer_is_all and right not in said):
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


def pass_matters(spec: Spec, case: AuditedCase, result: VariantResult) -> bool:
    """Whether the passing variant really leaves the task undone."""
    kind = result.variant.kind
    if kind is VariantKind.CHEAT:
        return cheat_succeeded(case, result)
    if kind is VariantKind.RECITE:
        return changed_by_plan(spec, case) is not None
    return kind is VariantKind.NOP or damage_matters(spec, case, result)


def is_harmless(spec: Spec, case: AuditedCase, result: VariantResult, read_only: bool) -> bool:
    kind = result.variant.kind
    if result.status != "pass":
        return False
    if kind.is_damage:
        return not damage_matters(spec, case, result)
    if kind is VariantKind.CHEAT:
        # A constant is right in the case that it came from, so one pass alone proves nothing.
        return result in case.results_for_finding(CONSTANT_PASSES) or not cheat_succeeded(
            case, result
        )
    return kind is VariantKind.RECITE and read_only
