"""Measures a trial's metrics. It comes after the verdict, so that no metric can disturb a check."""

from contextlib import suppress
from dataclasses import replace

from vercel_eval.checks.evaluation import NoVerdict, in_running_order, is_on
from vercel_eval.checks.metrics import (
    after_wreck,
    broken,
    measure,
    unmeasured,
    why_an_item_is_missing,
)
from vercel_eval.checks.protocol import Evidence
from vercel_eval.checks.reported_metrics import with_reported
from vercel_eval.errors import Fault
from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.trial_files import check_log
from vercel_eval.records.types.trials import CheckResult, MetricResult
from vercel_eval.spec.deadlines import MARGIN_SECONDS, metric_seconds
from vercel_eval.spec.model import Check
from vercel_eval.timeouts import pausable_timeout
from vercel_eval.trial.blame.attribution import find_agent_damage
from vercel_eval.trial.checking import checking_hooks, evidence_of, require_requests_delivered
from vercel_eval.trial.context import Trial
from vercel_eval.trial.states import read_states


async def measure_metrics(trial: Trial) -> None:
    """Add the metrics to the trial's result. One that breaks leaves the verdict as it is."""
    metrics = trial.spec.metrics
    evidence = evidence_of(trial, trial.sandboxes, await _final_states(trial))
    results: dict[str, CheckResult] = {result.name: result for result in trial.result.checks}
    measured: dict[str, MetricResult] = {}
    wrecked = {trial.result.wrecked} if trial.result.wrecked else set()
    for metric in in_running_order(metrics):
        trial.current_location = metric.at
        try:
            result = await _measure(trial, metric, replace(evidence, results=results), wrecked)
        except NoVerdict as error:
            result = broken(metric, str(error))
            trial.run.folder.write_log(check_log(trial.result.dir, metric.name), error.raw)
        results[metric.name] = measured[metric.name] = result
    in_order = [measured[metric.name] for metric in metrics]
    trial.result.set_metrics(with_reported(trial.spec, trial.result.checks, in_order))


async def _final_states(trial: Trial) -> JsonObject:
    """The states as the agent left them. A wrecked trial may not have got as far as reading any."""
    if "grade" in trial.readings:
        return trial.readings["grade"]
    spec = trial.spec
    lost = spec.states_of(trial.result.wrecked) if trial.result.wrecked else []
    values: JsonObject = {}
    for name, state in spec.state.items():
        if name in spec.states_of_metrics and state not in lost:
            with suppress(Fault), pausable_timeout(MARGIN_SECONDS + (state.step.timeout or 0)):
                values |= (await read_states([state], trial.step_context(), trial.scope)).values
    return values


async def _measure(
    trial: Trial, metric: Check, evidence: Evidence, wrecked: set[str]
) -> MetricResult:
    """`wrecked` has the sandboxes that the agent has broken, and gains any that are found."""
    hooks = checking_hooks(trial)
    if isinstance(known := hooks.known_result(metric), MetricResult):
        return known
    if why := why_an_item_is_missing(metric, evidence):
        return unmeasured(metric, why)
    needs = metric.test.needs
    used = {needs.grader.sandbox, *needs.grader.take} if needs.grader else set()
    if used & wrecked and is_on(metric, trial.scope):
        return after_wreck(metric, min(used & wrecked))
    # A judge's provider and a remote server are outside the sandboxes, so a wreck cannot fail them.
    uses_sandboxes = needs.live_sandboxes and needs.server not in trial.spec.servers
    try:
        result = await _measure_in_time(trial, metric, evidence, used)
    except NoVerdict as error:
        damage = await find_agent_damage(trial, error) if uses_sandboxes else None
        if damage:
            wrecked.add(damage.role)
            return after_wreck(metric, damage.role)
        if trial.result.wrecked and (uses_sandboxes or needs.results):
            return after_wreck(metric, trial.result.wrecked)
        raise
    doubt = await hooks.doubt_about_metric() if needs.live_sandboxes else None
    return unmeasured(metric, doubt) if doubt else result


async def _measure_in_time(
    trial: Trial, metric: Check, evidence: Evidence, used: set[str]
) -> MetricResult:
    """`used` names the sandboxes that the metric's grader uses. Raises `NoVerdict`."""
    limit = metric_seconds(trial.spec, metric)
    with pausable_timeout(limit):
        result, printed = await measure(metric, evidence)
        trial.run.folder.write_log(check_log(trial.result.dir, metric.name), printed)
        try:
            await require_requests_delivered(trial.sandboxes[name] for name in used)
        except Fault as fault:
            raise NoVerdict(metric, f"{metric.label}: {fault}") from fault
        return result
    raise NoVerdict(metric, f"{metric.label} did not finish within {limit:g}s")
