"""Plays each case in several ways, to learn whether its checks can tell them apart."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import anyio

from vercel_eval.audit.observing import ObservingHooks
from vercel_eval.audit.played import VariantResult
from vercel_eval.audit.report import AuditReport, report_on
from vercel_eval.audit.staging import (
    RoundEntry,
    entries_at_base,
    pending_entries,
    record_trials,
    spec_for_round,
)
from vercel_eval.audit.subject import (
    AuditedSpec,
    choose_cases,
    queue_agents,
    queue_baselines,
    queue_cheats,
    queue_constants,
    queue_replays,
)
from vercel_eval.audit.variants import VariantKind
from vercel_eval.errors import Fault, first_cause
from vercel_eval.execution.admission import read_secrets
from vercel_eval.execution.agent_resolution import with_external_agents
from vercel_eval.execution.execute import execute
from vercel_eval.execution.options import Options
from vercel_eval.execution.planning import check_selection, plan_jobs, selection
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.types.events import Observer
from vercel_eval.records.types.trials import worst_status
from vercel_eval.spec.model import Spec

# Each queues the variants of one round, and may use the results of the rounds before it.
_ROUNDS = (queue_baselines, queue_replays, queue_cheats, queue_constants)


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """How far `check` goes."""

    all_cases: bool = False
    agent: str | None = None  # a real one, which is asked to cheat
    bases: Mapping[str, Spec] = field(default_factory=dict)  # earlier versions, by the new names


class _Interrupted(Exception):
    pass


async def audit(
    specs: Sequence[Spec],
    options: Options,
    scope: AuditOptions,
    observer: Observer,
    interrupt: anyio.CancelScope,
) -> AuditReport:
    """Play every round and report on each spec. Cancelling `interrupt` ends it in good order."""
    check_selection(specs, options.flags)
    chosen = selection(specs, options.flags)
    subjects = [
        choose_cases(spec, chosen.cases_of(spec), scope.bases.get(spec.name), not scope.all_cases)
        for spec in specs
    ]
    subjects = [subject for subject in subjects if subject.cases]
    options = options.with_flags(agents=("plan",), cases=(), keep="never", trials=1)
    if scope.agent:  # a mistake in it is better refused now than after the other rounds
        flags = options.with_flags(agents=(scope.agent,)).flags
        plan_jobs(with_external_agents([subject.spec for subject in subjects], flags), flags)
    rounds = _Rounds(subjects, options, observer)
    if not await rounds.play_all(scope.agent, interrupt):
        return AuditReport(status="interrupted", specs=[], records=rounds.kept_folders)
    reports = [report_on(subject) for subject in subjects]
    status = worst_status(report.status for report in reports)
    report = AuditReport(status=status, specs=reports, records=rounds.kept_folders)
    # Cheats are made from what the trials saw, which may hold a secret.
    return Redactor(read_secrets([subject.spec for subject in subjects])).value(report)


class _Rounds:
    """Plays each round as one run."""

    def __init__(
        self, subjects: Sequence[AuditedSpec], options: Options, observer: Observer
    ) -> None:
        self._subjects = subjects
        self._options = options
        self._observer = observer
        self._round = anyio.CancelScope()  # a scope can be entered only once, so each has its own
        self.kept_folders: list[str] = []

    async def play_all(self, agent: str | None, interrupt: anyio.CancelScope) -> bool:
        """Returns whether every round got to its end."""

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
        for queue in _ROUNDS:
            await self._play(self._queued(queue), self._options)
        at_base = [(it.base, entries_at_base(it)) for it in self._subjects if it.base]
        await self._play(at_base, self._options)
        if agent:
            await self._play(self._queued(queue_agents), self._options.with_flags(agents=(agent,)))

    def _queued(self, queue: Callable[[AuditedSpec], None]) -> list[tuple[Spec, list[RoundEntry]]]:
        for subject in self._subjects:
            queue(subject)
        return [(subject.spec, pending_entries(subject)) for subject in self._subjects]

    async def _play(self, work: Sequence[tuple[Spec, list[RoundEntry]]], options: Options) -> None:
        work = [(spec, entries) for spec, entries in work if entries]
        if not work:
            return
        staged = [spec_for_round(spec, entries) for spec, entries in work]
        observations = {
            (spec.name, case.id): entry.seen
            for spec, (_, entries) in zip(staged, work, strict=True)
            for case, entry in zip(spec.cases, entries, strict=True)
        }
        options = replace(options, hooks=ObservingHooks(observations))
        result = await execute(staged, options, self._observer, self._round)
        if result.problem:
            raise Fault(f"{result.problem} (the records are in {result.dir})")
        if self._round.cancel_called:
            shutil.rmtree(result.dir, ignore_errors=True)
            raise _Interrupted
        self._round = anyio.CancelScope()
        played = []
        for spec, entries in work:
            trials = [trial for trial in result.trials if trial.spec == spec.name]
            played += record_trials(spec, entries, trials)
        # Most variants are meant to fail, so their records would only clutter `vercel-eval runs`.
        if any(map(_needs_debugging, played)):
            self.kept_folders.append(result.dir)
        else:
            shutil.rmtree(result.dir, ignore_errors=True)


def _needs_debugging(played: VariantResult) -> bool:
    kind = played.variant.kind
    if played.status == "fail" and kind in (VariantKind.PLAN, VariantKind.AGAIN):
        return True
    return played.status == "error" or kind is VariantKind.AGENT  # its trajectory was paid for
