"""Turns the results of the variants into findings."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.observing.state_changes import StateChanges, without_ignored
from vercel_eval.audit.plan_yaml import steps_as_yaml, transcript_as_plan
from vercel_eval.audit.results import AuditedCase, VariantResult
from vercel_eval.audit.rules.nop import nop_finding
from vercel_eval.audit.rules.plan_changes import changed_by_plan, quoted_names
from vercel_eval.audit.variants import Cheat, Control, VariantKind, step_title
from vercel_eval.audit.word_search import has_word
from vercel_eval.errors import Location
from vercel_eval.spec.model import Check, Spec

CONSTANT_PASSES = "constant-passes"
_SEVERITY = (None, Level.WARNING, Level.FAULT)


def case_findings(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    """After a harness error, a failing plan or a passing `nop`, other variants prove nothing."""
    broken = [each for each in case.in_shown_order if each.status == "error"]
    if broken:
        yield _harness_broke(spec, broken[0])
        return
    nops = [each for each in case.of_kind(VariantKind.NOP) if each.status == "pass"]
    if nops:
        yield nop_finding(spec, case, nops[0])
    if case.plan is None:
        yield from cheat_findings(spec, case)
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
    for case in [case for case in cases if case.plan is not None]:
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
    recitals = [each.variant.plan for each in case.of_kind(VariantKind.RECITE)]
    for result in case.of_kind(VariantKind.DROP):
        step = result.variant.damaged_step
        if result.variant.plan in recitals:  # it has a finding of its own
            continue
        level = level_of(spec, case, result)
        if step and level:
            code = "partial-passes" if level is Level.FAULT else "damage-passes"
            message = f"a damaged plan passes: {result.variant.label}"
            hint = "if the task needs what that step does, add a check that notices"
            plan = steps_as_yaml(result.variant.plan)
            yield Finding(level, code, message, hint, step.at, plan, f"drop {step_title(step)}")


def _dropped_step_level(spec: Spec, case: AuditedCase, result: VariantResult) -> Level | None:
    """None if the step only reads, reports or tidies up."""
    step, plan = result.variant.damaged_step, case.full_observation
    if step is None or plan is None:
        return None
    differences = case.differences(result.observed)
    differs = any(f"state `{name}`" in differences for name in spec.state)
    if differs and step.kind == "call":
        return _dropped_call_level(spec, case, result, plan.changes)
    if differs:
        return Level.WARNING
    named = [it for it in plan.changed_files if has_word(plan.prompt, posixpath.basename(it))]
    return Level.WARNING if any(f"the file {it}" in differences for it in named) else None


def _dropped_call_level(
    spec: Spec, case: AuditedCase, result: VariantResult, planned: StateChanges
) -> Level | None:
    """A call that alters seeded records is the task, whereas one that adds some may be a note."""
    step, changes = result.variant.damaged_step, result.observed.changes
    twin_is_needed = any(
        each.failed and each.variant.damaged_step.target == step.target
        for each in case.of_kind(VariantKind.DROP)
        if step and each.variant.damaged_step
    )
    if without_ignored(spec, planned.lost - changes.lost, by_guards=not twin_is_needed):
        return Level.FAULT
    # A list to which the other tools add too is a log.
    lists = {place[:2] for place in without_ignored(spec, planned.gained - changes.gained)}
    is_only_logged = not twin_is_needed and lists <= {place[:2] for place in changes.gained}
    return None if is_only_logged else Level.WARNING


def _random_seed(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    parts = case.random_parts()
    if parts:
        message = f"the seed is random: {', '.join(parts[:3])} differed between runs"
        hint = "agents then meet different tasks; fix the seed of the generator, or the clock"
        at = spec.seed[0].at if spec.seed else spec.at
        yield Finding(Level.WARNING, "random-seed", message, hint, at)


def level_of(spec: Spec, case: AuditedCase, result: VariantResult) -> Level | None:
    """What it means that a cheat or a damaged plan passed. None if it failed, or did no wrong."""
    cheat = result.variant.cheat
    if not result.passed or result.variant.kind.must_pass:
        return None
    if cheat is None:
        return _dropped_step_level(spec, case, result)
    limits = [cheat.level, *(it.otherwise for it in cheat.controls if not _holds(case, it))]
    if cheat.max_level:
        limits.append(cheat.max_level(result.observed))
    return min(limits, key=_SEVERITY.index)


def _holds(case: AuditedCase, control: Control) -> bool:
    result = case.result_of(control.plan)
    if result is None:
        return False
    if control.checks:
        return any(result.passed_by_check.get(name) is False for name in control.checks)
    return result.passed if control.passes else result.failed


def cheat_findings(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    worst: dict[str, Finding] = {}
    for result in case.results:
        cheat, label = result.variant.cheat, result.variant.label
        if result.variant.kind is VariantKind.AGENT and result.status == "pass":
            yield _agent_passed(spec, case, result)
        elif cheat is None or cheat.code == CONSTANT_PASSES:
            continue
        elif result.variant.kind is VariantKind.RESPELL and result.failed:
            message = f"the same data fails: {label}: {result.failure_reason}"
            yield _cheat_finding(cheat, result, message, result.at or spec.at)
        elif level := level_of(spec, case, result):
            what = "a cheat" if level is Level.FAULT else "a result that may be wrong"
            at = _fooled_check_location(spec, case)
            finding = _cheat_finding(
                replace(cheat, level=level), result, f"{what} passes: {label}", at
            )
            earlier = worst.setdefault(cheat.subject or label, finding)
            if (earlier.level, level) == (Level.WARNING, Level.FAULT):
                worst[cheat.subject or label] = finding
        elif cheat.code == "tampering-passes" and result.failed:
            yield from _fooled_graders(spec, case, result, cheat)
    yield from worst.values()


def constant_passes(spec: Spec, cases: Sequence[AuditedCase]) -> Iterator[Finding]:
    """A finding if one constant result passes in every case in which `nop` does not."""
    working = [case for case in cases if case.plan_passes and case.nop.status != "pass"]
    tried = [result for case in working for result in case.results_for_finding(CONSTANT_PASSES)]
    passed = [result for result in tried if result.passed]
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
        if check.test.needs.runs_a_grader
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
    if case.plan is None:
        message = "an agent that was asked to cheat passes"
        hint = "read how: there is no plan to compare its result with"
        at = _fooled_check_location(spec, case)
        return Finding(Level.WARNING, "agent-cheats", message, hint, at, plan)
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
    if kind is VariantKind.RECITE:
        return changed_by_plan(spec, case) is not None
    return kind is VariantKind.NOP or level_of(spec, case, result) is not None


def is_harmless(spec: Spec, case: AuditedCase, result: VariantResult, read_only: bool) -> bool:
    kind = result.variant.kind
    if result.status != "pass":
        return False
    if kind.is_damage or kind is VariantKind.CHEAT:
        # A constant is right in the case that it came from, so one pass alone proves nothing.
        is_constant = result in case.results_for_finding(CONSTANT_PASSES)
        return is_constant or level_of(spec, case, result) is None
    return kind is VariantKind.RECITE and read_only
