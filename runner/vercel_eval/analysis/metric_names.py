"""Keeps apart metrics that share a name and cannot share a mean, such as a size and a rate."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import TypeVar

from msgspec.structs import replace

from vercel_eval.records.types.trials import Better, Scale, TrialResult

Trial = TypeVar("Trial", bound=TrialResult)


def qualified_name(name: str, scale: Scale, better: Better) -> str:
    return f"{name} ({scale}, {better})"


def with_distinct_metrics(trials: Sequence[Trial]) -> list[Trial]:
    """`trials`, in which a name that has several scales or directions is qualified by them."""
    meanings = {
        (metric.name, metric.scale, metric.better)
        for trial in trials
        for metric in trial.metric_results or []
        if not metric.skipped
    }
    counts = Counter(name for name, _, _ in meanings)
    shared = {name for name, count in counts.items() if count > 1}
    return [_qualified(trial, shared) if shared else trial for trial in trials]


def _qualified(trial: Trial, names: Collection[str]) -> Trial:
    copy = replace(trial)
    copy.set_metrics(
        [
            replace(it, name=qualified_name(it.name, it.scale, it.better))
            if it.name in names and not it.skipped
            else it
            for it in trial.metric_results or []
        ]
    )
    return copy
