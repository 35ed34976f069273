"""What the page's script must know of each metric, to filter trials by it and show its values."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from vercel_eval.analysis.statistics import GRADED_STATUSES
from vercel_eval.records.types.trials import Better, MetricResult, Scale, TrialResult
from vercel_eval.report.figures import format_value
from vercel_eval.text import printable


class PageMetric(Struct, frozen=True, kw_only=True):
    name: str
    better: Better
    scale: Scale
    is_yes_or_no: bool  # a fraction that is 0 or 1 in every trial

    def format(self, value: float) -> str:
        if self.is_yes_or_no:
            return "yes" if value else "no"
        return format_value(value, self.scale)


def counted_metrics(trial: TrialResult) -> list[MetricResult]:
    """The trial's metrics that count in the figures."""
    results = trial.metric_results or []
    return [each for each in results if each.measured and trial.status in GRADED_STATUSES]


def page_metrics(trials: Sequence[TrialResult]) -> dict[str, PageMetric]:
    """By name, each metric that counts in some trial."""
    results = defaultdict(list)
    for trial in trials:
        for result in counted_metrics(trial):
            results[result.name].append(result)
    return {name: _page_metric(own) for name, own in results.items()}


def _page_metric(results: Sequence[MetricResult]) -> PageMetric:
    is_fraction = all(each.scale == "fraction" for each in results)
    return PageMetric(
        name=printable(results[0].name),
        better=results[0].better,
        scale="fraction" if is_fraction else "number",
        is_yes_or_no=is_fraction and all(each.score in (0, 1) for each in results),
    )
