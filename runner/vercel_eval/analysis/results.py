"""Builds the result of a run, whether the run is finished, regraded or unfinished."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from vercel_eval.analysis.statistics import summarize
from vercel_eval.analysis.unfinished import unfinished_trials
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import RunStart
from vercel_eval.records.types.results import RunResult, RunStatus
from vercel_eval.records.types.trials import Status, TrialResult, worst_status
from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.text import plural


def run_status(trials: Sequence[TrialResult], min_pass_rate: float | None) -> Status:
    """The worst status of `trials`, except that enough passes can outweigh failures."""
    status = worst_status(trial.status for trial in trials)
    if status != "fail" or min_pass_rate is None:
        return status
    passed = [trial for trial in trials if trial.status == "pass"]
    return "pass" if len(passed) / len(trials) >= min_pass_rate else "fail"


def problem_of_metrics(trials: Sequence[TrialResult]) -> str | None:
    """Which metrics broke, how often, and why they first did. None if none broke."""
    broken = defaultdict(list)
    for trial in trials:
        for metric in trial.broken_metrics:
            broken[metric.at, metric.name].append(metric.detail)
    problems = []
    for (at, name), details in broken.items():
        cause = details[0].removeprefix(f"metric `{name}`").lstrip(": ")
        problems.append(f"{at}: metric `{name}` broke in {plural(len(details), 'trial')}: {cause}")
    return "; ".join(problems) or None


def build_result(
    start: RunStart,
    folder: Path,
    status: RunStatus,
    trials: Sequence[TrialResult],
    *,
    seconds: float | None = None,
    sandbox_cost: SandboxCost | None = None,
    notices: Sequence[str] = (),
    problems: Sequence[str] = (),
) -> RunResult:
    return RunResult(
        format=start.format,
        run=start.run,
        version=start.version,
        isolation=start.isolation,
        specs=start.specs,
        planned=start.planned,
        status=status,
        backend=start.backend.get("name"),
        dir=str(folder),
        started=start.time or None,
        min_pass_rate=start.invocation.flags.min_pass_rate,
        seconds=seconds,
        sandbox_cost=sandbox_cost,
        notices=list(notices),
        problem="; ".join(problems) or None,
        summary=summarize(trials),
        trials=list(trials),
        baseline=start.baseline,
        regraded_from=start.regraded_from,
    )


def result_of(run: StoredRun) -> RunResult:
    """A run's `result.json`, or else a result built from its events and its finished trials."""
    is_live = run.is_live()  # asked first, or a run that ends meanwhile would look killed
    result = run.final_result()
    if result:
        return result
    start = run.start_event or RunStart(time="", run=run.id, backend={})
    unfinished = unfinished_trials(run)
    stored = {trial.id: trial for trial in run.trial_results()}
    if not is_live:
        trials = {id: trial.as_interrupted() for id, trial in unfinished.items()} | stored
        return build_result(start, run.path, "interrupted", [trials[id] for id in sorted(trials)])
    # An attempt that is about to be retried has a stored result, which is not the trial's.
    finished = [trial for id, trial in stored.items() if id not in unfinished]
    running = [trial.as_running() for trial in unfinished.values()]
    return replace(build_result(start, run.path, "running", finished), running=running)
