"""Takes one trial through the seven phases."""

import math
import time
import traceback
from collections.abc import Awaitable, Callable

import anyio

from vercel_eval.engine import acting, judging, setup, teardown
from vercel_eval.engine.context import Job, Run, Trial
from vercel_eval.engine.deadlines import deadlines
from vercel_eval.errors import Fault, explain, first_cause
from vercel_eval.records.results import Failure, PhaseResult, Record, TrialResult
from vercel_eval.records.transcript import Transcript
from vercel_eval.spec.templates import TemplateError

# A phase returns a failure when the agent fell short, and raises when the harness broke.
Phase = Callable[[Trial], Awaitable[Failure | None]]

PHASES: dict[str, Phase] = {
    "build": setup.build,
    "deploy": setup.deploy,
    "seed": setup.seed,
    "run": acting.run,
    "grade": judging.grade,
    "verify": judging.verify,
}


async def interpret(run: Run, job: Job, done: Callable[[Record], None]) -> bool:
    """`done` gets the trial's record, even when the trial is cancelled. Returns whether to try it again."""
    result = TrialResult(job.id, job.spec.name, job.case.id, job.agent, job.repeat, f"trials/{job.id}")
    result.attempts = list(job.attempts)
    secrets = {name: run.secrets[name] for name in job.spec.secrets}
    trial = Trial(run, job, result, Transcript(job.agent), {**job.case.vars, "secrets": secrets})
    limits = deadlines(job.spec)
    try:
        for name, phase in PHASES.items():
            # A build keeps its own deadline, so that it fails once for all the trials that wait for it.
            await _perform(trial, name, phase, math.inf if name == "build" else limits[name])
            if result.status == "error":
                break
    finally:
        with anyio.CancelScope(shield=True):
            result.phases += [PhaseResult(name, "skipped") for name in list(PHASES)[len(result.phases) :]]
            await _perform(trial, "cleanup", teardown.cleanup, math.inf)
            done(_conclude(trial))
    return trial.will_be_retried


async def _perform(trial: Trial, name: str, phase: Phase, limit: float) -> None:
    result, folder = trial.result, trial.run.folder
    folder.event("phase.start", trial=result.id, phase=name)
    started, status = time.monotonic(), "interrupted"
    trial.doing = None
    try:
        with anyio.move_on_after(limit) as deadline:
            failure = await phase(trial)
        if deadline.cancelled_caught:
            raise Fault(f"{name} did not finish within its deadline of {limit:g}s")
        status = "failed" if failure else "ok"
        if failure and result.status == "pass":
            result.status, result.failure = "fail", failure
    except Exception as error:
        status = "error"
        _break(trial, name, first_cause(error))
    finally:
        if status == "interrupted":
            result.status, result.score = "interrupted", None
            result.failure = Failure(name, f"interrupted during {name}")
        result.phases.append(PhaseResult(name, status, round(time.monotonic() - started, 4)))
        folder.event("phase.end", trial=result.id, phase=name, status=status, seconds=result.phases[-1].seconds)


def _break(trial: Trial, phase: str, error: BaseException) -> None:
    result = trial.result
    logs = list(getattr(error, "logs", ()))
    if isinstance(error, Fault) and error.raw:
        logs.append(trial.path("logs/reply.log"))
        trial.run.folder.write_log(logs[-1], error.raw)
    if not isinstance(error, Fault | TemplateError | OSError):  # a bug, ours or a plug-in's
        logs.append(trial.path("logs/traceback.log"))
        trial.run.folder.write_log(logs[-1], "".join(traceback.format_exception(error)))
    message = str(error) if isinstance(error, TemplateError) else explain(error)
    if result.failure and result.status in ("error", "interrupted"):  # cleanup broke too
        result.failure.message += f"; then {phase} broke too: {message}"
        return
    result.status = "error"
    result.score = result.score if phase == "cleanup" else None
    result.failure = Failure(phase, message, getattr(error, "at", None) or trial.doing, logs)


def _conclude(trial: Trial) -> Record:
    result, folder = trial.result, trial.run.folder
    result.usage = {role: vars(usage) for role, usage in trial.transcript.usage.items()}
    result.seconds = round(sum(phase.seconds for phase in result.phases), 4)

    def record() -> Record:
        if result.failure:
            result.failed_phase = result.failure.phase
            paths = {name: folder.path / name for name in result.failure.logs}
            result.failure.logs = [name for name, path in paths.items() if path.exists() and path.stat().st_size]
        return dict(folder.redactor.value(result.record()))

    try:
        folder.write(trial.path("result.json"), final := record(), redact=False)
    except OSError as error:  # a result that is not on disk must not count as a pass
        _break(trial, "cleanup", error)
        final = record()
    folder.event(
        "trial.retry" if trial.will_be_retried else "trial.end",
        trial=result.id,
        status=result.status,
        score=result.score,
        phase=result.failed_phase,
    )
    return final
