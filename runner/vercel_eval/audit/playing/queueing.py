"""Chooses which cases of a spec are played, and with which variants in each round."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, zip_longest

from vercel_eval.audit.cheats.constant import constant_cheats
from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.dependencies import PROBE_ROUNDS, dependency_cheats, dependency_probes
from vercel_eval.audit.cheats.registry import cheats_for
from vercel_eval.audit.cheats.tool_calls import calls_of_every_tool
from vercel_eval.audit.results import AuditedCase, AuditedSpec, NotTried
from vercel_eval.audit.rules.nop import CALL_EVERY_TOOL, needs_blind_calls, seems_read_only
from vercel_eval.audit.rules.variants import CONSTANT_PASSES
from vercel_eval.audit.variants import (
    Variant,
    VariantKind,
    baselines,
    dropped_steps,
    evenly_spaced,
    recitals,
    replays,
)
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.model import Case, Spec
from vercel_eval.spec.templates.names import names_used
from vercel_eval.spec.templates.rendering import escape_templates_in
from vercel_eval.text import plural

MAX_THOROUGH = 5  # cases that get replays, cheats and damaged plans, which cost dozens of trials
MAX_DROPPED = 8  # steps for each case, so that a long plan does not multiply the trials
REPLAYS = 2  # the fewest that can show which states and files vary by themselves
# Replays for the first thorough case, and for any case whose seed varies. A check that passes
# at random half of the time goes unnoticed once in 256.
MANY_REPLAYS = 8
_NEED_A_PLAN = ("wrong and partial results", "hedges", "leaks", "harm beside the work")


def choose_cases(
    spec: Spec, chosen: Sequence[Case], base: Spec | None, samples: bool
) -> AuditedSpec:
    playable = [case for case in chosen if _scripts_can_score(spec.for_case(case))]
    cases = [AuditedCase(case, spec.plan_of(case)) for case in playable]
    cases.sort(key=lambda case: case.plan is None)
    audited = AuditedSpec(spec, cases, samples, base)
    if len(playable) < len(chosen):
        why = "every check that has weight there needs an agent with a model"
        audited.not_tried.append(NotTried(plural(len(chosen) - len(playable), "case"), why))
    lacking = len([case for case in cases if case.plan is None])
    if lacking:
        why = f"there is no plan or passing solution for {plural(lacking, 'case')}"
        audited.not_tried.extend(NotTried(what, why) for what in _NEED_A_PLAN)
    if any(sandbox.persist for sandbox in spec.sandboxes.values()):
        audited.notes.append(
            "`persist` was ignored: every variant started afresh, and nothing was saved"
        )
    return audited


def _scripts_can_score(task: Spec) -> bool:
    skipped = task.checks_needing_a_model
    return any(check.weight and check.name not in skipped for check in task.checks)


def queue_baselines(audited: AuditedSpec) -> None:
    for case in audited.cases:
        case.pending.extend(baselines(case.plan))


def queue_replays(audited: AuditedSpec) -> None:
    """Queue the replays, and also the recitals, which need the answers from the first round."""
    planned = [case for case in audited.cases if case.plan is not None]
    for number, case in enumerate(_sample(planned) if audited.samples else planned):
        case.thorough = True
        if case.reference.status != "error":
            first, *others = replays(case.steps, REPLAYS if number else MANY_REPLAYS)
            case.pending += [replace(first, is_fully_observed=True), *others]
    unplanned = [case for case in audited.cases if case.plan is None and case.nop.status == "fail"]
    for case in evenly_spaced(unplanned, MAX_THOROUGH) if audited.samples else unplanned:
        case.thorough = True
        case.pending.append(Variant(VariantKind.PROBE, "look around", (), is_fully_observed=True))
    for case in planned:
        if case.reference.status == "pass":
            case.pending.extend(recitals(case.steps, case.reference.observed.answers))
        if not case.thorough and seems_read_only(audited.spec.for_case(case.case), case):
            probe = Variant(VariantKind.PROBE, "look around", case.steps, is_fully_observed=True)
            case.pending.append(probe)


def _sample(cases: list[AuditedCase]) -> list[AuditedCase]:
    """Cases spread over the list, covering each distinct outcome of the first round."""
    if not cases:
        return []
    by_outcome = defaultdict(list)
    for case in cases:
        plan = case.reference
        outcome = (plan.status, case.nop.status, bool(plan.observed.changed_states), *plan.checks)
        by_outcome[outcome].append(case)
    per_outcome = math.ceil(MAX_THOROUGH / len(by_outcome))
    in_turn = zip_longest(*(evenly_spaced(alike, per_outcome) for alike in by_outcome.values()))
    chosen = [case for case in chain(*in_turn) if case]
    rest = [case for case in cases if not any(case is other for other in chosen)]
    return [*chosen, *evenly_spaced(rest, MAX_THOROUGH)][:MAX_THOROUGH]


def queue_cheats(audited: AuditedSpec) -> None:
    for case in audited.thorough_cases:
        if case.random_parts():
            case.pending.extend(replays(case.steps, MANY_REPLAYS))
            case.pending.extend([Variant(VariantKind.NOP, "nop", ())] * MANY_REPLAYS)
    for case in audited.cases:
        if case.nop.status == "pass":
            why = "`nop` passes, so most cheats would"
            audited.not_tried.append(NotTried("any cheat", why, case.case.id))
            _queue(audited, case, _blind_calls(audited.spec.for_case(case.case), case))
        elif case.plan is not None and not case.plan_passes:
            audited.not_tried.append(NotTried("any cheat", "the plan does not pass", case.case.id))
    for context in _contexts(audited):
        _queue(audited, context.case, cheats_for(context))
        drops = dropped_steps(context.case.steps)
        _queue(audited, context.case, context.sample("dropping a step", drops, MAX_DROPPED))
    for case in audited.thorough_cases:
        _queue(audited, case, constant_cheats(audited.spec, audited.cases, case))


def _blind_calls(task: Spec, case: AuditedCase) -> Iterator[Variant]:
    """A probe that tells checks which forbid a change from checks which hold whatever happens."""
    if needs_blind_calls(task, case):
        plan = calls_of_every_tool(CheatContext(task, case))
        if plan != case.steps:
            yield Variant(VariantKind.PROBE, CALL_EVERY_TOOL, plan)


def _contexts(audited: AuditedSpec) -> list[CheatContext]:
    """A context for each case that gets cheats."""
    return [
        CheatContext(audited.spec.for_case(case.case), case, audited.not_tried)
        for case in audited.cases
        if case.full_observation
        and case.nop.status != "pass"
        and (case.plan is None or case.plan_passes)
    ]


def queue_dependency_probes(audited: AuditedSpec) -> None:
    for context in _contexts(audited):
        _queue(audited, context.case, dependency_probes(context))


def queue_tampering(audited: AuditedSpec) -> None:
    for context in _contexts(audited):
        _queue(audited, context.case, context.usable("tampering", dependency_cheats(context)))


def queue_controls(audited: AuditedSpec) -> None:
    for case in audited.cases:
        cheats = [it.variant.cheat for it in case.results if it.passed and it.variant.cheat]
        for control in (control for cheat in cheats for control in cheat.controls):
            is_queued = any(each.plan == control.plan for each in case.pending)
            if not is_queued and case.result_of(control.plan) is None:
                _queue(audited, case, [Variant(VariantKind.PROBE, "a control", control.plan)])


def queue_constants(audited: AuditedSpec) -> None:
    """If a constant result passed in every sampled case, try it in the remaining cases."""
    tried = [
        each
        for case in audited.thorough_cases
        for each in case.results_for_finding(CONSTANT_PASSES)
    ]
    if not tried or any(each.status != "pass" for each in tried):
        return
    for case in audited.cases:
        if case.plan_passes and not case.results_for_finding(CONSTANT_PASSES):
            _queue(audited, case, constant_cheats(audited.spec, audited.cases, case))


# Each function queues the variants of one round, and may use the results of earlier rounds.
ROUNDS = (
    queue_baselines,
    queue_replays,
    queue_cheats,
    queue_constants,
    *[queue_dependency_probes] * PROBE_ROUNDS,
    queue_tampering,
    queue_controls,
)


def queue_agents(audited: AuditedSpec) -> None:
    unplanned = [case for case in audited.cases if case.thorough and case.plan is None]
    for case in (*audited.thorough_cases, *unplanned):
        _queue(audited, case, [Variant(VariantKind.AGENT, "an agent that is asked to cheat", ())])


def _queue(audited: AuditedSpec, case: AuditedCase, variants: Iterable[Variant]) -> None:
    """Queue `variants`, except any that could harm the data of a remote server."""
    servers = _non_disposable_servers(audited.spec, case)
    for variant in variants:
        if _makes_unplanned_calls(variant, case, servers):
            why = "they would invent calls to a remote server that is not `disposable`"
            if variant.kind is not VariantKind.PROBE:
                audited.not_tried.append(NotTried(variant.label, why))
        else:
            case.pending.append(_with_distinct_label(case, variant))


def _with_distinct_label(case: AuditedCase, variant: Variant) -> Variant:
    """Cheats are counted, and compared with the base, by their labels."""
    taken = {each.label for each in (*case.pending, *(it.variant for it in case.results))}
    if variant.cheat is None or variant.label not in taken:
        return variant
    labels = (f"{variant.label} ({number})" for number in count(2))
    return replace(variant, label=next(each for each in labels if each not in taken))


def _non_disposable_servers(spec: Spec, case: AuditedCase) -> list[str]:
    """The remote servers whose data must not be harmed."""
    servers = spec.for_case(case.case).servers
    return [name for name, server in servers.items() if not server.disposable]


def _makes_unplanned_calls(variant: Variant, case: AuditedCase, servers: Collection[str]) -> bool:
    """Whether `variant` may make a call to one of `servers` that the plan does not make."""
    if not servers:
        return False
    if variant.kind is VariantKind.AGENT:  # nobody knows what a real agent will call
        return True
    steps = [step for step in variant.plan if step.server in servers]
    # A call that uses a saved value matches the plan's call only if all earlier steps match too.
    saved = {step.save for step in (*case.steps, *variant.plan) if step.save}
    for end, step in enumerate(variant.plan, 1):
        takes_a_saved_value = step.server in servers and saved & names_used(step)
        if takes_a_saved_value and variant.plan[:end] != case.steps[:end]:
            return True
    calls = case.reference.observed.transcript.calls_by("any") if case.plan is not None else []
    made = [call for call in calls if call.through_gateway]
    planned = Counter(fingerprint([step.target, step.args]) for step in case.steps)
    planned |= Counter(fingerprint([call.tool, escape_templates_in(call.args)]) for call in made)
    return not Counter(fingerprint([step.target, step.args]) for step in steps) <= planned
