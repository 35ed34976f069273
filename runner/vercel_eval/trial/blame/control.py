"""Finds out whether a failure at a grader or a `before_turn` step is the spec's own fault.

The control is the same case without the agent. Nothing that the agent does or prints bears on it.
"""

from msgspec import structs

from vercel_eval.checks.verdict import decide
from vercel_eval.errors import Fault, explain, first_cause
from vercel_eval.records.types.trials import Failure
from vercel_eval.trial.auxiliary.outcomes import (
    CheckOrStep,
    ReferenceKind,
    ReferenceOutcome,
    SuspectFailure,
)
from vercel_eval.trial.auxiliary.reference import reference_outcome
from vercel_eval.trial.auxiliary.setup import has_control
from vercel_eval.trial.blame.attribution import turn_failure_into_error
from vercel_eval.trial.context import Trial


async def compare_with_control(trial: Trial) -> None:
    """Turn the trial's failure into an error if the control fails in the same place."""
    failure = trial.result.failure
    if failure is None or not _can_be_compared(trial):
        return
    by_plan = bool(trial.spec.reference.plan) and trial.spec.player.kind != "plan"
    places = [it for it in _causes(trial) if by_plan or trial.setbacks[it].could_not_start]
    if not places:
        return
    try:
        outcome = await _outcome(trial, "plan" if by_plan else "untouched")
    except Exception as error:
        _conclude(trial, _without_a_control(failure, first_cause(error)))
        return
    for place in places:
        setback = outcome.setbacks.get(place)
        if setback and (by_plan or setback.could_not_start):
            why = _plan_fails(place, setback) if by_plan else _cannot_start(place, setback)
            logs = [trial.setbacks[place].log, setback.log]
            _conclude(trial, Failure(_phase_of(trial, place), why, setback.at, logs))
            return


def _can_be_compared(trial: Trial) -> bool:
    """A control starts from the image, so it says nothing about files that were persisted."""
    result = trial.result
    is_in_order = all(phase.status != "error" for phase in result.phases)
    is_plain_failure = result.status == "fail" and trial.was_graded and is_in_order
    return is_plain_failure and has_control(trial.spec) and not trial.has_persisted_files


def _causes(trial: Trial) -> list[CheckOrStep]:
    """The setbacks through which the trial has failed."""
    shortfalls = decide(trial.result.checks, trial.spec.pass_at).shortfalls
    causes = {trial.stopped_by, *(CheckOrStep.of_check(it.result.name) for it in shortfalls)}
    return [place for place in trial.setbacks if place in causes]


async def _outcome(trial: Trial, play: ReferenceKind) -> ReferenceOutcome:
    """`--retries` goes to the control, because a retry of the trial would be a second chance."""
    for _ in range(trial.run.flags.retries):
        try:
            return await reference_outcome(trial, play)
        except Fault as fault:
            trial.run.folder.notice(f"the control of {trial.result.id} is played again: {fault}")
    return await reference_outcome(trial, play)


def _conclude(trial: Trial, failure: Failure) -> None:
    trial.is_final = True
    turn_failure_into_error(trial, failure)


def _phase_of(trial: Trial, place: CheckOrStep) -> str:
    in_verify = place in (CheckOrStep.of_check(check.name) for check in trial.spec.verify)
    return "verify" if in_verify else "grade"


def _plan_fails(place: CheckOrStep, setback: SuspectFailure) -> str:
    subject = f"check `{place.name}` failed, but" if place.noun == "check" else "a step failed, but"
    return f"{subject} the spec's own plan fails this {place.noun} too: {setback.detail}"


def _cannot_start(place: CheckOrStep, setback: SuspectFailure) -> str:
    subject = f"check `{place.name}`" if place.noun == "check" else "a seed step"
    return (
        f"{subject} cannot run a program, with the agent or without it: {setback.detail}. "
        "Add a plan if the agent is to supply the program, fix the image if it is not, "
        "or guard the call with `command -v`"
    )


def _without_a_control(failure: Failure, error: BaseException) -> Failure:
    logs = [*failure.logs, *error.logs] if isinstance(error, Fault) else failure.logs
    message = f"{failure.message}; the control, which tells whose fault that is, broke: "
    return structs.replace(failure, message=message + explain(error), logs=logs)
