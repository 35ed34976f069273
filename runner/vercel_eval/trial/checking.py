"""What the grade and verify phases share: reading states, applying checks, finding a failure."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial

from vercel_eval.checks.evaluation import Evaluation, evaluate, in_running_order
from vercel_eval.checks.protocol import Evidence, KeptWork
from vercel_eval.checks.verdict import Decision, breakage_name, breakage_result
from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.trial_files import check_log, interventions
from vercel_eval.records.types.trials import CheckPhase, CheckResult, Failure
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Check, State
from vercel_eval.trial.auxiliary.outcomes import CheckOrStep, SuspectFailure
from vercel_eval.trial.check_tools import call_for_check, known_tools
from vercel_eval.trial.context import Trial, TrialHooks
from vercel_eval.trial.states import StateValues, read_states
from vercel_eval.trial.work.start import recording_seed

# A phase returns a failure when the agent fell short, and raises when the harness broke.
Phase = Callable[[Trial], Awaitable[Failure | None]]


class CheckingHooks(TrialHooks):
    """Hooks that also take part in grading, as a replay's do. Other trials get the base class."""

    def known_result(self, check: Check) -> CheckResult | None:
        """The result to record for `check` without applying it."""
        return None

    def seeding(self, trial: Trial, turn: int) -> AbstractAsyncContextManager[None]:
        """Surrounds the seed steps of a later turn."""
        return recording_seed(trial, turn)

    def evidence(self, evidence: Evidence) -> Evidence:
        return evidence

    async def doubt_about_metric(self) -> str | None:
        """Why the metric that has just used the sandboxes may have seen other files than a run."""
        return None

    async def read_states(
        self, trial: Trial, phase: str, states: Iterable[State], sandboxes: Mapping[str, Sandbox]
    ) -> StateValues:
        return await read_states(states, trial.step_context(sandboxes), trial.scope)


def checking_hooks(trial: Trial) -> CheckingHooks:
    hooks = trial.run.hooks
    return hooks if isinstance(hooks, CheckingHooks) else CheckingHooks()


async def read_and_record_states(
    trial: Trial, phase: CheckPhase, states: Iterable[State], sandboxes: Mapping[str, Sandbox]
) -> None:
    """Read `states` for `phase`, and add a failed check for each state that cannot be read.

    Every state was readable after seed, so an unreadable state counts against the agent.
    """
    reading = await checking_hooks(trial).read_states(trial, phase, states, sandboxes)
    trial.readings[phase] = reading.values
    for state, message in reading.unreadable:
        if state.name in trial.spec.required_states:
            name = breakage_name("state", state.name)
            trial.result.checks.append(breakage_result(name, phase, message, state.at))


def evidence_of(
    trial: Trial, sandboxes: Mapping[str, Sandbox], states: JsonObject, turn: int | None = None
) -> Evidence:
    """What the checks after `turn`, or else those at the end, can read."""
    evidence = Evidence(
        scope=trial.scope,
        transcript=trial.transcript,
        before=trial.readings["seed"],
        after=states,
        planned=trial.readings.get("plan", {}),
        interventions=interventions(trial.readings),
        turns_due=turn or trial.spec.agent.scripted_turns,
        required_files=trial.spec.required_files,
        sandboxes=sandboxes,
        agent_sandbox=trial.spec.agent.sandbox,
        agent_ended=trial.result.agent_ended,
        ended_by=trial.result.ended_by or None,
        agent_seconds=trial.result.agent_seconds_or_none,
        agent_waits=trial.result.agent_waits or 0.0,
        work=KeptWork(trial.work, WorkStore(trial.run.folder.path).content) if trial.work else None,
        tools=known_tools(trial),
        call_tool=partial(call_for_check, trial),
        notify=trial.run.folder.notice,
    )
    return checking_hooks(trial).evidence(evidence)


async def apply_checks(
    trial: Trial,
    phase: CheckPhase,
    checks: Sequence[Check],
    sandboxes: Mapping[str, Sandbox],
    states: JsonObject,
) -> None:
    """Add the results of `checks` to the trial's, in the spec's order, even if one check raises."""
    evidence = evidence_of(trial, sandboxes, states, next((it.after_turn for it in checks), None))
    earlier = {result.name: result for result in trial.result.checks}
    results: dict[str, CheckResult] = {}
    try:
        for check in in_running_order(checks):
            if known := checking_hooks(trial).known_result(check):
                results[check.name] = known
                continue
            trial.current_location = check.at
            evaluation = await evaluate(check, replace(evidence, results=earlier | results), phase)
            results[check.name] = evaluation.result
            _record_evaluation(trial, check, evaluation)
    finally:
        trial.result.checks += [results[check.name] for check in checks if check.name in results]
    if any(result.phase == phase and not result.passed for result in trial.result.checks):
        await require_requests_delivered(sandboxes.values())


def _record_evaluation(trial: Trial, check: Check, evaluation: Evaluation) -> None:
    """Log what a check printed, and note a failed grader for comparison with the control."""
    result, printed, exit_code = evaluation
    log = check_log(trial.result.dir, check.name)
    trial.run.folder.write_log(log, printed)
    if check.test.needs.runs_a_grader and not result.passed:
        failure = SuspectFailure(result.detail, check.at, log, exit_code, result.score)
        trial.suspect_failures[CheckOrStep.of_check(check.name)] = failure


async def require_requests_delivered(sandboxes: Iterable[Sandbox]) -> None:
    """Raise `SandboxLost` if a request never arrived, since that alone can fail a check."""
    for sandbox in sandboxes:
        await sandbox.ping()


def first_failure(trial: Trial, phase: CheckPhase, decision: Decision) -> Failure | None:
    """The first of the reasons for failing in `decision` that `phase` found, if there is one."""
    for shortfall in decision.shortfalls:
        if shortfall.result.phase == phase:
            return shortfall.as_failure(trial.result.dir)
    return None
