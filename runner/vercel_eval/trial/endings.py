"""Writes into a trial's result the ways in which it can end other than by its checks."""

import traceback

from msgspec import UNSET, structs

from vercel_eval.checks.evaluation import NoVerdict
from vercel_eval.checks.verdict import broken, intact_name
from vercel_eval.errors import Fault, explain
from vercel_eval.records.trials import CheckPhase, Failure
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.trial.blame import Damage
from vercel_eval.trial.context import Trial


def end_in_error(trial: Trial, phase: str, error: BaseException) -> None:
    """The harness broke. If the trial had already ended otherwise than in a pass, that stands."""
    result = trial.result
    message = str(error) if isinstance(error, TemplateError) else explain(error)
    logs = _logs_of(trial, error)
    if result.failure:
        both = f"{result.failure.message}; then {phase} broke too: {message}"
        result.failure = structs.replace(result.failure, message=both)
        if result.status == "fail":  # its message is shown only in part
            trial.run.folder.notice(f"{result.id} had failed when {phase} broke: {message}")
        return
    if phase != "cleanup":
        result.score = None
    at = error.at if isinstance(error, Fault) else None
    check = error.check if isinstance(error, NoVerdict) else UNSET
    result.end_as("error", Failure(phase, message, at or trial.doing, logs, check))


def end_in_damage(trial: Trial, phase: str, damage: Damage) -> None:
    """The agent broke a sandbox so that it cannot be graded any further, which is a failure."""
    result = trial.result
    at = trial.spec.sandboxes[damage.role].at
    found_in: CheckPhase = "verify" if phase == "verify" else "grade"
    result.checks.append(broken(intact_name("sandbox", damage.role), found_in, damage.message, at))
    result.wrecked = damage.role
    if result.score is None:
        result.score = 0.0
    if not result.failure:
        result.end_as("fail", Failure(phase, f"in the agent's hands, {damage.message}", at))


def excuse(trial: Trial, trouble: str) -> None:
    """Turn a failure into an error, because `trouble` in the host or a server may be its cause."""
    failure = trial.result.failure
    assert failure
    message = f"{trouble}, so this may not be the agent's doing: {failure.message}"
    overrule(trial, structs.replace(failure, message=message))


def overrule(trial: Trial, error: Failure) -> None:
    """End in `error` a trial that its checks had failed."""
    result = trial.result
    result.score = None
    result.end_as("error", error)
    result.phases = [
        structs.replace(phase, status="error") if phase.status == "failed" else phase
        for phase in result.phases
    ]


def _logs_of(trial: Trial, error: BaseException) -> list[str]:
    """The logs that explain `error`, including any that has to be written for the purpose."""
    folder = trial.run.folder
    if isinstance(error, Fault):
        if not error.raw:
            return list(error.logs)
        folder.write_log(trial.path("logs/reply.log"), error.raw)
        return [*error.logs, trial.path("logs/reply.log")]
    if isinstance(error, TemplateError | OSError):
        return []
    # Any other exception is a bug, ours or a plug-in's.
    folder.write_log(trial.path("logs/traceback.log"), "".join(traceback.format_exception(error)))
    return [trial.path("logs/traceback.log")]
