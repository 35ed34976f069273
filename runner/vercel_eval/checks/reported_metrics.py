"""Metrics that a grader names as it runs, with `metrics: stdout`."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from vercel_eval.checks.protocol import MAX_METRIC
from vercel_eval.records.types.trials import CheckResult, MetricResult
from vercel_eval.spec.model import Task
from vercel_eval.text import brief, is_number, parse_json

REPORTED = "reported"  # the kind of their results
# The agent's work may choose the names, and each becomes a column of every report.
MAX_METRICS = 50
_MAX_NAME = 200


def read_metrics(line: str) -> dict[str, float]:
    """The metrics in a grader's line. Raises `ValueError`, with the cause."""
    try:
        found = parse_json(line)
    except ValueError:
        found = None
    if not isinstance(found, dict):
        raise ValueError(f"expected a JSON mapping above the score, found {brief(line, 120)}")
    if len(found) > MAX_METRICS:
        raise ValueError(f"there are {len(found)}, and the limit is {MAX_METRICS}")
    for name, value in found.items():
        if not (name.strip() and name.isprintable() and len(name) <= _MAX_NAME):
            raise ValueError(f"{brief(name, 60)} is no name of 1 to {_MAX_NAME} visible characters")
        if not (is_number(value) and abs(value) <= MAX_METRIC):
            raise ValueError(f"`{name}` is {brief(value, 60)}, not a number within ±{MAX_METRIC:g}")
    return {name: float(value) for name, value in found.items()}


def with_reported(
    task: Task, checks: Sequence[CheckResult], metrics: Sequence[MetricResult]
) -> list[MetricResult]:
    """`metrics`, followed by those that the graders among `checks` and `metrics` have reported.

    A name that several graders report gets their mean. A grader cannot take the name of a check or
    of a declared metric.
    """
    declared = [it for it in metrics if it.kind != REPORTED]
    taken = {it.name for it in (*checks, *declared)}
    lower = {name for it in task.checks_and_metrics for name in it.test.metrics_better_when_lower}
    sources = defaultdict(list)
    for source in (*checks, *declared):
        for name, value in (source.metrics or {}).items():
            if name not in taken:
                sources[name].append((source, value))
    return declared + [
        MetricResult(
            name=name,
            kind=REPORTED,
            phase="verify",
            passed=True,
            score=fmean(value for _, value in found),
            weight=0.0,
            detail="reported by " + ", ".join(f"`{source.name}`" for source, _ in found),
            at=found[0][0].at,
            better="lower" if name in lower else "higher",
            scale="number",
            measured=True,
        )
        for name, found in sources.items()
    ]
