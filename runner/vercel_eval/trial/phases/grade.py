"""The grade phase: scores what the agent did and left behind."""

from msgspec import structs

from vercel_eval.checks.evaluation import require_a_score_without_a_model
from vercel_eval.checks.verdict import breakage_name, breakage_result, decide
from vercel_eval.records.types.trials import Failure
from vercel_eval.trial.artifacts import collect_artifacts
from vercel_eval.trial.checking import apply_checks, first_failure, read_and_record_states
from vercel_eval.trial.context import Trial
from vercel_eval.trial.leftovers.tracking import record_final_states
from vercel_eval.trial.turns import finish_remaining_turns


async def grade(trial: Trial) -> Failure | None:
    spec = trial.spec
    await finish_remaining_turns(trial)
    if trial.transcript.is_scripted:
        require_a_score_without_a_model(spec, trial.scope)
    service_logs = await _fail_for_dead_services(trial)
    await read_and_record_states(trial, "grade", spec.state.values(), trial.sandboxes)
    record_final_states(trial, trial.readings["grade"])
    await apply_checks(
        trial, "grade", spec.checks_after(None), trial.sandboxes, trial.readings["grade"]
    )
    await collect_artifacts(trial)
    decision = decide(trial.result.checks, spec.pass_at)
    trial.result.score = decision.score
    failure = first_failure(trial, "grade", decision)
    if failure is None:
        return None
    return structs.replace(failure, logs=service_logs + failure.logs)


async def _fail_for_dead_services(trial: Trial) -> list[str]:
    """Add a failed check for each service that has died since seed, and return their logs."""
    logs = []
    for services in trial.deployed.values():
        for dead in await services.find_dead():
            name = breakage_name("service", dead.name)
            trial.result.checks.append(breakage_result(name, "grade", dead.message, dead.at))
            logs.append(dead.log)
    return logs
