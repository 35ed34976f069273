"""Joins runs, such as the shards of a CI matrix, into the one record that every report shows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from vercel_eval.analysis.configurations import configuration_labels
from vercel_eval.analysis.findings import Findings, findings
from vercel_eval.analysis.leaderboard import Leaderboard, leaderboard
from vercel_eval.analysis.metric_names import with_distinct_metrics
from vercel_eval.analysis.run_sets import is_finished, missing_shards, without_copies
from vercel_eval.analysis.statistics import summarize
from vercel_eval.errors import Refusal
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.types.results import (
    FORMAT,
    RunningTrial,
    RunResult,
    RunStatus,
    SpecEntry,
    Summary,
)
from vercel_eval.records.types.trials import TrialResult, worst_status
from vercel_eval.records.types.usage import Usage
from vercel_eval.text import clip, plural, suggest


class MergedRun(Struct, frozen=True, kw_only=True):
    """One of the runs in a merged report."""

    run: str
    dir: str
    status: RunStatus
    backend: str | None
    isolation: str | None
    started: str | None
    seconds: float | None
    specs: list[SpecEntry]
    problem: str | None
    never_started: int  # trials that were planned, are not running and have no result
    set_aside_usage: dict[str, Usage] | UnsetType = UNSET


class MergedTrial(TrialResult, kw_only=True):
    """A trial in a merged report, with the run that it came from."""

    run: str  # the id of the trial's run
    configuration: str | UnsetType = UNSET  # only where the runs were set up differently

    @property
    def agent_label(self) -> str:
        return f"{self.agent} ({self.configuration})" if self.configuration else self.agent


class MergedRunningTrial(RunningTrial, frozen=True, kw_only=True):
    """A running trial in a merged report, with the run that it belongs to."""

    run: str
    configuration: str | UnsetType = UNSET

    @property
    def agent_label(self) -> str:
        return f"{self.agent} ({self.configuration})" if self.configuration else self.agent


class MergedReport(Struct, frozen=True, kw_only=True):
    """The record that `report --format json` prints, and that the other formats render."""

    format: int
    status: RunStatus
    runs: list[MergedRun]
    warnings: list[str]
    leaderboard: Leaderboard
    findings: Findings
    summary: Summary
    trials: list[MergedTrial]
    running: list[MergedRunningTrial] = []  # not among `trials`, and so in no figure


def merge(results: Sequence[RunResult], baseline: str | None = None) -> MergedReport:
    """One report of all `results`. A run that is given twice counts once.

    `baseline` replaces the runs' own. Raises `Refusal` if it does not name one agent.
    """
    runs = without_copies(results)
    configurations = configuration_labels(runs)
    trials = []
    running = []
    warnings = []
    for run in runs:
        setup = configurations.get(run.run, UNSET)
        trials += [
            MergedTrial(run=run.run, configuration=setup, **asdict(trial)) for trial in run.trials
        ]
        running += [
            MergedRunningTrial(run=run.run, configuration=setup, **asdict(trial))
            for trial in run.running or []
        ]
        warnings += _run_warnings(run)
    trials = with_distinct_metrics(trials)
    statuses = [run.status for run in runs if run.status != "running"]
    is_live = len(statuses) < len(runs)
    lacking = _shard_warnings(runs)
    if lacking and len(runs) > 1:  # a report of a single shard does not claim to be complete
        statuses.append("interrupted")
    label = _baseline_label(baseline, trials) if baseline else _recorded_baseline(runs, trials)
    if label is None and any(run.baseline for run in runs) and len(runs) > 1:
        warnings.append("The runs do not have one baseline in common. Name one with --baseline.")
    return MergedReport(
        format=FORMAT,
        status="running" if is_live else worst_status(statuses),
        runs=[_merged_run(run) for run in runs],
        warnings=warnings + lacking + _changed_specs(runs) + _overlap_warnings(trials),
        leaderboard=leaderboard(trials, label),
        findings=findings(trials),
        summary=summarize(trials),
        trials=trials,
        running=running,
    )


def _baseline_label(name: str, trials: Sequence[MergedTrial]) -> str:
    """The label of the agent that `name` means, which is either its label or its name."""
    labels = {trial.agent_label for trial in trials}
    if name in labels:
        return name
    named = sorted({trial.agent_label for trial in trials if trial.agent == name})
    if not named:
        raise Refusal(f"--baseline {name}: it has no trial; {suggest(name, labels)}")
    if len(named) > 1:
        raise Refusal(f"--baseline {name}: the runs differ, so name one of {', '.join(named)}")
    return named[0]


def _recorded_baseline(runs: Sequence[RunResult], trials: Sequence[MergedTrial]) -> str | None:
    """The label of the runs' baseline, or None unless they have exactly one."""
    names = {run.baseline for run in runs}
    labels = {trial.agent_label for trial in trials if trial.agent in names}
    return labels.pop() if len(labels) == 1 else None


def _never_started(run: RunResult) -> int:
    return max(0, run.planned - len(run.trials) - len(run.running or []))


def _merged_run(run: RunResult) -> MergedRun:
    return MergedRun(
        run=run.run,
        dir=run.dir,
        status=run.status,
        backend=run.backend,
        isolation=run.isolation,
        started=run.started,
        seconds=run.seconds,
        specs=run.specs,
        problem=run.problem,
        never_started=_never_started(run),
        set_aside_usage=run.set_aside_usage,
    )


def _run_warnings(run: RunResult) -> list[str]:
    warnings = []
    if run.status == "running":
        warnings.append(f"Run {run.run} is running, so its figures may still change.")
    elif not is_finished(run):
        warnings.append(f"Run {run.run} is unfinished ({run.status}).")
    missing = _never_started(run)
    if missing and run.status != "running":
        trials = plural(missing, "trial")
        warnings.append(f"Run {run.run} has {trials} that never started or left no result.")
    files = RunFiles(Path(run.dir))
    # A trial that was killed early never had a folder.
    lost = [it for it in run.trials if it.status != "interrupted" and not files.has(it.dir)]
    if lost:
        warnings.append(
            f"Run {run.run} lacks the folders of {plural(len(lost), 'trial')}. "
            "Their verdicts count, but their trajectories, states and logs cannot be shown."
        )
    if run.problem:
        warnings.append(f"Run {run.run} had a problem: {run.problem}")
    return warnings


def _shard_warnings(runs: Sequence[RunResult]) -> list[str]:
    missing = missing_shards(runs)
    if not missing:
        return []
    return [f"The report lacks {plural(len(missing), 'shard')}: {clip(', '.join(missing), 200)}."]


def _changed_specs(runs: Sequence[RunResult]) -> list[str]:
    by_name = defaultdict(list)
    for run in runs:
        for spec in run.specs:
            by_name[spec.name].append(spec)
    return [
        f"The spec {name} differs between the runs."
        for name, entries in by_name.items()
        if not _all_the_same(entries)
    ]


def _all_the_same(entries: Sequence[SpecEntry]) -> bool:
    # Every pair is tried, because an inexact digest can match two specs that differ.
    return all(one.is_same_spec(other) for one, other in combinations(entries, 2))


def _overlap_warnings(trials: Sequence[MergedTrial]) -> list[str]:
    counts = Counter((trial.id, trial.configuration) for trial in trials)
    repeated = [id for id, count in counts.items() if count > 1]
    if not repeated:
        return []
    return [f"The runs overlap in {plural(len(repeated), 'trial')}; every result is counted."]
