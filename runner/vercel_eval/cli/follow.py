"""`vercel-eval show --follow`, which prints a trial while it runs."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from vercel_eval.analysis.results import result_of
from vercel_eval.cli.common.output import write_stdout
from vercel_eval.cli.common.streams import has_stdout_no_reader
from vercel_eval.cli.common.trials import find_trial, require_planned
from vercel_eval.errors import Refusal
from vercel_eval.records.codec import to_json
from vercel_eval.records.store.following import Update, follow_trial
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.steps import steps_of
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.text import clip

_POLL_SECONDS = 0.1
_MAX_IDS = 400  # characters


class _ReaderLeft(Exception):
    """Nobody reads stdout any more."""


def trial_to_follow(run: StoredRun, result: RunResult, trial_id: str | None) -> str:
    """The id of the trial that the user means, which need not have started. Raises `Refusal`."""
    if trial_id is not None:
        require_planned(run, result, trial_id)
        return trial_id
    planned = run.planned_ids or [trial.id for trial in result.trials]
    if len(planned) == 1:
        return planned[0]
    if result.running:
        running = clip(", ".join(trial.id for trial in result.running), _MAX_IDS)
        raise Refusal(f"name the trial to follow with --trial; running now: {running}")
    raise Refusal(f"name the trial to follow with --trial; `vercel-eval show {run.id}` has the ids")


def follow(run: StoredRun, trial_id: str, show: Callable[[Update], None]) -> TrialResult | None:
    """Show the trial as it runs, and return its result, or None if stdout's reader has left."""
    with suppress(_ReaderLeft):
        for update in follow_trial(run, trial_id, _wait):
            show(update)
        return find_trial(run, result_of(run), trial_id)
    return None


def follow_as_json(run: StoredRun, result: RunResult, trial_id: str) -> None:
    """Print a line of JSON for each event and each step, and a last one with the result."""
    trial = next((trial for trial in result.trials if trial.id == trial_id), None)
    if trial is None:
        trial = follow(run, trial_id, _print_line)
    elif transcript := RunFiles(run.path).transcript(trial.dir):
        for step in steps_of(transcript):
            _print_line(step)
    if trial:
        _print_line({"type": "trial.result", "result": trial})


def _print_line(record: object) -> None:
    write_stdout(json.dumps(to_json(record)) + "\n")


def _wait() -> None:
    sys.stdout.flush()
    if has_stdout_no_reader():
        raise _ReaderLeft
    time.sleep(_POLL_SECONDS)
