"""The one sentence with which a report answers its reader's question."""

from collections.abc import Callable, Sequence
from functools import partial

from vercel_eval.analysis.leaderboard import Gap, Leaderboard, LeaderboardRow
from vercel_eval.records.types.results import RunStatus
from vercel_eval.report.figures import (
    direction,
    format_difference,
    format_interval,
    format_points,
    format_value,
)
from vercel_eval.text import clip, percent, plural

Quote = Callable[[str], str]  # marks a name that a user chose, so that it stays text

_MAX_NAME = 60  # characters
_MAX_LISTED = 3  # items of one list; the tables have the rest
_BY_CASE = "when every shared case weighs the same"


def in_backticks(name: str) -> str:
    return f"`{clip(name, _MAX_NAME)}`"


def headline(board: Leaderboard, status: RunStatus, quote: Quote = in_backticks) -> str:
    """With a baseline, whether the other agents do better. Otherwise, who does best."""
    rated = [row for row in board.agents if row.pass_rate is not None]
    gaps = [(row, row.against_baseline) for row in rated if row.against_baseline]
    if not rated and any(row.cases for row in board.agents):
        return "There is no pass rate, because a regrade could not score every trial."
    if not rated:
        return "No trial has been graded yet." if status == "running" else "No trial was graded."
    if board.baseline and gaps:
        words = _against_baseline(gaps, board, quote(board.baseline), quote)
        words += _other_changes(gaps, quote) or _metric_values([row for row, _ in gaps], quote)
    elif board.baseline and len(board.agents) > 1:
        words = f"the baseline {quote(board.baseline)} shares no graded case with another agent"
    elif len(rated) == 1:
        words = _alone(rated[0], board, quote) + _metric_values(rated, quote)
    else:
        words = _among_agents(rated, board, quote)
    ungraded = [row for row in board.agents if not row.cases and row.agent != board.baseline]
    if ungraded and len(rated) > 1:
        words += f"; {_agents_are(ungraded, quote)} not graded in any trial"
    if status in ("running", "interrupted"):
        return f"{'So far' if status == 'running' else 'In an incomplete run'}, {words}."
    return f"{words[0].upper()}{words[1:]}."


def _alone(row: LeaderboardRow, board: Leaderboard, quote: Quote) -> str:
    graded = row.counts["pass"] + row.counts["fail"]
    trials = plural(graded, "trial" if graded == sum(row.counts.values()) else "graded trial")
    only = "only " if len(board.agents) > 1 else ""
    verb = "was graded, and passes" if only else "passes"
    rate = f"{percent(row.pass_rate)} ({format_interval(row.interval)})"
    return f"{only}{quote(row.agent)} {verb} {row.counts['pass']} of {trials}, or {rate}"


def _against_baseline(
    gaps: Sequence[tuple[LeaderboardRow, Gap]], board: Leaderboard, baseline: str, quote: Quote
) -> str:
    if len(gaps) == 1:
        row, gap = gaps[0]
        figures = f"{percent(gap.after)} against {percent(gap.before)}, {format_difference(gap)}"
        if gap.cases < board.cases:
            figures += f" on {plural(gap.cases, 'shared case')}"
        elif board.weighs_unevenly:
            figures += f" {_BY_CASE}"
        if gap.too_few_trials:
            return f"there are too few trials to tell {quote(row.agent)} from {baseline}: {figures}"
        if gap.beyond_noise:
            return f"{quote(row.agent)} {_passes(gap)} than {baseline}, beyond noise: {figures}"
        return f"the pass rate of {quote(row.agent)} is within noise of {baseline}: {figures}"
    if all(gap.too_few_trials for _, gap in gaps):
        return f"there are too few trials to tell any agent from {baseline}"
    clauses = [
        f"{quote(row.agent)} {_passes(gap)} ({format_points(gap.difference)})"
        for row, gap in sorted(gaps, key=lambda each: -abs(each[1].difference))
        if gap.beyond_noise
    ]
    if not clauses:
        return f"no agent's pass rate differs from that of {baseline} beyond noise"
    rest = [row for row, gap in gaps if not gap.beyond_noise]
    within = f", while {_agents_are(rest, quote)} within noise" if rest else ""
    return f"{_listed(clauses)} than {baseline}{within}"


def _passes(gap: Gap) -> str:
    return "passes more often" if gap.difference > 0 else "passes less often"


def _other_changes(gaps: Sequence[tuple[LeaderboardRow, Gap]], quote: Quote) -> str:
    """The metrics and scores that differ from the baseline's beyond noise, the losses first."""
    changes = []
    for row, gap in gaps:
        agent = quote(row.agent)
        for name, found in gap.metrics.items():
            if found.beyond_noise:
                metric = row.metrics[name]
                values = (format_value(it, metric.scale) for it in (found.after, found.before))
                what = f"{quote(name)} ({' against '.join(values)})"
                changes.append((direction(found, metric.better), agent, what))
        said = direction(gap, "higher") if gap.beyond_noise else None
        if gap.score and gap.score.beyond_noise and direction(gap.score, "higher") != said:
            changes.append((direction(gap.score, "higher"), agent, "the score"))
    changes.sort(key=lambda change: change[0] != "worse")
    clauses = [f"{agent} does {way} on {what}" for way, agent, what in changes]
    return f"; {_listed(clauses)}" if clauses else ""


def _among_agents(rated: Sequence[LeaderboardRow], board: Leaderboard, quote: Quote) -> str:
    best = [row for row in rated if row.agent in board.best]
    others = [row for row in rated if row.rank not in (1, None)]
    if len(best) + len(others) < 2:
        return "the agents share too few graded cases to be ranked"
    rates = _span([row.pass_rate or 0 for row in best], percent)
    names = _listed([quote(row.agent) for row in best])
    values = _metric_values(best, quote)
    # The reader sees every agent's pass rate, and a higher one must not go unexplained.
    lowest = min(row.pass_rate or 0 for row in best)
    higher = [row for row in rated if (row.pass_rate or 0) > lowest]
    basis = f" {_BY_CASE}," if any(row.rank for row in higher) else ""
    unranked = [row for row in higher if row.rank is None]
    aside = f"; {_agents_are(unranked, quote)} graded on too few cases to rank" if unranked else ""
    if len(best) > 1:
        return f"{names} tie for the lead{basis} and pass {rates} of trials{values}{aside}"
    close = [row for row in others if not (row.against_best and row.against_best.beyond_noise)]
    if all(row.against_best and row.against_best.too_few_trials for row in others):
        margin = "but there are too few trials to tell that from noise"
    elif close:
        margin = f"but {_agents_are(close, quote)} within noise of it"
    else:
        margin = "and its lead is beyond noise"
    return f"{names} leads{basis} and passes {rates} of trials{values}, {margin}{aside}"


def _metric_values(rows: Sequence[LeaderboardRow], quote: Quote) -> str:
    """The agents' metrics. Those that should be low come first, as they often count harm."""
    metrics = {name: metric for row in rows for name, metric in row.metrics.items()}
    clauses = []
    for name, metric in sorted(metrics.items(), key=lambda each: each[1].better != "lower"):
        own = [row.metrics[name].mean for row in rows if name in row.metrics]
        if means := [mean for mean in own if mean is not None]:
            value = _span(means, partial(format_value, scale=metric.scale))
            clauses.append(f"{quote(name)} at {value}")
    return f", with {_listed(clauses, 'more metric')}" if clauses else ""


def _span(values: Sequence[float], write: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([write(min(values)), write(max(values))]))


def _agents_are(rows: Sequence[LeaderboardRow], quote: Quote) -> str:
    return f"{_listed([quote(row.agent) for row in rows])} {'is' if len(rows) == 1 else 'are'}"


def _listed(items: Sequence[str], noun: str = "") -> str:
    """Such as `a, b and c`, or `a, b, c and 4 more`."""
    shown = list(items[:_MAX_LISTED])
    if rest := len(items[_MAX_LISTED:]):
        shown.append(plural(rest, noun) if noun else f"{rest} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
