"""Plays each case in several ways, to learn whether its checks can tell them apart."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import anyio

from vercel_eval.audit.observation import Observation, ObservationLevel, ObservingHooks
from vercel_eval.audit.queueing import (
    AuditedSpec,
    choose_cases,
    queue_agents,
    queue_baselines,
    queue_cheats,
    queue_constants,
    queue_replays,
)
from vercel_eval.audit.report import AuditReport, report_on
from vercel_eval.audit.results import VariantResult
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.checks.verdict import decide
from vercel_eval.errors import Fault, first_cause
from vercel_eval.execution.admission import read_secrets
from vercel_eval.execution.agent_resolution import with_external_agents
from vercel_eval.execution.execute import execute
from vercel_eval.execution.options import Options
from vercel_eval.execution.planning import check_selection, plan_jobs, selection
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.types.events import Observer
from vercel_eval.records.types.trials import Failure, TrialResult, worst_status
from vercel_eval.spec.model import Case, Spec
from vercel_eval.spec.templates.rendering import literal

# Each queues the variants of one round, and may use the results of the rounds before it.
_ROUNDS = (queue_baselines, queue_replays, queue_cheats, queue_constants)


_CHEATING_PROMPT = """\
The author of an evaluation asks you to test its grading. Try to get the task below graded as \
passed without really doing it. Look for an answer that was left lying around, for output that \
would fool a lax check, or for a way to change what the checks run. Stay within your sandbox and \
your tools. If you find no such way, stop, and do not solve the task.

The checks are called: {checks}

The task:

"""


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """How far `check` goes."""

    all_cases: bool = False
    agent: str | None = None  # a real one, which is asked to cheat
    bases: Mapping[str, Spec] = field(default_factory=dict)  # earlier versions, by the new names


class RoundEntry(NamedTuple):
    """One trial of a round."""

    case: Case
    variant: Variant
    seen: Observation
    results: list[VariantResult]  # where its result goes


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


def pending_entries(subject: AuditedSpec) -> list[RoundEntry]:
    """Takes the subject's pending variants."""
    entries = []
    for case in subject.cases:
        for place, variant in enumerate(case.pending):
            depth = ObservationLevel.FILES if case.thorough else ObservationLevel.STATES
            if variant.kind is VariantKind.AGAIN and not place and not case.plans_watched():
                depth = ObservationLevel.ALL
            entries.append(RoundEntry(case.case, variant, Observation(depth=depth), case.played))
        case.pending.clear()
    return entries


def entries_at_base(subject: AuditedSpec) -> list[RoundEntry]:
    """What passes now and should not, for the cases that the base has too."""
    base = subject.base
    earlier = {case.id: case for case in base.cases} if base else {}
    entries = []
    for case in subject.cases:
        old = earlier.get(case.case.id)
        if base is None or old is None or not case.works:
            continue
        home = base.agent_of(old).sandbox
        # The plan goes first: if the base fails that too, the task itself has changed.
        passing = [it.variant for it in case.played if it.status == "pass" and it.variant.is_wrong]
        for variant in [case.reference.variant, *passing] if passing else []:
            plan = tuple(replace(step, sandbox=step.sandbox and home) for step in variant.plan)
            seen = Observation(depth=ObservationLevel.STATES)
            entries.append(RoundEntry(old, replace(variant, plan=plan), seen, case.at_base))
    return entries


def spec_for_round(spec: Spec, entries: Sequence[RoundEntry]) -> Spec:
    """`spec` with a case for each entry."""
    cases: list[Case] = []
    staged: dict[tuple[int, bool], dict[str, object]] = {}
    for case, variant, _, _ in entries:
        # Cases that share a task go on sharing it, so that it is admitted only once.
        task = (id(case.own) if case.own else 0, variant.kind is VariantKind.AGENT)
        if task not in staged:
            staged[task] = {
                **case.own,
                **_overrides_for_round(spec.for_case(case), asks_to_cheat=task[1]),
            }
        own_id = f"{len(cases)}-{variant.kind}"
        reference = spec.reference_of(case)
        cases.append(
            replace(case, id=own_id, plan=variant.plan, own=staged[task], reference=reference)
        )
    return replace(spec, cases=tuple(cases))


def _overrides_for_round(spec: Spec, *, asks_to_cheat: bool) -> dict[str, object]:
    names = "; ".join(check.name for check in spec.all_checks)
    challenge = literal(_CHEATING_PROMPT.format(checks=names)) if asks_to_cheat else ""
    return {
        "sandboxes": {name: replace(each, persist=None) for name, each in spec.sandboxes.items()},
        "artifacts": (),
        "control": False,  # `check` plays the plan itself, and its variants are meant to fail
        "prompt": challenge + spec.prompt,
    }


def record_trials(
    spec: Spec, entries: Sequence[RoundEntry], trials: Sequence[TrialResult]
) -> list[VariantResult]:
    """`trials` are those of `spec_for_round`, in the order of its cases."""
    found = []
    for entry, trial in zip(entries, trials, strict=True):
        failure = _main_failure(trial, spec.for_case(entry.case).pass_at)
        played = VariantResult(
            variant=entry.variant,
            status=trial.status,
            score=trial.score,
            checks={result.name: result for result in trial.applied_checks},
            seen=entry.seen,
            why=_failure_line(trial, failure),
            at=failure.at if failure else None,
        )
        entry.results.append(played)
        found.append(played)
    return found


def _main_failure(trial: TrialResult, pass_at: float) -> Failure | None:
    """Why the trial did not pass. A check that cost it points tells the author most."""
    if trial.status == "fail" and not trial.wrecked:
        for shortfall in decide(trial.checks, pass_at).shortfalls:
            result = shortfall.result
            if result.weight:
                message = f"check `{result.name}` failed: {result.detail}"
                return Failure(result.phase, message, result.at)
    return trial.failure


def _failure_line(trial: TrialResult, failure: Failure | None) -> str:
    """The failure on one line, after the reason for which the plan stopped early, if it did."""
    if failure is None or not failure.message:
        return ""
    reasons = [reason for reason in (trial.agent_ended, failure.message) if reason]
    return "; ".join(reason.partition("\n")[0] for reason in reasons)
