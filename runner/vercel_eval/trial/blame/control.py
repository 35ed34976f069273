"""Finds out whether a failed grader, `before_turn` step or `then` step is the spec's own fault.

The control is a reference trial of the same case, without the agent. Nothing that the agent does or
prints can affect the control.
"""

from msgspec import structs

from vercel_eval.checks.verdict import decide
from vercel_eval.errors import Fault, explain, first_cause
from vercel_eval.records.types.trials import Failure
from vercel_eval.spec.model import Reference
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
    """Turn the trial's failure into an error if the control fails at the same check or step."""
    failure = trial.result.failure
    if failure is None or not _can_be_compared(trial):
        return
    by_plan = bool(trial.spec.reference.plan) and trial.spec.player.kind != "plan"
    causes = [
        it
        for it in _causes_of_failure(trial)
        if by_plan or it.kind == "trigger" or trial.suspect_failures[it].could_not_start
    ]
    if not causes:
        return
    try:
        outcome = await _control_outcome(trial, "plan" if by_plan else "untouched")
    except Exception as error:
        _end_in_final_error(trial, _with_control_error(failure, first_cause(error)))
        return
    for where in causes:
        suspect = outcome.failures.get(where)
        if suspect and (by_plan or where.kind == "trigger" or suspect.could_not_start):
            if where.kind == "trigger":
                why = f"with the agent and without it, {suspect.detail}"
            elif by_plan:
                why = _plan_fails_message(where, suspect, trial.spec.reference)
            else:
                why = _cannot_start_message(where, suspect)
            logs = [trial.suspect_failures[where].log, suspect.log]
            _end_in_final_error(trial, Failure(_phase_of(trial, where), why, suspect.at, logs))
            return


def _can_be_compared(trial: Trial) -> bool:
    """A control starts from the image, so it says nothing about files that were persisted."""
    result = trial.result
    no_phase_broke = all(phase.status != "error" for phase in result.phases)
    is_plain_failure = result.status == "fail" and trial.was_graded and no_phase_broke
    return is_plain_failure and has_control(trial.spec) and not trial.has_persisted_files


def _causes_of_failure(trial: Trial) -> list[CheckOrStep]:
    """The graders and steps whose failure made the trial fail."""
    shortfalls = decide(trial.result.checks, trial.spec.pass_at).shortfalls
    names = [it.result.name for it in shortfalls]
    if trial.stopped_by and trial.stopped_by.kind == "check":
        names.append(trial.stopped_by.name)
    causes = {trial.stopped_by, *map(CheckOrStep.of_check, trial.spec.with_items(names))}
    return [where for where in trial.suspect_failures if where in causes]


async def _control_outcome(trial: Trial, kind: ReferenceKind) -> ReferenceOutcome:
    """Run the control, up to `--retries` more times if it breaks.

    The trial itself is not retried, because that would give the agent a second chance.
    """
    for _ in range(trial.run.flags.retries):
        try:
            return await reference_outcome(trial, kind)
        except Fault as fault:
            trial.run.folder.notice(f"the control of {trial.result.id} is played again: {fault}")
    return await reference_outcome(trial, kind)


def _end_in_final_error(trial: Trial, failure: Failure) -> None:
    trial.is_retry_forbidden = True
    turn_failure_into_error(trial, failure)


def _phase_of(trial: Trial, where: CheckOrStep) -> str:
    in_verify = where in (CheckOrStep.of_check(check.name) for check in trial.spec.verify)
    return "verify" if in_verify else "grade"


def _plan_fails_message(where: CheckOrStep, suspect: SuspectFailure, reference: Reference) -> str:
    subject = f"check `{where.name}` failed, but" if where.kind == "check" else "a step failed, but"
    plan = f"{reference.subject}, which must pass," if reference.solution else "the spec's own plan"
    return f"{subject} {plan} fails this {where.kind} too: {suspect.detail}"


def _cannot_start_message(where: CheckOrStep, suspect: SuspectFailure) -> str:
    subject = f"check `{where.name}`" if where.kind == "check" else "a seed step"
    return (
        f"{subject} cannot run a program, with the agent or without it: {suspect.detail}. "
        "Add a plan if the agent is to supply the program, fix the image if it is not, "
        "or put `command -v PROGRAM || exit 1` before the call"
    )


def _with_control_error(failure: Failure, error: BaseException) -> Failure:
    logs = [*failure.logs, *error.logs] if isinstance(error, Fault) else failure.logs
    message = f"{failure.message}; the control, which tells whose fault that is, broke: "
    return structs.replace(failure, message=message + explain(error), logs=logs)
