"""Ranks the agents by their pass rates, overall and by spec and tag."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from math import comb, inf, isclose, lcm
from statistics import fmean

from msgspec import UNSET, Struct
from msgspec.structs import asdict

from vercel_eval.analysis.differences import Difference, estimate_differences, pair_values
from vercel_eval.analysis.measures import PASS_RATE, SCORE, Case, Measure, Values, values_of
from vercel_eval.analysis.metric_names import with_distinct_metrics
from vercel_eval.analysis.statistics import (
    GRADED_STATUSES,
    MIN_GRADED_SHARE,
    PassAtK,
    by_case,
    compute_statistics,
    count_graded,
    count_statuses,
    estimate_pass_at_k,
    group_by,
    is_biased_by_regrade,
    pass_rate_interval,
    summarize_metrics,
    usage_by_role,
)
from vercel_eval.records.types.results import Interval, MetricSummary
from vercel_eval.records.types.transcript import SCRIPTED_AGENTS
from vercel_eval.records.types.trials import Status, TrialResult
from vercel_eval.records.types.usage import Usage

UNKNOWN_LIMIT = "unknown"


class TrialAverages(Struct, frozen=True, kw_only=True):
    """The agent's own means per trial. Tokens and cost are None if they are not known."""

    tokens: float | None
    cost_usd: float | None
    seconds: float  # without builds, grading and waits


class Gap(Difference, frozen=True, kw_only=True):
    """How an agent's pass rate differs from another agent's, and how its other figures do."""

    score: Difference | None
    metrics: dict[str, Difference]


class LeaderboardRow(Struct, frozen=True, kw_only=True):
    """One agent's figures."""

    agent: str
    rank: int | None  # None for an agent that was graded on too few of the cases
    tied: bool  # another agent has the same rank
    cases: int  # how many cases have a graded trial
    counts: dict[Status, int]
    # By kind of limit, the trials that ended at it. `unknown` counts the agents that stopped early
    # in a run of an earlier release, which did not record whether a limit was the cause.
    at_limit: dict[str, int]
    pass_rate: float | None
    interval: Interval | None
    pass_rate_with_errors: float | None
    mean_score: float | None
    score_interval: Interval | None
    metrics: dict[str, MetricSummary]
    over_repeats: PassAtK | None
    per_trial: TrialAverages
    total_cost_usd: float | None  # of the agent alone; None if it is not known
    against_best: Gap | None  # None for the first agent, or if no case is shared
    against_baseline: Gap | None  # None for the baseline, or if no case is shared

    @property
    def known_limits(self) -> dict[str, int]:
        return {kind: count for kind, count in self.at_limit.items() if kind != UNKNOWN_LIMIT}


class PassCounts(Struct, frozen=True, kw_only=True):
    passed: int
    graded: int
    errors: int
    interval: Interval | None  # of the pass rate
    metrics: dict[str, MetricSummary]


class BreakdownRow(Struct, frozen=True, kw_only=True):
    """Each agent's counts on one spec, or on the trials with one tag."""

    name: str
    agents: dict[str, PassCounts]


class Leaderboard(Struct, frozen=True, kw_only=True):
    k: int  # for pass@k and pass^k: the most graded trials that any agent has at a case
    cases: int  # how many cases were graded for any agent
    best: list[str]  # the agents of rank 1
    baseline: str | None
    metrics: list[str]  # the names of the metrics that any agent has
    agents: list[LeaderboardRow]
    by_spec: list[BreakdownRow]
    by_tag: list[BreakdownRow]

    @property
    def weighs_unevenly(self) -> bool:
        """Whether the pass rates, which weigh trials, differ from those that the gaps compare."""
        if not self.agents:
            return False
        other = next((row for row in self.agents if row.agent == self.baseline), self.agents[0])
        for row in self.agents:
            if gap := row.against_baseline if self.baseline else row.against_best:
                pairs = (gap.before, other.pass_rate), (gap.after, row.pass_rate)
                if not all(isclose(compared, rate or 0) for compared, rate in pairs):
                    return True
        return False


def leaderboard(trials: Sequence[TrialResult], baseline: str | None = None) -> Leaderboard:
    """The agents from best to worst. `baseline` is the label of one of them."""
    trials = with_distinct_metrics(trials)
    by_agent = group_by(trials, lambda trial: trial.agent_label)
    k = max([1, *(count_graded(case) for case in by_case(trials))])
    values = {
        agent: values_of(own, in_detail=False)
        for agent, own in by_agent.items()
        if count_graded(own) and not is_biased_by_regrade(own)
    }
    cases = _count_graded_cases(trials)
    ranks = _ranks({agent: own[PASS_RATE] for agent, own in values.items()}, cases)
    order = sorted(by_agent, key=lambda agent: (ranks.get(agent, inf), agent not in values))
    against_best = _gaps(values, order[0], is_picked=True) if ranks else {}
    against_baseline = {}
    if baseline is not None and baseline in values:
        against_baseline = _gaps(values, baseline, is_picked=False)
    rows = [
        _leaderboard_row(
            by_agent[agent], ranks, k, against_best.get(agent), against_baseline.get(agent)
        )
        for agent in order
    ]
    names = (metric.name for trial in trials for metric in trial.metric_results or [])
    return Leaderboard(
        k=k,
        cases=cases,
        best=[row.agent for row in rows if row.rank == 1],
        baseline=baseline if baseline in by_agent else None,
        metrics=[name for name in dict.fromkeys(names) if any(name in row.metrics for row in rows)],
        agents=rows,
        by_spec=_breakdown(trials, lambda trial: [trial.spec]),
        by_tag=_breakdown(trials, lambda trial: trial.tags or []),
    )


def _ranks(passes: Mapping[str, Mapping[Case, Sequence[float]]], cases: int) -> dict[str, int]:
    """Rank the agents that were graded on enough of the `cases`, by how many others beat them.

    Two agents are compared on the cases that both have, so skipping a hard case gains nothing, and
    the cases that one agent lacks still count between the others.
    """
    # Whole numbers keep ties exact.
    scale = lcm(*{len(case) for own in passes.values() for case in own.values()})
    rates = {
        agent: {case: int(sum(values)) * scale // len(values) for case, values in own.items()}
        for agent, own in passes.items()
        if len(own) >= cases * MIN_GRADED_SHARE
    }

    def beats(one: Mapping[Case, int], other: Mapping[Case, int]) -> bool:
        return sum(rate - other[case] for case, rate in one.items() if case in other) > 0

    defeats = {
        agent: sum(beats(other, own) for other in rates.values()) for agent, own in rates.items()
    }
    return {
        agent: 1 + sum(other < own for other in defeats.values()) for agent, own in defeats.items()
    }


def _gaps(values: Mapping[str, Values], reference: str, *, is_picked: bool) -> dict[str, Gap]:
    """How each other agent differs from `reference`. `is_picked` if it was chosen as the best."""
    others = [agent for agent in values if agent != reference]
    samples = {
        (agent, sample.measure): sample
        for agent in others
        for sample in pair_values(values[reference], values[agent])
    }
    # Any agent could have come first, so the pairs among the others count as comparisons too.
    untested = comb(len(others), 2) * _count_measures(values.values()) if is_picked else 0
    by_agent: dict[str, dict[Measure, Difference]] = defaultdict(dict)
    for (agent, measure), found in estimate_differences(samples, untested=untested).items():
        by_agent[agent][measure] = found
    return {
        agent: Gap(
            **asdict(own[PASS_RATE]),
            score=own.get(SCORE),
            metrics={measure.name: found for measure, found in own.items() if measure.name},
        )
        for agent, own in by_agent.items()
    }


def _count_measures(agents: Collection[Values]) -> int:
    """How many measures there are. A score that only repeats the verdict does not count."""
    measures = {measure for own in agents for measure in own}
    if all(own.get(SCORE) == own[PASS_RATE] for own in agents):
        measures.remove(SCORE)
    return len(measures)


def trial_averages(trials: Sequence[TrialResult]) -> TrialAverages:
    """The means over `trials`, which must be of one agent and not empty."""
    times = [time for time in map(_agent_seconds, trials) if time is not None]
    seconds = fmean(times) if times else 0.0
    used = [trial.usage["agent"] for trial in trials if "agent" in trial.usage]
    if not used:
        known_zero = 0 if trials[0].agent in SCRIPTED_AGENTS else None
        return TrialAverages(tokens=known_zero, cost_usd=known_zero, seconds=seconds)
    total = sum(used, Usage())
    return TrialAverages(
        tokens=(total.prompt_tokens + total.completion_tokens) / len(used),
        cost_usd=None if total.cost_usd is None else total.cost_usd / len(used),
        seconds=seconds,
    )


def _agent_seconds(trial: TrialResult) -> float | None:
    """The agent's own time, or None if it never started."""
    if trial.agent_seconds is not UNSET:
        return trial.agent_seconds
    # Earlier releases recorded only the time of the phase in which the agent ran.
    ran = (phase for phase in trial.phases if phase.name == "run" and phase.status != "skipped")
    return next((phase.seconds for phase in ran), None)


def _total_cost(trials: Sequence[TrialResult]) -> float | None:
    usage = usage_by_role(trials).get("agent")
    if usage is None:
        return 0.0 if trials[0].agent in SCRIPTED_AGENTS else None
    return usage.cost_usd


def _count_graded_cases(trials: Iterable[TrialResult]) -> int:
    return len({(trial.spec, trial.case) for trial in trials if trial.status in GRADED_STATUSES})


def _leaderboard_row(
    trials: Sequence[TrialResult],
    ranks: Mapping[str, int],
    k: int,
    against_best: Gap | None,
    against_baseline: Gap | None,
) -> LeaderboardRow:
    figures = compute_statistics(trials)
    rank = ranks.get(trials[0].agent_label)
    return LeaderboardRow(
        agent=trials[0].agent_label,
        rank=rank,
        tied=sum(other == rank for other in ranks.values()) > 1,
        cases=_count_graded_cases(trials),
        counts=figures.counts,
        at_limit=_count_limits(trials),
        pass_rate=figures.pass_rate,
        interval=figures.intervals.pass_rate,
        pass_rate_with_errors=figures.pass_rate_with_errors,
        mean_score=figures.mean_score,
        score_interval=figures.intervals.mean_score,
        metrics=figures.metrics,
        over_repeats=estimate_pass_at_k(trials, k),
        per_trial=trial_averages(trials),
        total_cost_usd=_total_cost(trials),
        against_best=against_best,
        against_baseline=against_baseline,
    )


def _count_limits(trials: Sequence[TrialResult]) -> dict[str, int]:
    stopped = [trial.limit_reached for trial in trials if trial.agent_ended]
    kinds = [UNKNOWN_LIMIT if limit is UNSET else limit for limit in stopped]
    return dict(Counter(filter(None, kinds)).most_common())


def _pass_counts(trials: Sequence[TrialResult]) -> PassCounts:
    counts = count_statuses(trials)
    return PassCounts(
        passed=counts["pass"],
        graded=count_graded(trials),
        errors=counts["error"],
        interval=pass_rate_interval(trials),
        metrics=summarize_metrics(trials),
    )


def _breakdown(
    trials: Sequence[TrialResult], names_of: Callable[[TrialResult], Iterable[str]]
) -> list[BreakdownRow]:
    members = defaultdict(list)
    for trial in trials:
        for name in names_of(trial):
            members[name].append(trial)
    rows = []
    for name in sorted(members):
        by_agent = group_by(members[name], lambda trial: trial.agent_label)
        counts = {agent: _pass_counts(own) for agent, own in by_agent.items()}
        rows.append(BreakdownRow(name=name, agents=counts))
    return rows
