"""Computes the statistics of trials. Every run does so, so this must take only linear time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from fractions import Fraction
from math import comb, fsum
from typing import NamedTuple, TypeVar

from msgspec import UNSET, Struct
from msgspec.structs import asdict

from vercel_eval.analysis.intervals import interval, mean_of, number_interval
from vercel_eval.analysis.metric_names import with_distinct_metrics
from vercel_eval.records.types.results import (
    AgentStatistics,
    CheckTally,
    Interval,
    Intervals,
    MetricSummary,
    Seconds,
    SpecAgentStatistics,
    Statistics,
    Summary,
)
from vercel_eval.records.types.transcript import SCRIPTED_AGENTS
from vercel_eval.records.types.trials import STATUSES, MetricResult, Scale, Status, TrialResult
from vercel_eval.records.types.usage import Usage

Key = TypeVar("Key", bound=Hashable)

GRADED_STATUSES = ("pass", "fail")
# An agent must be graded on this share of the cases to be ranked, or to pass a gate.
MIN_GRADED_SHARE = Fraction(4, 5)
_USUAL_KS = (1, 2, 3, 4, 5, 10, 20, 50, 100)  # for pass@k; every k would take quadratic time
_SECONDS_DIGITS = 6  # or the errors of binary fractions would show in the records


class PassAtK(Struct, frozen=True, kw_only=True):
    """The chances that any of k trials of a case passes (pass@k), and that all do (pass^k)."""

    pass_at_k: float | None
    pass_hat_k: float | None
    cases: int
    cases_left_out: int  # cases with fewer than k graded trials


class _Estimate(NamedTuple):
    mean: float | None
    bounds: Interval | None


class _Repeats(NamedTuple):
    """How the trials of one agent on one case went."""

    graded: int
    passed: int


def summarize(trials: Sequence[TrialResult]) -> Summary:
    """The statistics of all `trials`, of each agent, and of each agent on each spec."""
    trials = with_distinct_metrics(trials)
    by_spec = group_by(trials, lambda trial: (trial.spec, trial.agent_label))
    groups = None
    if len(by_spec) > 1:
        groups = [
            SpecAgentStatistics(spec=spec, agent=agent, **asdict(compute_statistics(members)))
            for (spec, agent), members in by_spec.items()
        ]
    agents = [
        AgentStatistics(agent=agent, **asdict(compute_statistics(members)))
        for agent, members in group_by(trials, lambda trial: trial.agent_label).items()
    ]
    return Summary(groups=groups, agents=agents, **asdict(compute_statistics(trials)))


def estimate_pass_at_k(trials: Sequence[TrialResult], k: int) -> PassAtK | None:
    """pass@k and pass^k over the cases with at least k graded trials. None without such a case."""
    cases = [_count_repeats(case) for case in by_case(trials)]
    enough = Counter(case for case in cases if case.graded >= k)
    if not enough or is_biased_by_regrade(trials):
        return None
    return PassAtK(
        pass_at_k=_mean_chance(_any_passes, enough, k),
        pass_hat_k=_mean_chance(_all_pass, enough, k),
        cases=enough.total(),
        cases_left_out=len(cases) - enough.total(),
    )


def is_biased_by_regrade(trials: Iterable[TrialResult]) -> bool:
    """Whether a regrade could not score some trial, in which case no rate is given.

    Which trials a regrade loses depends on how they went, so the other trials are a biased sample.
    """
    return any(trial.lost_in_regrade for trial in trials)


def by_case(trials: Iterable[TrialResult]) -> list[list[TrialResult]]:
    """The trials, grouped so that a group holds the repeats of one agent on one case."""
    return list(
        group_by(trials, lambda trial: (trial.spec, trial.case, trial.agent_label)).values()
    )


def group_by(
    trials: Iterable[TrialResult], key: Callable[[TrialResult], Key]
) -> dict[Key, list[TrialResult]]:
    """The trials under their keys, in the order in which the keys first appear."""
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return dict(groups)


def count_statuses(trials: Iterable[TrialResult]) -> dict[Status, int]:
    """How many trials have each status, from the best status to the worst."""
    counts = Counter(trial.status for trial in trials)
    return {status: counts[status] for status in STATUSES}


def count_graded(trials: Iterable[TrialResult]) -> int:
    return sum(trial.status in GRADED_STATUSES for trial in trials)


def compute_statistics(trials: Sequence[TrialResult]) -> Statistics:
    rated = () if is_biased_by_regrade(trials) else trials
    pass_rate = _estimate(rated, _pass_if_graded)
    with_errors = _estimate(rated, _pass_if_ended)
    score = _estimate(rated, lambda trial: trial.score)
    cases = by_case(rated)
    repeats = Counter(_count_repeats(case) for case in cases)
    ks = _ks_up_to(max((len(case) for case in cases), default=0))
    return Statistics(
        counts=count_statuses(trials),
        pass_rate=pass_rate.mean,
        pass_rate_with_errors=with_errors.mean,
        mean_score=score.mean,
        intervals=Intervals(
            pass_rate=pass_rate.bounds,
            pass_rate_with_errors=with_errors.bounds,
            mean_score=score.bounds,
        ),
        pass_at_k={str(k): _mean_chance(_any_passes, repeats, k) for k in ks},
        pass_hat_k={str(k): _mean_chance(_all_pass, repeats, k) for k in ks},
        checks=_tally_checks(trials),
        metrics=summarize_metrics(trials),
        seconds=_seconds(trials),
        usage=usage_by_role(trials),
        usage_leaves_out=_unmetered_agents(trials) or UNSET,
    )


def _pass_if_graded(trial: TrialResult) -> float | None:
    if trial.status not in GRADED_STATUSES:
        return None
    return 1.0 if trial.status == "pass" else 0.0


def _pass_if_ended(trial: TrialResult) -> float | None:
    if trial.status == "interrupted":
        return None
    return 1.0 if trial.status == "pass" else 0.0


def _estimate(
    trials: Sequence[TrialResult], value_of: Callable[[TrialResult], float | None]
) -> _Estimate:
    """The mean of a value and its interval. A trial whose value is None does not count."""
    values = defaultdict(list)
    for trial in trials:
        value = value_of(trial)
        if value is not None:
            values[trial.spec, trial.case].append(value)
    if not values:
        return _Estimate(None, None)
    cases = list(values.values())
    return _Estimate(mean_of(cases), interval(cases))


def _count_repeats(case: Sequence[TrialResult]) -> _Repeats:
    counts = count_statuses(case)
    return _Repeats(graded=counts["pass"] + counts["fail"], passed=counts["pass"])


def _ks_up_to(most_repeats: int) -> list[int]:
    """The values of k for which pass@k and pass^k are given."""
    if not most_repeats:
        return []
    smaller = [k for k in _USUAL_KS if k < most_repeats]
    return [*smaller, most_repeats]


def _any_passes(case: _Repeats, k: int) -> float:
    """The chance that at least one of k trials, drawn from the case's graded trials, passes."""
    return 1 - comb(case.graded - case.passed, k) / comb(case.graded, k)


def _all_pass(case: _Repeats, k: int) -> float:
    """The chance that all of k trials, drawn from the case's graded trials, pass."""
    return comb(case.passed, k) / comb(case.graded, k)


def _mean_chance(
    chance: Callable[[_Repeats, int], float], cases: Counter[_Repeats], k: int
) -> float | None:
    """The mean of `chance` over the cases, or None if a case has fewer than k graded trials."""
    if any(case.graded < k for case in cases):
        return None
    return fsum(times * chance(case, k) for case, times in cases.items()) / cases.total()


def _tally_checks(trials: Sequence[TrialResult]) -> list[CheckTally]:
    outcomes = defaultdict(list)
    for trial in trials:
        for check in trial.applied_checks:
            outcomes[trial.spec, check.name].append(check.passed)
    return [
        CheckTally(spec=spec, name=name, passed=passes.count(True), total=len(passes))
        for (spec, name), passes in outcomes.items()
    ]


def pass_rate_interval(trials: Sequence[TrialResult]) -> Interval | None:
    return None if is_biased_by_regrade(trials) else _estimate(trials, _pass_if_graded).bounds


def summarize_metrics(trials: Sequence[TrialResult]) -> dict[str, MetricSummary]:
    """By name, each metric that was on in a graded trial."""
    results: dict[str, dict[tuple[str, str], list[MetricResult]]] = {}
    for trial in trials:
        if trial.status in GRADED_STATUSES:
            for metric in trial.metric_results or []:
                cases = results.setdefault(metric.name, defaultdict(list))
                if not metric.skipped:
                    cases[trial.spec, trial.case].append(metric)
    is_biased = is_biased_by_regrade(trials)
    return {
        name: _summarize_metric(list(cases.values()), is_biased)
        for name, cases in results.items()
        if cases
    }


def _summarize_metric(cases: Sequence[Sequence[MetricResult]], is_biased: bool) -> MetricSummary:
    results = [metric for case in cases for metric in case]
    values = [[metric.score for metric in case if metric.measured] for case in cases]
    values = [case for case in values if case]
    count = sum(map(len, values))
    scale: Scale = "number" if any(each.scale == "number" for each in results) else "fraction"
    estimate = _Estimate(None, None)
    if values and not is_biased:
        # A number that is only ever 0 or 1, such as a reward, varies as a rate does.
        is_rate = scale == "fraction" or all(it in (0, 1) for case in values for it in case)
        bounds = interval(values) if is_rate else number_interval(values)
        estimate = _Estimate(mean_of(values), bounds)
    return MetricSummary(
        mean=estimate.mean,
        interval=estimate.bounds,
        count=count,
        unmeasured=len(results) - count,
        no_evidence=sum(bool(each.measured and each.no_evidence) for each in results),
        better=results[0].better,
        scale=scale,
    )


def _seconds(trials: Sequence[TrialResult]) -> Seconds:
    total = fsum(trial.seconds for trial in trials)
    mean = round(total / len(trials), _SECONDS_DIGITS) if trials else None
    return Seconds(total=round(total, _SECONDS_DIGITS), mean=mean)


def _unmetered_agents(trials: Sequence[TrialResult]) -> list[str]:
    """The agents that reported no usage. Empty if no trial has usage, as no total is shown."""
    if not any(trial.usage for trial in trials):
        return []
    unmetered = {
        trial.agent
        for trial in trials
        if trial.status in GRADED_STATUSES and "agent" not in trial.usage
    }
    return sorted(unmetered.difference(SCRIPTED_AGENTS))


def usage_by_role(trials: Iterable[TrialResult]) -> dict[str, Usage]:
    totals: dict[str, Usage] = {}
    for trial in trials:
        for role, usage in trial.usage.items():
            totals[role] = totals.get(role, Usage()) + usage
    return totals
