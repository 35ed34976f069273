"""Measures one metric. `run` and `regrade` both get their metrics' results from here."""

from msgspec import UNSET, structs

from vercel_eval.checks.evaluation import evaluate, is_on
from vercel_eval.checks.protocol import Evidence
from vercel_eval.records.types.trials import CheckResult, MetricResult
from vercel_eval.spec.model import SKIPPED, Check


async def measure(metric: Check, evidence: Evidence) -> tuple[MetricResult, str]:
    """The metric's result, and what it printed. Raises `NoVerdict`."""
    result, log, _ = await evaluate(metric, evidence, "verify")
    return _as_metric(metric, result), log


def why_an_item_is_missing(metric: Check, evidence: Evidence) -> str | None:
    """Why a metric that is on cannot combine its items, if it cannot. Raises `NoVerdict`."""
    for item in map(evidence.results.get, metric.test.needs.results):
        if isinstance(item, MetricResult) and item.is_missing and is_on(metric, evidence.scope):
            return f"`{item.name}` has no value"
    return None


def without_evidence(metric: Check, why: str) -> MetricResult:
    """The result of a metric that the agent kept from being measured."""
    return _as_metric(metric, structs.replace(_blank(metric, why), no_evidence=True))


def after_wreck(metric: Check, sandbox: str) -> MetricResult:
    """The result of a metric whose evidence was lost when the agent wrecked `sandbox`."""
    return without_evidence(metric, f"the agent broke sandbox `{sandbox}`")


def unmeasured(metric: Check, why: str) -> MetricResult:
    """The result of a metric that has no value, for a reason that is not the agent's."""
    return structs.replace(_as_metric(metric, _blank(metric, why)), measured=False)


def broken(metric: Check, why: str) -> MetricResult:
    """The result of a metric that raised `NoVerdict`."""
    return structs.replace(unmeasured(metric, why), broken=True)


def skipped(metric: Check, why: str) -> MetricResult:
    return structs.replace(unmeasured(metric, why), kind=SKIPPED, skipped=True)


def relabelled(result: MetricResult, metric: Check) -> MetricResult:
    """An earlier result of `metric`, which may have had another name, place or `better`."""
    assert metric.better
    return _at_worst(structs.replace(result, name=metric.name, at=metric.at, better=metric.better))


def _blank(metric: Check, detail: str) -> CheckResult:
    return CheckResult(
        name=metric.name,
        kind=metric.kind,
        phase="verify",
        passed=False,
        score=0.0,
        weight=0.0,
        detail=detail,
        at=metric.at,
        skipped=metric.is_off or UNSET,
    )


def _as_metric(metric: Check, result: CheckResult) -> MetricResult:
    assert metric.better
    measured = not (result.skipped or (result.no_evidence and metric.scale == "number"))
    if measured and result.no_evidence:
        result = structs.replace(result, detail=f"counted as its worse value: {result.detail}")
    fields = structs.asdict(result)
    return _at_worst(
        MetricResult(**fields, better=metric.better, scale=metric.scale, measured=measured)
    )


def _at_worst(result: MetricResult) -> MetricResult:
    """A fraction without evidence takes its worse value, so that hiding evidence never pays.

    A number has no worst value, so it is left unmeasured.
    """
    if not (result.no_evidence and result.measured):
        return result
    holds = result.better == "lower"
    return structs.replace(result, passed=holds, score=float(holds))
