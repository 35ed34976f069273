"""Who is best: the agents in the order of their pass rates, overall and by spec and tag."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from msgspec import Struct

from vercel_eval.analysis.pairing import match_cases, paired_test
from vercel_eval.analysis.statistics import (
    GRADED,
    OverRepeats,
    by_case,
    count_statuses,
    describe,
    group_by,
    over_repeats,
)
from vercel_eval.records.types.results import Interval
from vercel_eval.records.types.transcript import SCRIPTED_AGENTS
from vercel_eval.records.types.trials import Status, TrialResult
from vercel_eval.records.types.usage import Usage


class Effort(Struct, frozen=True, kw_only=True):
    """The mean for one trial. Tokens and cost are the agent's own, and None if not known."""

    tokens: float | None
    cost_usd: float | None
    seconds: float


class Gap(Struct, frozen=True, kw_only=True):
    """An agent against the best one, on the cases that were graded for both."""

    difference: float
    cases: int
    p_value: float | None
    beyond_noise: bool | None


class Standing(Struct, frozen=True, kw_only=True):
    agent: str
    rank: int | None  # equal rates share one; None without a graded trial
    cases: int  # with a graded trial
    counts: dict[Status, int]
    pass_rate: float | None
    interval: Interval | None
    pass_rate_with_errors: float | None
    mean_score: float | None
    over_repeats: OverRepeats | None
    per_trial: Effort
    against_best: Gap | None  # None for the first, and for one that shares no case with it


class Share(Struct, frozen=True, kw_only=True):
    passed: int
    graded: int
    errors: int


class Slice(Struct, frozen=True, kw_only=True):
    """The trials of one spec, or with one tag."""

    name: str
    agents: dict[str, Share]


class Leaderboard(Struct, frozen=True, kw_only=True):
    k: int  # of `over_repeats`: the most graded trials that any agent has at a case
    agents: list[Standing]
    by_spec: list[Slice]
    by_tag: list[Slice]


def leaderboard(trials: Sequence[TrialResult]) -> Leaderboard:
    by_agent = group_by(trials, lambda trial: trial.entrant)
    k = max([1, *(_share(case).graded for case in by_case(trials))])
    rates = {agent: _order_of(own) for agent, own in by_agent.items()}
    order = sorted(by_agent, key=lambda agent: -rates[agent])
    standings = []
    for agent in order:
        rank = 1 + len([rate for rate in rates.values() if rate > rates[agent]])
        best = [] if agent == order[0] else by_agent[order[0]]
        standings.append(_standing(by_agent[agent], rank, k, best))
    return Leaderboard(
        k=k,
        agents=standings,
        by_spec=_slices(trials, lambda trial: [trial.spec]),
        by_tag=_slices(trials, lambda trial: trial.tags or []),
    )


def effort(trials: Sequence[TrialResult]) -> Effort:
    """`trials` are those of one agent, and there is at least one."""
    seconds = fmean(trial.seconds for trial in trials)
    used = [trial.usage["agent"] for trial in trials if "agent" in trial.usage]
    if not used:
        nothing = 0 if trials[0].agent in SCRIPTED_AGENTS else None
        return Effort(tokens=nothing, cost_usd=nothing, seconds=seconds)
    total = sum(used, Usage())
    return Effort(
        tokens=(total.prompt_tokens + total.completion_tokens) / len(used),
        cost_usd=None if total.cost_usd is None else total.cost_usd / len(used),
        seconds=seconds,
    )


def _order_of(trials: Sequence[TrialResult]) -> float:
    """The pass rate, or less than any rate if there is none."""
    share = _share(trials)
    return share.passed / share.graded if share.graded else -1


def _standing(
    trials: Sequence[TrialResult], rank: int, k: int, best: Sequence[TrialResult]
) -> Standing:
    figures = describe(trials)
    return Standing(
        agent=trials[0].entrant,
        rank=None if figures.pass_rate is None else rank,
        cases=len({(trial.spec, trial.case) for trial in trials if trial.status in GRADED}),
        counts=figures.counts,
        pass_rate=figures.pass_rate,
        interval=figures.intervals.pass_rate,
        pass_rate_with_errors=figures.pass_rate_with_errors,
        mean_score=figures.mean_score,
        over_repeats=over_repeats(trials, k),
        per_trial=effort(trials),
        against_best=_gap(best, trials),
    )


def _gap(best: Sequence[TrialResult], trials: Sequence[TrialResult]) -> Gap | None:
    matches, _ = match_cases(best, trials, across_agents=True)
    if not matches:
        return None
    test = paired_test(matches)
    return Gap(
        difference=float(sum(match.difference for match in matches) / len(matches)),
        cases=test.cases,
        p_value=test.p_value,
        beyond_noise=test.beyond_noise,
    )


def _share(trials: Sequence[TrialResult]) -> Share:
    counts = count_statuses(trials)
    graded = sum(count for status, count in counts.items() if status in GRADED)
    return Share(passed=counts["pass"], graded=graded, errors=counts["error"])


def _slices(
    trials: Sequence[TrialResult], names_of: Callable[[TrialResult], Iterable[str]]
) -> list[Slice]:
    members = defaultdict(list)
    for trial in trials:
        for name in names_of(trial):
            members[name].append(trial)
    slices = []
    for name in sorted(members):
        by_agent = group_by(members[name], lambda trial: trial.entrant)
        shares = {agent: _share(own) for agent, own in by_agent.items()}
        slices.append(Slice(name=name, agents=shares))
    return slices
