"""Finds the trial that `--trial` names."""

from vercel_eval.errors import Refusal
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.text import suggest


def find_trial(result: RunResult, trial_id: str | None) -> TrialResult:
    """The trial with that id, or without an id the run's only trial. Raises `Refusal`."""
    trials = {trial.id: trial for trial in result.trials}
    if trial_id is None:
        if len(trials) != 1:
            raise Refusal(f"name a trial with --trial; {suggest('', trials)}")
        return result.trials[0]
    if trial_id not in trials:
        raise Refusal(f"the run has no trial `{trial_id}`; {suggest(trial_id, trials)}")
    return trials[trial_id]
