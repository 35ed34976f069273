"""What grade and verify both do: read states, apply checks and find the first shortfall."""

from collections.abc import Iterable, Mapping, Sequence

from vercel_eval.checks.evaluation import Evaluation, evaluate, in_running_order
from vercel_eval.checks.protocol import Evidence
from vercel_eval.checks.verdict import Decision, breakage_name, breakage_result
from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.trial_files import check_log, interventions
from vercel_eval.records.types.trials import CheckPhase, CheckResult, Failure
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Check, State
from vercel_eval.trial.auxiliary.outcomes import CheckOrStep, SuspectFailure
from vercel_eval.trial.context import Trial
from vercel_eval.trial.states import read_states


async def read_and_record_states(
    trial: Trial, phase: CheckPhase, states: Iterable[State], sandboxes: Mapping[str, Sandbox]
) -> None:
    """Read `states`. Each could be read after seed, so one that cannot be now fails the trial."""
    reading = await read_states(states, trial.stage(sandboxes), trial.scope)
    trial.readings[phase] = reading.values
    for state, message in reading.unreadable:
        name = breakage_name("state", state.name)
        trial.result.checks.append(breakage_result(name, phase, message, state.at))


async def apply_checks(
    trial: Trial,
    phase: CheckPhase,
    checks: Sequence[Check],
    sandboxes: Mapping[str, Sandbox],
    states: JsonObject,
) -> None:
    """Add the results of `checks` to the trial's, in the spec's order, even if one check raises."""
    evidence = Evidence(
        scope=trial.scope,
        transcript=trial.transcript,
        before=trial.readings["seed"],
        after=states,
        planned=trial.readings.get("plan", {}),
        interventions=interventions(trial.readings),
        turns_due=next((it.after_turn for it in checks), None) or trial.spec.agent.scripted_turns,
        required_files=trial.spec.required_files,
        sandboxes=sandboxes,
        agent_ended=trial.result.agent_ended,
        agent_seconds=trial.result.agent_seconds_or_none,
    )
    results: dict[str, CheckResult] = {}
    try:
        for check in in_running_order(checks):
            trial.doing = check.at
            evaluation = await evaluate(check, evidence, phase)
            results[check.name] = evaluation.result
            _record(trial, check, evaluation)
    finally:
        trial.result.checks += [results[check.name] for check in checks if check.name in results]
    if any(result.phase == phase and not result.passed for result in trial.result.checks):
        await _confirm_delivery(sandboxes.values())


def _record(trial: Trial, check: Check, evaluation: Evaluation) -> None:
    result, printed, exit_code = evaluation
    log = check_log(trial.result.dir, check.name)
    trial.run.folder.write_log(log, printed)
    if check.test.needs.grader and not result.passed:
        setback = SuspectFailure(result.detail, check.at, log, exit_code, result.score)
        trial.setbacks[CheckOrStep.of_check(check.name)] = setback


async def _confirm_delivery(sandboxes: Iterable[Sandbox]) -> None:
    """Raise `Lost` if a request was lost on its way, since that alone can make a check fail."""
    for sandbox in sandboxes:
        await sandbox.ping()


def first_failure(trial: Trial, phase: CheckPhase, decision: Decision) -> Failure | None:
    """The first reason in `decision` that `phase` found, if it found any."""
    for shortfall in decision.shortfalls:
        if shortfall.result.phase == phase:
            return shortfall.as_failure(trial.result.dir)
    return None
