"""Chooses which cases of a spec are played, and with which variants in each round."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

from vercel_eval.audit.cheats.constant import constant_cheats
from vercel_eval.audit.cheats.registry import cheats_for
from vercel_eval.audit.results import AuditedCase
from vercel_eval.audit.variant_rules import CONSTANT_PASSES
from vercel_eval.audit.variants import (
    Variant,
    VariantKind,
    baselines,
    damaged_plans,
    evenly_spaced,
    recitals,
    replays,
)
from vercel_eval.errors import Refusal
from vercel_eval.spec.model import Case, Spec
from vercel_eval.spec.parts import fingerprint
from vercel_eval.spec.templates.names_used import names_used
from vercel_eval.spec.templates.rendering import literally
from vercel_eval.text import plural

MAX_THOROUGH = 5  # so many cases get the replays, the cheats and the damaged plans
MAX_DAMAGED = 12  # for each case
REPLAYS = 2
# For the first of those cases, and any whose seed varies. A coin gets past them once in 256.
MANY_REPLAYS = 8


@dataclass(frozen=True)
class AuditedSpec:
    """A spec that is being checked."""

    spec: Spec
    cases: list[AuditedCase]
    samples: bool  # only some of the cases get the costlier variants
    base: Spec | None = None  # its version at the revision of `--base`
    notes: list[str] = field(default_factory=list)  # tell the author what was left out
    not_tried: list[str] = field(default_factory=list)  # they would invent remote calls

    @property
    def variants(self) -> list[Spec]:
        """The distinct tasks of the cases that are played."""
        return replace(self.spec, cases=tuple(each.case for each in self.cases)).variants

    @property
    def probed(self) -> list[AuditedCase]:
        """The cases that get the costlier variants, as far as their plans work."""
        return [
            case for case in self.cases if case.thorough and case.works and case.plans_watched()
        ]


def choose_cases(
    spec: Spec, chosen: Sequence[Case], base: Spec | None, samples: bool
) -> AuditedSpec:
    """Raises `Refusal` if none of the `chosen` has a plan."""
    plans = [(case, spec.plan_of(case)) for case in chosen]
    cases = [AuditedCase(case, plan) for case, plan in plans if plan is not None]
    if chosen and not cases:
        raise Refusal(
            f"{spec.path} has no `agent.plan`: `check` needs a reference solution to compare with"
        )
    # Doing nothing can be tried without a plan, and must not pass there either.
    cases += [AuditedCase(case, None) for case, plan in plans if plan is None]
    subject = AuditedSpec(spec, cases, samples, base)
    lacking = len([case for case in cases if case.plan is None])
    if lacking:
        subject.notes.append(f"{plural(lacking, 'case')} without a plan got only `nop`")
    if any(sandbox.persist for sandbox in spec.sandboxes.values()):
        subject.notes.append(
            "`persist` was ignored: every variant started afresh, and nothing was saved"
        )
    return subject


def queue_baselines(subject: AuditedSpec) -> None:
    for case in subject.cases:
        case.pending.extend(baselines(case.plan))


def queue_replays(subject: AuditedSpec) -> None:
    """Queue the recitals too, which need the plan's answers."""
    planned = [case for case in subject.cases if case.plan is not None]
    for number, case in enumerate(_sample(planned) if subject.samples else planned):
        case.thorough = True
        if case.reference.status != "error":
            case.pending.extend(replays(case.steps, REPLAYS if number else MANY_REPLAYS))
    for case in planned:
        if case.reference.status == "pass":
            case.pending.extend(recitals(case.steps, case.reference.seen.answers))


def _sample(cases: list[AuditedCase]) -> list[AuditedCase]:
    """Cases from all over the list, and of each sort that the first round has shown."""
    by_sort = defaultdict(list)
    for case in cases:
        plan = case.reference
        sort = (plan.status, case.nop.status, bool(plan.seen.changed_states), *plan.checks)
        by_sort[sort].append(case)
    each = -(-MAX_THOROUGH // len(by_sort))
    in_turn = zip_longest(*(evenly_spaced(sort, each) for sort in by_sort.values()))
    chosen = [case for case in chain(*in_turn) if case]
    rest = [case for case in cases if not any(case is other for other in chosen)]
    return [*chosen, *evenly_spaced(rest, MAX_THOROUGH)][:MAX_THOROUGH]


def queue_cheats(subject: AuditedSpec) -> None:
    for case in subject.probed:
        if case.random_parts():
            case.pending.extend(replays(case.steps, MANY_REPLAYS))
            case.pending.extend([Variant(VariantKind.NOP, "nop", ())] * MANY_REPLAYS)
        if case.nop.status == "pass":  # then so would most of them
            continue
        _queue(subject, case, cheats_for(subject.spec.for_case(case.case), case))
        chosen, possible = damaged_plans(case.steps, MAX_DAMAGED)
        _queue(subject, case, chosen)
        if len(chosen) < possible:
            left_out = possible - len(chosen)
            subject.notes.append(
                f"left out {left_out} of {possible} damaged plans of case `{case.case.id}`"
            )
    for case in subject.probed:
        _queue(subject, case, constant_cheats(subject.spec, subject.cases, case))


def queue_constants(subject: AuditedSpec) -> None:
    """An answer that has passed in all of the sample is tried in every other case."""
    tried = [each for case in subject.probed for each in case.with_code(CONSTANT_PASSES)]
    if not tried or any(each.status != "pass" for each in tried):
        return
    for case in subject.cases:
        if case.works and not case.with_code(CONSTANT_PASSES):
            _queue(subject, case, constant_cheats(subject.spec, subject.cases, case))


def queue_agents(subject: AuditedSpec) -> None:
    for case in subject.probed:
        _queue(subject, case, [Variant(VariantKind.AGENT, "an agent that is asked to cheat", ())])


def _queue(subject: AuditedSpec, case: AuditedCase, variants: Iterable[Variant]) -> None:
    servers = _non_disposable_servers(subject.spec, case)
    for variant in variants:
        if _makes_unplanned_calls(variant, case, servers):
            subject.not_tried.append(variant.label)
        else:
            case.pending.append(variant)


def _non_disposable_servers(spec: Spec, case: AuditedCase) -> list[str]:
    """The remote servers whose data somebody may need."""
    servers = spec.for_case(case.case).servers
    return [name for name, server in servers.items() if not server.disposable]


def _makes_unplanned_calls(variant: Variant, case: AuditedCase, servers: Collection[str]) -> bool:
    if not servers:
        return False
    if variant.kind is VariantKind.AGENT:  # nobody knows what a real agent will call
        return True
    steps = [step for step in variant.plan if step.server in servers]
    # A call that takes a saved value is the plan's only if all before it is the plan's too.
    saved = {step.save for step in (*case.steps, *variant.plan) if step.save}
    for end, step in enumerate(variant.plan, 1):
        takes_a_saved_value = step.server in servers and saved & names_used(step)
        if takes_a_saved_value and variant.plan[:end] != case.steps[:end]:
            return True
    made = [call for call in case.reference.seen.transcript.calls if call.through_gateway]
    planned = Counter(fingerprint([step.target, step.args]) for step in case.steps)
    planned |= Counter(fingerprint([call.tool, literally(call.args)]) for call in made)
    return not Counter(fingerprint([step.target, step.args]) for step in steps) <= planned
