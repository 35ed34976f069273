"""Reads the figures that can be compared from graded trials: passes, scores, checks and metrics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from vercel_eval.analysis.statistics import GRADED_STATUSES
from vercel_eval.records.types.trials import INTACT, Better, Scale, TrialResult

# `measured` is whether a metric had a value. An agent must not gain by leaving nothing to measure.
Kind = Literal["pass_rate", "score", "check", "metric", "measured"]
DETAILS = ("check", "measured")  # only `compare` tests these
Case = tuple[str, ...]  # the spec's name and the case's id, and whatever else keeps cases apart


class Measure(NamedTuple):
    """Something of which a trial has one value."""

    kind: Kind
    name: str | None = None  # of a check or a metric
    spec: str | None = None  # of a check; metrics of one name are pooled over the specs
    better: Better = "higher"
    scale: Scale = "fraction"


PASS_RATE = Measure("pass_rate")
SCORE = Measure("score")

Values = dict[Measure, dict[Case, list[float]]]  # a value for each trial that has one


def describe_measure(kind: Kind, name: str | None) -> str:
    return {
        "pass_rate": "the pass rate",
        "score": "the score",
        "check": f"check `{name}`",
        "metric": f"metric `{name}`",
        "measured": f"the share of trials with a value for `{name}`",
    }[kind]


def values_of(trials: Iterable[TrialResult], *, in_detail: bool) -> Values:
    """The values of the graded trials among `trials`, which must be of one agent."""
    found: Values = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        if trial.status in GRADED_STATUSES:
            for measure, value in _trial_values(trial, in_detail):
                found[measure][trial.spec, trial.case].append(value)
    return {measure: dict(cases) for measure, cases in found.items()}


def _trial_values(trial: TrialResult, in_detail: bool) -> Iterator[tuple[Measure, float]]:
    yield PASS_RATE, float(trial.status == "pass")
    if trial.score is not None:
        yield SCORE, trial.score
    for metric in trial.metric_results or []:
        if metric.measured:
            yield Measure("metric", metric.name, None, metric.better, metric.scale), metric.score
        if in_detail and not metric.skipped:
            yield Measure("measured", metric.name), float(metric.measured)
    for check in trial.applied_checks if in_detail else []:
        if check.kind != INTACT:  # such a result exists only where it failed
            yield Measure("check", check.name, trial.spec), check.score
