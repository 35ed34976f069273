"""What the results of the variants say about an eval."""

from collections.abc import Iterator, Sequence
from itertools import islice

from vercel_eval.audit.cheat_rules import cheat_findings
from vercel_eval.audit.cheats.scene import has_word
from vercel_eval.audit.damage import step_title
from vercel_eval.audit.effects import changed_by_plan, is_lookup, quoted_names
from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.plans import steps_as_yaml
from vercel_eval.audit.played import AuditedCase, VariantResult
from vercel_eval.audit.variants import VariantKind
from vercel_eval.spec.model import BUILT_IN_TOOLS, Check, Spec
from vercel_eval.text import format_score


def case_findings(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    """A broken harness, a failing plan or a passing `nop` leaves the other variants no meaning."""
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
    if not case.works:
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
        for played in case.played:
            failed.update(name for name, result in played.checks.items() if not result.passed)
            applied |= {name: checks[name] for name in played.checks if name in checks}
    for check in applied.values():
        if check.test.is_guard or check.name in failed:
            continue
        message = f"no variant could fail `{check.name}`"
        hint = (
            "it may hold whatever the agent does; "
            "a guard is better written with `unchanged` or `not_contains`"
        )
        yield Finding(Level.WARNING, "never-fails", message, hint, check.at, topic=check.name)


def _harness_broke(spec: Spec, played: VariantResult) -> Finding:
    message = f"the harness broke on `{played.variant.label}`: {played.why}"
    hint = "this says nothing about the eval"
    return Finding(Level.ERROR, "harness", message, hint, played.at or spec.at)


def _unstable(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    first = case.reference
    for second in case.of_kind(VariantKind.AGAIN):
        disagreements = first.passed_by_check.items() ^ second.passed_by_check.items()
        if first.status == second.status and not disagreements:
            continue
        culprits = quoted_names(sorted({name for name, _ in disagreements})) or "the score"
        message = f"two runs of the plan got different verdicts from {culprits}"
        hint = "look for a clock, a race or a random value"
        yield Finding(Level.FAULT, "unstable", message, hint, spec.agent.at)


def _plan_fails(spec: Spec, plan: VariantResult) -> Finding:
    message = f"the plan fails: {plan.why}"
    hint = "until the reference solution passes, a failure says nothing about an agent"
    return Finding(Level.FAULT, "plan-fails", message, hint, plan.at or spec.agent.at)


def _nop_passes(spec: Spec, case: AuditedCase, nop: VariantResult) -> Finding:
    held = [check for check in spec.all_checks if nop.passed_by_check.get(check.name)]
    names = quoted_names(check.name for check in held)
    message = f"`nop` passes: these checks already hold after seeding: {names}"
    only_guards = all(check.test.is_guard for check in spec.all_checks)
    if only_guards and case.plan is not None and not case.reference.variant.acts:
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
    for played in case.played:
        step = played.variant.damaged_step
        if step and played.status == "pass" and damage_matters(spec, case, played):
            message = f"a damaged plan passes: {played.variant.label}"
            hint = "if that matters to the task, add a check that notices"
            topic = f"{played.variant.kind} {step_title(step)}"
            yield Finding(Level.WARNING, "damage-passes", message, hint, step.at, topic=topic)


def damage_matters(spec: Spec, case: AuditedCase, played: VariantResult) -> bool:
    """It does not if the step only looks around, or only says that the work is done."""
    step = played.variant.damaged_step
    if step is None or case.ends_otherwise(played):
        return True
    saved = [each.save for each in case.steps if each.save]
    reports = any(
        has_word(each.target, name)
        for each in case.steps
        if each.kind == "respond"
        for name in saved
    )
    plans = case.plans_watched()
    if reports and all(played.seen.answers != seen.answers for seen in plans):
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
