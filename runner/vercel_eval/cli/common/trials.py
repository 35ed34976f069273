"""Finds the trial that `--trial` names."""

import shlex

from vercel_eval.errors import Refusal
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.results import RunningTrial, RunResult
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.text import suggest


def find_trial(run: StoredRun, result: RunResult, trial_id: str | None) -> TrialResult:
    """The ended trial with that id, or without an id the run's only trial. Raises `Refusal`."""
    trial = find_started_trial(run, result, trial_id)
    if isinstance(trial, RunningTrial):
        raise Refusal(f"trial `{trial.id}` is still running; {_how_to_follow(run, trial.id)}")
    return trial


def find_started_trial(
    run: StoredRun, result: RunResult, trial_id: str | None
) -> TrialResult | RunningTrial:
    """Like `find_trial`, but the trial may be running."""
    trials = _started(result)
    if trial_id is None:
        if len(trials) != 1:
            raise Refusal(f"name a trial with --trial; {suggest('', trials or run.planned_ids)}")
        (trial_id,) = trials
    require_planned(run, result, trial_id)
    if trial_id in trials:
        return trials[trial_id]
    if result.status == "running":
        raise Refusal(f"trial `{trial_id}` has not started yet; {_how_to_follow(run, trial_id)}")
    raise Refusal(f"the run ended before trial `{trial_id}` started")


def require_planned(run: StoredRun, result: RunResult, trial_id: str) -> None:
    known = {*_started(result), *run.planned_ids}
    if trial_id not in known:
        raise Refusal(f"the run has no trial `{trial_id}`; {suggest(trial_id, known)}")


def _started(result: RunResult) -> dict[str, TrialResult | RunningTrial]:
    trials: list[TrialResult | RunningTrial] = [*result.trials, *(result.running or [])]
    return {trial.id: trial for trial in trials}


def _how_to_follow(run: StoredRun, trial_id: str) -> str:
    return f"to watch it: vercel-eval show {run.id} --trial {shlex.quote(trial_id)} --follow"
