"""Plans the regrade of one trial's metrics. One that cannot be redone changes no verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

from vercel_eval.checks.evaluation import NoVerdict, is_on
from vercel_eval.checks.metrics import after_wreck, skipped, unmeasured
from vercel_eval.execution.no_models import SKIPPED_JUDGE
from vercel_eval.json_types import Json
from vercel_eval.records.types.trials import MetricResult, TrialResult
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.regrading.triage import TriagedChecks
from vercel_eval.spec.model import Check


@dataclass
class MetricPlan:
    # By name, the results of the metrics that are unchanged or cannot be redone.
    settled: dict[str, MetricResult] = field(default_factory=dict)
    from_records: list[Check] = field(default_factory=list)
    by_replay: list[Check] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        triaged: TriagedChecks,
        earlier: TrialResult,
        scope: Mapping[str, Json],
        obstacle_to_replay: Callable[[Check], str | None],
    ) -> Self:
        kept = (it for it in triaged.unchanged if isinstance(it, MetricResult))
        plan = cls({it.name: it for it in kept}, [it.check for it in triaged.to_redo])
        for _, metric, reason, needs_replay in triaged.blocked:
            if _is_surely_off(metric, scope):
                plan.from_records.append(metric)
            elif earlier.wrecked:
                plan.settled[metric.name] = after_wreck(metric, earlier.wrecked)
            elif obstacle := obstacle_to_replay(metric) if needs_replay else reason:
                plan.settled[metric.name] = not_redone(metric, obstacle)
            else:
                plan.by_replay.append(metric)
        return plan

    def skip_judges(self) -> set[str]:
        """Settle the metrics that would ask a model, and return their names."""
        judges = [it for it in (*self.from_records, *self.by_replay) if it.test.needs.model]
        self.settled |= {it.name: skipped(it, SKIPPED_JUDGE) for it in judges}
        self.from_records = [it for it in self.from_records if it.name not in self.settled]
        self.by_replay = [it for it in self.by_replay if it.name not in self.settled]
        return {it.name for it in judges}


def _is_surely_off(metric: Check, scope: Mapping[str, Json]) -> bool:
    try:
        return not is_on(metric, scope)
    except NoVerdict:
        return False


def not_redone(metric: Check, why: str) -> MetricResult:
    return unmeasured(metric, f"it cannot be redone: {why}")


def built_in_metrics(recorded: RecordedTrial) -> list[MetricResult]:
    """The results of the metrics that the runner added, which no spec declares."""
    declared = {it["name"] for it in recorded.graded_spec.metrics}
    return [it for it in recorded.result.metric_results or () if it.name not in declared]
