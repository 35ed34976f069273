"""Plays the variants in rounds. Each round is an ordinary run with one case for each variant."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import anyio

from vercel_eval.audit.observation import Observation, ObservationLevel, ObservingHooks
from vercel_eval.audit.queueing import ROUNDS, AuditedSpec, choose_cases, queue_agents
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
from vercel_eval.spec.templates.rendering import escape_template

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
    """The flags that only `check` has: `--all`, `--agent` and `--base`."""

    all_cases: bool = False
    agent: str | None = None  # a real agent, which is asked to cheat
    # The specs at `--base`, by their current names.
    bases: Mapping[str, Spec] = field(default_factory=dict)


class RoundEntry(NamedTuple):
    """One trial of a round."""

    case: Case
    variant: Variant
    observed: Observation
    results: list[VariantResult]  # the list to which the trial's result is appended


class _Interrupted(Exception):
    pass


async def audit(
    specs: Sequence[Spec],
    options: Options,
    scope: AuditOptions,
    observer: Observer,
    interrupt: anyio.CancelScope,
) -> AuditReport:
    """Play every round and report on each spec. Cancelling `interrupt` stops with cleanup."""
    check_selection(specs, options.flags)
    chosen = selection(specs, options.flags)
    audited_specs = [
        choose_cases(spec, chosen.cases_of(spec), scope.bases.get(spec.name), not scope.all_cases)
        for spec in specs
    ]
    audited_specs = [audited for audited in audited_specs if audited.cases]
    options = options.with_flags(agents=("plan",), cases=(), keep="never", trials=1)
    if scope.agent:  # refuse a bad `--agent` now, before the scripted rounds have run
        flags = options.with_flags(agents=(scope.agent,)).flags
        plan_jobs(with_external_agents([audited.spec for audited in audited_specs], flags), flags)
    rounds = _Rounds(audited_specs, options, observer)
    if not await rounds.play_all(scope.agent, interrupt):
        return AuditReport(status="interrupted", specs=[], records=rounds.kept_folders)
    reports = [report_on(audited) for audited in audited_specs]
    status = worst_status(report.status for report in reports)
    report = AuditReport(status=status, specs=reports, records=rounds.kept_folders)
    # Cheats are made from what the trials saw, which may hold a secret.
    return Redactor(read_secrets([audited.spec for audited in audited_specs])).value(report)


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
            await self._play(self._queued(queue), self._options)
        at_base = [(it.base, entries_at_base(it)) for it in self._audited_specs if it.base]
        await self._play(at_base, self._options)
        if agent:
            await self._play(self._queued(queue_agents), self._options.with_flags(agents=(agent,)))

    def _queued(self, queue: Callable[[AuditedSpec], None]) -> list[tuple[Spec, list[RoundEntry]]]:
        for audited in self._audited_specs:
            queue(audited)
        return [(audited.spec, pending_entries(audited)) for audited in self._audited_specs]

    async def _play(self, work: Sequence[tuple[Spec, list[RoundEntry]]], options: Options) -> None:
        work = [(spec, entries) for spec, entries in work if entries]
        if not work:
            return
        staged = [spec_for_round(spec, entries) for spec, entries in work]
        observations = {
            (spec.name, case.id): entry.observed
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
        variant_results = []
        for spec, entries in work:
            trials = [trial for trial in result.trials if trial.spec == spec.name]
            variant_results += record_trials(spec, entries, trials)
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
    return result.status == "error" or kind is VariantKind.AGENT  # a real agent's run cost money


def pending_entries(audited: AuditedSpec) -> list[RoundEntry]:
    """Empty the queue of each case, and return an entry for each variant that was in it."""
    return [RoundEntry(case.case, *each) for case in audited.cases for each in case.take_pending()]


def entries_at_base(audited: AuditedSpec) -> list[RoundEntry]:
    """Entries that replay, against the `--base` spec, each wrong script that passes now."""
    base = audited.base
    earlier = {case.id: case for case in base.cases} if base else {}
    entries = []
    for case in audited.cases:
        old = earlier.get(case.case.id)
        if base is None or old is None or not case.plan_passes:
            continue
        agent_sandbox = base.agent_of(old).sandbox
        # The plan goes first: if the plan fails at the base too, the task itself has changed.
        passing = [
            it.variant for it in case.results if it.status == "pass" and it.variant.is_wrong_script
        ]
        for variant in [case.reference.variant, *passing] if passing else []:
            plan = tuple(
                replace(step, sandbox=step.sandbox and agent_sandbox) for step in variant.plan
            )
            observed = Observation(level=ObservationLevel.STATES)
            entries.append(RoundEntry(old, replace(variant, plan=plan), observed, case.at_base))
    return entries


def spec_for_round(spec: Spec, entries: Sequence[RoundEntry]) -> Spec:
    """`spec` with a case for each entry."""
    cases: list[Case] = []
    staged: dict[tuple[int, bool], dict[str, object]] = {}
    for case, variant, _, _ in entries:
        # Cases with the same overrides share one mapping, so admission checks them only once.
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
    challenge = escape_template(_CHEATING_PROMPT.format(checks=names)) if asks_to_cheat else ""
    return {
        "sandboxes": {name: replace(each, persist=None) for name, each in spec.sandboxes.items()},
        "artifacts": (),
        "control": False,  # `check` plays the plan itself, and its variants are meant to fail
        "prompt": challenge + spec.prompt,
    }


def record_trials(
    spec: Spec, entries: Sequence[RoundEntry], trials: Sequence[TrialResult]
) -> list[VariantResult]:
    """Append each trial's result to its entry. `trials` must be in the order of `entries`."""
    found = []
    for entry, trial in zip(entries, trials, strict=True):
        failure = _main_failure(trial, spec.for_case(entry.case).pass_at)
        result = VariantResult(
            variant=entry.variant,
            status=trial.status,
            score=trial.score,
            checks={check.name: check for check in trial.applied_checks},
            observed=entry.observed,
            failure_reason=_failure_line(trial, failure),
            at=failure.at if failure else None,
        )
        entry.results.append(result)
        found.append(result)
    return found


def _main_failure(trial: TrialResult, pass_at: float) -> Failure | None:
    """Why the trial did not pass. A weighted check that failed is the most useful reason."""
    if trial.status == "fail" and not trial.wrecked:
        for shortfall in decide(trial.checks, pass_at).shortfalls:
            result = shortfall.result
            if result.weight:
                message = f"check `{result.name}` failed: {result.detail}"
                return Failure(result.phase, message, result.at)
    return trial.failure


def _failure_line(trial: TrialResult, failure: Failure | None) -> str:
    """One line: why the plan stopped early, if it did, and then the failure."""
    if failure is None or not failure.message:
        return ""
    reasons = [reason for reason in (trial.agent_ended, failure.message) if reason]
    return "; ".join(reason.partition("\n")[0] for reason in reasons)
