"""The one sentence with which a report answers its reader's question."""

from collections.abc import Callable, Sequence

from vercel_eval.analysis.leaderboard import Gap, Leaderboard, LeaderboardRow
from vercel_eval.records.types.results import RunStatus
from vercel_eval.report.figures import (
    direction,
    format_difference,
    format_interval,
    format_points,
    format_value,
)
from vercel_eval.text import clip, format_score, percent, plural

Quote = Callable[[str], str]  # marks a name that a user chose, so that it stays text

_MAX_NAME = 60  # characters
_MAX_LISTED = 3  # items of one list; the tables have the rest
_MAX_METRICS = 3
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
        answer = _against_baseline(gaps, board, quote(board.baseline), quote)
    elif board.baseline and len(board.agents) > 1:
        answer = f"the baseline {quote(board.baseline)} shares no graded case with another agent"
    elif len(rated) == 1:
        answer = _alone(rated[0], quote)
    else:
        answer = _among_agents(rated, board, quote)
    subjects = [row for row, _ in gaps] or rated
    metrics = _other_changes(gaps, quote) or _worst_metrics(subjects, board, quote)
    clauses = [answer, _listed(metrics[:_MAX_METRICS]) if metrics else ""]
    if ungraded := [row for row in board.agents if not row.cases]:
        clauses.append(f"{_agents_are(ungraded, quote)} without a graded trial")
    words = "; ".join(filter(None, clauses))
    if status in ("running", "interrupted"):
        return f"{'So far' if status == 'running' else 'In an incomplete run'}, {words}."
    return f"{words[0].upper()}{words[1:]}."


def _alone(row: LeaderboardRow, quote: Quote) -> str:
    graded = row.counts["pass"] + row.counts["fail"]
    trials = plural(graded, "trial" if graded == sum(row.counts.values()) else "graded trial")
    rate = f"{percent(row.pass_rate)} ({format_interval(row.interval)})"
    return f"{quote(row.agent)} passes {row.counts['pass']} of {trials}, or {rate}"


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


def _other_changes(gaps: Sequence[tuple[LeaderboardRow, Gap]], quote: Quote) -> list[str]:
    """The metrics and scores that differ from the baseline's beyond noise, the losses first."""
    changes = []
    for row, gap in gaps:
        for name, found in gap.metrics.items():
            if found.beyond_noise:
                metric = row.metrics[name]
                values = [format_value(it, metric.scale) for it in (found.after, found.before)]
                changes.append((direction(found, metric.better), row, quote(name), values))
        said = direction(gap, "higher") if gap.beyond_noise else None
        if gap.score and gap.score.beyond_noise and direction(gap.score, "higher") != said:
            values = [format_score(gap.score.after), format_score(gap.score.before)]
            changes.append((direction(gap.score, "higher"), row, "the score", values))
    changes.sort(key=lambda change: change[0] != "worse")
    return [
        f"{quote(row.agent)} does {way} on {what} ({' against '.join(values)})"
        for way, row, what, values in changes
    ]


def _among_agents(rated: Sequence[LeaderboardRow], board: Leaderboard, quote: Quote) -> str:
    best = [row for row in rated if row.agent in board.best]
    others = [row for row in rated if row.rank not in (1, None)]
    if len(best) + len(others) < 2:
        return "the agents share too few graded cases to be ranked"
    best_rates = sorted(row.pass_rate or 0 for row in best)
    rates = " to ".join(dict.fromkeys(map(percent, (best_rates[0], best_rates[-1]))))
    names = _listed([quote(row.agent) for row in best])
    # The reader sees every agent's pass rate, and a higher one must not go unexplained.
    higher = [row for row in rated if (row.pass_rate or 0) > best_rates[0]]
    basis = f" {_BY_CASE}," if any(row.rank for row in higher) else ""
    unranked = [row for row in higher if row.rank is None]
    aside = f"; {_agents_are(unranked, quote)} graded on too few cases to rank" if unranked else ""
    if len(best) > 1:
        return f"{names} tie for the lead{basis} and pass {rates} of trials{aside}"
    close = [row for row in others if not (row.against_best and row.against_best.beyond_noise)]
    if all(row.against_best and row.against_best.too_few_trials for row in others):
        margin = "but there are too few trials to tell that from noise"
    elif close:
        margin = f"but {_agents_are(close, quote)} within noise of it"
    else:
        margin = "and its lead is beyond noise"
    return f"{names} leads{basis} and passes {rates} of trials, {margin}{aside}"


def _worst_metrics(rows: Sequence[LeaderboardRow], board: Leaderboard, quote: Quote) -> list[str]:
    """Each metric's worst mean. Those that should be low come first, as they often count harm."""
    clauses = []
    for name in board.metrics:
        own = {row.agent: row.metrics[name] for row in rows if name in row.metrics}
        means = {agent: each.mean for agent, each in own.items() if each.mean is not None}
        if not means:
            continue
        metric = next(iter(own.values()))
        worst = (max if metric.better == "lower" else min)(means.values())
        agents = [quote(agent) for agent, mean in means.items() if mean == worst]
        owners = f" for {_listed(agents)}" if len(board.agents) > 1 else ""
        value = format_value(worst, metric.scale)
        clauses.append((metric.better, f"{quote(name)} is {value}{owners}"))
    return [words for _, words in sorted(clauses, key=lambda each: each[0] != "lower")]


def _agents_are(rows: Sequence[LeaderboardRow], quote: Quote) -> str:
    return f"{_listed([quote(row.agent) for row in rows])} {'is' if len(rows) == 1 else 'are'}"


def _listed(items: Sequence[str]) -> str:
    """Such as `a, b and c`, or `a, b, c and 4 more`."""
    shown = list(items[:_MAX_LISTED])
    if len(items) > _MAX_LISTED:
        shown.append(f"{len(items) - _MAX_LISTED} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
