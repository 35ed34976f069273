"""Plays the variants in rounds. Each round is an ordinary run with one case for each variant."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import anyio

from vercel_eval.analysis.results import problem_of_metrics
from vercel_eval.audit.observing.observation import Observation, ObservationLevel, ObservingHooks
from vercel_eval.audit.playing.queueing import ROUNDS, choose_cases, queue_agents
from vercel_eval.audit.playing.round_trials import RoundEntry, record_trials, spec_for_round
from vercel_eval.audit.report import AuditReport, report_on
from vercel_eval.audit.results import AuditedSpec, VariantResult
from vercel_eval.audit.rules.revisions import (
    base_cases,
    for_sandbox,
    former_solutions,
    results_to_compare,
    was_compared,
)
from vercel_eval.audit.rules.solutions import disagrees, playable_solutions
from vercel_eval.audit.variants import VariantKind
from vercel_eval.errors import Fault, Refusal, first_cause
from vercel_eval.execution.admission import read_secrets
from vercel_eval.execution.agent_resolution import with_external_agents
from vercel_eval.execution.execute import execute
from vercel_eval.execution.options import Options
from vercel_eval.execution.planning import check_selection, plan_jobs, selection, specs_to_run
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.types.events import Observer
from vercel_eval.records.types.trials import worst_status
from vercel_eval.spec.model import Spec


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """The flags that only `check` has: `--all`, `--with` and `--base`."""

    all_cases: bool = False
    agent: str | None = None  # a real agent, which is asked to cheat
    revision: str | None = None
    # The specs at `--base`, by their current names. None stands for an invalid one.
    bases: Mapping[str, Spec | None] = field(default_factory=dict)


class _Interrupted(Exception):
    pass


async def audit(
    specs: Sequence[Spec],
    options: Options,
    audit_options: AuditOptions,
    observer: Observer,
    interrupt: anyio.CancelScope,
) -> AuditReport:
    """Play every round and report on each spec. Cancelling `interrupt` stops with cleanup."""
    check_selection(specs, options.flags)
    chosen = selection(specs, options.flags)
    audited_specs = [
        choose_cases(
            spec,
            chosen.cases_of(spec),
            audit_options.bases.get(spec.name),
            not audit_options.all_cases,
        )
        for spec in specs
    ]
    audited_specs = [audited for audited in audited_specs if audited.cases or audited.not_tried]
    options = options.with_flags(cases=(), tags=(), keep="never", trials=1)
    if audit_options.agent and options.flags.no_models:
        raise Refusal("--with asks a real agent, so it cannot be combined with --no-models")
    if audit_options.agent:  # refuse a bad `--agent` now, before the scripted rounds have run
        flags = options.with_flags(agents=(audit_options.agent,)).flags
        plan_jobs(with_external_agents([audited.spec for audited in audited_specs], flags), flags)
    rounds = _Rounds(audited_specs, options, observer)
    if not await rounds.play_all(audit_options.agent, interrupt):
        return AuditReport(status="interrupted", specs=[], records=rounds.kept_folders)
    reports = [report_on(audited, options.flags.no_models) for audited in audited_specs]
    not_compared = [
        it.spec.name
        for it in audited_specs
        if it.spec.name in audit_options.bases and not was_compared(it)
    ]
    status = worst_status(report.status for report in reports)
    report = AuditReport(
        status=status,
        specs=reports,
        records=rounds.kept_folders,
        base=audit_options.revision,
        not_compared=not_compared,
    )
    # Cheats are made from what the trials saw, which may hold a secret.
    played = specs_to_run([audited.spec for audited in audited_specs], options.flags, ())
    return Redactor(read_secrets(played)).value(report)


class _Rounds:
    """Plays each round as one run."""

    def __init__(
        self, audited_specs: Sequence[AuditedSpec], options: Options, observer: Observer
    ) -> None:
        self._audited_specs = audited_specs
        self._options = options
        self._observer = observer
        self._round = anyio.CancelScope()  # new for each round: a scope can be entered only once
        self.kept_folders: list[str] = []

    async def play_all(self, agent: str | None, interrupt: anyio.CancelScope) -> bool:
        """Returns False if interrupted."""

        async def pass_on_interrupt() -> None:
            with interrupt:
                await anyio.sleep_forever()
            self._round.cancel()

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(pass_on_interrupt)
                await self._play_in_turn(agent)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as errors:
            if isinstance(first_cause(errors), _Interrupted):
                return False
            raise first_cause(errors) from None
        return True

    async def _play_in_turn(self, agent: str | None) -> None:
        for queue in ROUNDS:
            await self._play(self._queued(queue))
        await self._play([(it.spec, solution_entries(it)) for it in self._audited_specs])
        at_base = [(it.base, entries_at_base(it)) for it in self._audited_specs if it.base]
        await self._play(at_base)
        if agent:
            await self._play(self._queued(queue_agents), agent)

    def _queued(self, queue: Callable[[AuditedSpec], None]) -> list[tuple[Spec, list[RoundEntry]]]:
        for audited in self._audited_specs:
            queue(audited)
        return [(audited.spec, pending_entries(audited)) for audited in self._audited_specs]

    async def _play(
        self, work: Sequence[tuple[Spec, list[RoundEntry]]], agent: str = "plan"
    ) -> None:
        work = [(spec, entries) for spec, entries in work if entries]
        if not work:
            return
        no_models = self._options.flags.no_models
        staged = [spec_for_round(spec, entries, no_models) for spec, entries in work]
        observations = {
            (spec.name, case.id): entry.observed
            for spec, (_, entries) in zip(staged, work, strict=True)
            for case, entry in zip(spec.cases, entries, strict=True)
        }
        options = replace(
            self._options.with_flags(agents=(agent,)), hooks=ObservingHooks(observations)
        )
        result = await execute(staged, options, self._observer, self._round)
        # A broken metric gets a finding of its own.
        if result.problem not in (None, problem_of_metrics(result.trials)):
            raise Fault(f"{result.problem} (the records are in {result.dir})")
        if self._round.cancel_called:
            shutil.rmtree(result.dir, ignore_errors=True)
            raise _Interrupted
        self._round = anyio.CancelScope()
        variant_results = []
        for spec, entries in work:
            trials = [trial for trial in result.trials if trial.spec == spec.name]
            variant_results += record_trials(spec, entries, trials, result.run)
        # Most variants are meant to fail, so their records would only clutter `vercel-eval runs`.
        if any(map(_needs_debugging, variant_results)):
            self.kept_folders.append(result.dir)
        else:
            shutil.rmtree(result.dir, ignore_errors=True)


def _needs_debugging(result: VariantResult) -> bool:
    """Whether the run's records are worth keeping for this result."""
    kind = result.variant.kind
    if result.status == "fail" and kind in (VariantKind.PLAN, VariantKind.AGAIN):
        return True
    if result.status == "fail" and disagrees(result):
        return True
    if any(not (it.measured or it.no_evidence) for it in result.metrics.values()):
        return True
    return result.status == "error" or kind is VariantKind.AGENT  # a real agent's run cost money


def pending_entries(audited: AuditedSpec) -> list[RoundEntry]:
    """Empty the queue of each case, and return an entry for each variant that was in it."""
    return [RoundEntry(case.case, *each) for case in audited.cases for each in case.take_pending()]


def solution_entries(audited: AuditedSpec) -> list[RoundEntry]:
    """An entry for each solution of each case, and for the base's edited and removed solutions."""
    queued = [(case, it) for case in audited.cases for it in playable_solutions(audited, case)]
    for base, old, case in base_cases(audited):
        queued += [(case, it) for it in former_solutions(audited.spec, base, old, case.case)]
    return [
        RoundEntry(case.case, variant, Observation(level=ObservationLevel.STATES), case.solutions)
        for case, variant in queued
    ]


def entries_at_base(audited: AuditedSpec) -> list[RoundEntry]:
    """Entries that play today's plan, solutions and cheats against the spec at `--base`."""
    entries = []
    for base, old, case in base_cases(audited):
        for result in results_to_compare(case):
            variant = for_sandbox(result.variant, base.agent_of(old).sandbox)
            observed = Observation(level=result.observed.level)
            entries.append(RoundEntry(old, variant, observed, case.at_base))
    return entries
