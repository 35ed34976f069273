"""What the plan, `nop` and the solutions measure. Cheats are played without metrics."""

from collections.abc import Iterator
from typing import NamedTuple

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.results import AuditedCase, VariantResult
from vercel_eval.audit.variants import VariantKind
from vercel_eval.records.types.trials import MetricResult
from vercel_eval.spec.model import Check, Spec


class MetricChange(NamedTuple):
    """A metric whose value for a variant differs between the base and today. None is no value."""

    now: VariantResult
    metric: str
    values: tuple[float | None, float | None]


def value_of(result: MetricResult) -> float | None:
    return result.score if result.measured else None


def metric_findings(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    declared = [it for it in case.solutions if it.variant.solution in spec.solutions_of(case.case)]
    for metric in spec.metrics:
        found = (_finding(metric, result) for result in (*case.in_shown_order, *declared))
        if first := next(filter(None, found), None):
            yield first


def _finding(metric: Check, result: VariantResult) -> Finding | None:
    measured, label = result.metrics.get(metric.name), result.variant.label
    if measured is None:
        return None
    if measured.no_evidence:
        # Any other variant may well leave nothing to measure.
        if not (result.variant.kind is VariantKind.PLAN and result.passed):
            return None
        message = f"{metric.label} finds nothing to measure after the plan: {measured.detail}"
        hint = "mend the metric, or give it a `when` for the cases that it is meant for"
        return Finding(Level.FAULT, "metric-breaks", message, hint, metric.at, topic=metric.name)
    if measured.measured:
        return None
    if metric.test.needs.model:  # a provider's trouble is no flaw of the eval
        message = f"the harness broke on `{label}`: {measured.detail}"
        return Finding(
            Level.ERROR, "harness", message, "this says nothing about the eval", metric.at
        )
    message = f"a metric breaks on `{label}`: {measured.detail}"
    hint = "that leaves the metric without a value, and makes a run an error"
    return Finding(Level.FAULT, "metric-breaks", message, hint, metric.at, topic=metric.name)


def changed_metrics(now: VariantResult, before: VariantResult) -> Iterator[MetricChange]:
    """The metrics that both revisions apply to a variant, and whose values differ."""
    for name, result in now.metrics.items():
        if name in before.metrics:
            values = value_of(before.metrics[name]), value_of(result)
            if values[0] != values[1]:
                yield MetricChange(now, name, values)
