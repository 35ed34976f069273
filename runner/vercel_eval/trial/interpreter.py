"""Takes one trial through the seven phases."""

import math
import time
from collections.abc import Callable, Mapping

import anyio
from msgspec import structs

from vercel_eval.errors import Fault, first_cause
from vercel_eval.records.types.events import PhaseEnd, PhaseStart, TrialEnd, TrialRetry
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.trials import Failure, PhaseResult, PhaseStatus, TrialResult
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.timeouts import PausedTime, pausable_timeout
from vercel_eval.trial.blame.attribution import (
    blame_exception,
    end_in_error,
    reconsider_failure,
    reconsider_pass,
)
from vercel_eval.trial.blame.control import compare_with_control
from vercel_eval.trial.checking import Phase
from vercel_eval.trial.context import Job, Run, Trial, new_trial
from vercel_eval.trial.measuring import measure_metrics
from vercel_eval.trial.phases import build, cleanup, deploy, grade, run, seed, verify
from vercel_eval.trial.recording import start_records
from vercel_eval.trial.replay.phases import end_unproven, replay_phases, restore_player
from vercel_eval.trial.work.start import record_start

OnResult = Callable[[TrialResult], None]


async def _seed(trial: Trial) -> None:
    await seed.seed(trial)
    await record_start(trial)


# The first six phases. The seventh, cleanup, always runs, however the others end.
PHASES: dict[str, Phase] = {
    "build": build.build,
    "deploy": deploy.deploy,
    "seed": _seed,
    "run": run.run,
    "grade": grade.grade,
    "verify": verify.verify,
}


async def interpret(shared: Run, job: Job, on_result: OnResult) -> bool:
    """Make one attempt at a trial, and return whether it should be tried again.

    `on_result` gets the result even when the trial is cancelled.
    """
    trial = new_trial(shared, job.spec, job.new_result())
    start_records(trial)
    with PausedTime().as_current(), shared.usage_meter.watching(trial.transcript.usage):
        return await _attempt(trial, job.replay, on_result)


async def _attempt(trial: Trial, replay: Replay | None, on_result: OnResult) -> bool:
    try:
        await _run_phases(trial, replay_phases(trial, replay) if replay else PHASES)
        if replay:
            restore_player(trial, replay)
        # After cleanup, because the trial's sandboxes could use up the backend's quota that the
        # control's sandboxes need.
        await _compare_with_control(trial)
    finally:
        on_result(_store_result(trial))
        trial.run.hooks.on_trial_end(trial)
    return trial.will_be_retried


async def _run_phases(trial: Trial, phases: Mapping[str, Phase]) -> None:
    result = trial.result
    # An image's build enforces its own deadline, so that a slow build fails once for all the trials
    # that wait for it.
    limits = deadlines(trial.spec) | {"build": math.inf}
    try:
        for name, phase in phases.items():
            await _run_phase(trial, name, phase, limits[name])
            if result.status == "error" or result.wrecked:
                break
            if name == "run" and not trial.run.hooks.should_grade:
                break
        # Before the metrics, whose own trouble must not excuse a failure.
        with anyio.CancelScope(shield=True):
            await reconsider_failure(trial)
        has_metrics = trial.spec.metrics or any(check.metrics for check in result.checks)
        if has_metrics and result.score is not None:
            await _measure(trial)
    finally:
        with anyio.CancelScope(shield=True):
            reconsider_pass(trial)
            for name in list(PHASES)[len(result.phases) :]:
                result.phases.append(PhaseResult(name, "skipped"))
            await _run_phase(trial, "cleanup", cleanup.cleanup, math.inf)


async def _measure(trial: Trial) -> None:
    """Measure the metrics, as a part of the last phase that ran."""
    result = trial.result
    last = result.phases[-1]
    status: PhaseStatus = "interrupted"  # stays if the trial is cancelled
    started = time.monotonic()
    try:
        await measure_metrics(trial)
        status = last.status
    except Exception as error:
        status = "error"
        end_in_error(trial, last.name, first_cause(error))
    finally:
        if status == "interrupted":
            result.score = None
            result.end_as("interrupted", Failure(last.name, "interrupted during the metrics"))
        seconds = round(last.seconds + time.monotonic() - started, 4)
        result.phases[-1] = PhaseResult(last.name, status, seconds)


async def _compare_with_control(trial: Trial) -> None:
    status = trial.result.status
    try:
        await compare_with_control(trial)
        if trial.result.status != status:
            trial.result.failed_control = True
    except anyio.get_cancelled_exc_class():
        trial.result.score = None
        trial.result.end_as("interrupted", Failure("grade", "interrupted during the control"))
        raise


async def _run_phase(trial: Trial, name: str, phase: Phase, limit: float) -> None:
    """Run one phase within `limit` seconds, and note in the trial's result how it went."""
    result = trial.result
    folder = trial.run.folder
    folder.event(PhaseStart(trial=result.id, phase=name))
    started = time.monotonic()
    status: PhaseStatus = "interrupted"  # stays if the phase is cancelled
    trial.current_location = None
    try:
        with pausable_timeout(limit) as deadline:
            failure = await phase(trial)
        if deadline.cancelled_caught:
            raise Fault(f"{name} did not finish within its deadline of {limit:g}s")
        status = "failed" if failure else "ok"
        if failure and result.status == "pass":
            result.end_as("fail", failure)
    except Exception as error:
        cause = first_cause(error)
        is_unproven = end_unproven(trial, name, cause)
        status = "error" if is_unproven else await blame_exception(trial, name, cause)
    finally:
        if status == "interrupted":
            result.score = None
            result.end_as("interrupted", Failure(name, f"interrupted during {name}"))
        seconds = round(time.monotonic() - started, 4)
        result.phases.append(PhaseResult(name, status, seconds))
        folder.event(PhaseEnd(trial=result.id, phase=name, status=status, seconds=seconds))


def _store_result(trial: Trial) -> TrialResult:
    """Store the trial's result, and return it as it was stored."""
    result = trial.result
    folder = trial.run.folder
    result.usage = dict(trial.transcript.usage)
    result.seconds = round(sum(phase.seconds for phase in result.phases), 4)
    if result.failure:
        logs = folder.logs_with_content(result.failure.logs)
        result.failure = structs.replace(result.failure, logs=logs)
    try:
        folder.write(trial.path("result.json"), result)
    except OSError as error:  # a result that is not on disk must not count as a pass
        end_in_error(trial, "cleanup", error)
    event_type = TrialRetry if trial.will_be_retried else TrialEnd
    folder.event(event_type.of(result))
    return folder.redactor.value(result)
