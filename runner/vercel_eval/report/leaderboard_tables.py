"""The leaderboard as tables of text, with its notes and its pass rates by spec and tag."""

from collections.abc import Sequence

from vercel_eval.analysis.leaderboard import (
    UNKNOWN_LIMIT,
    BreakdownRow,
    Gap,
    Leaderboard,
    LeaderboardRow,
    PassCounts,
    TrialAverages,
)
from vercel_eval.analysis.statistics import PassAtK
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.report.figures import (
    aligned_intervals,
    aligned_rates,
    aligned_scores,
    board_cost_decimals,
    format_difference,
    format_dollars,
    format_interval,
    format_noise,
)
from vercel_eval.report.tables import Number, Table, UntrustedText
from vercel_eval.text import percent, plural


def leaderboard_table(board: Leaderboard) -> Table:
    """A row for each agent. A column that says nothing about any agent is left out."""
    agents = board.agents
    figures = {
        "Pass rate": [
            rate or "no graded trial" for rate in aligned_rates([it.pass_rate for it in agents])
        ],
        "95% interval": aligned_intervals([each.interval for each in agents]),
        **(_repeat_columns(board) if board.k > 1 else {}),
    }
    if any(each.mean_score != each.pass_rate for each in agents):
        figures["Score"] = aligned_scores([each.mean_score for each in agents])
    figures["Errors"] = [str(each.counts["error"]) for each in agents]
    if any(each.at_limit for each in agents):
        figures["At a limit"] = [_format_limits(each) for each in agents]
    if any(each.per_trial.tokens for each in agents):
        figures |= _usage_columns(board)
    figures["Time"] = [f"{each.per_trial.seconds:,.2f}s" for each in agents]
    against = UntrustedText(f"Against {board.baseline}") if board.baseline else "Against the best"
    rows = [
        [UntrustedText(agent.agent), *map(Number, cells), _format_comparison(agent, board)]
        for agent, *cells in zip(agents, *figures.values(), strict=True)
    ]
    return Table("Leaderboard", ["Agent", *figures, against], rows).without_empty_columns()


def _repeat_columns(board: Leaderboard) -> dict[str, list[str]]:
    repeats = [each.over_repeats for each in board.agents]
    all_pass = aligned_rates([each.pass_hat_k if each else None for each in repeats])
    return {
        f"pass^{board.k}": list(map(_with_cases_left_out, all_pass, repeats)),
        f"pass@{board.k}": aligned_rates([each.pass_at_k if each else None for each in repeats]),
    }


def _with_cases_left_out(rate: str, repeats: PassAtK | None) -> str:
    if repeats is None:
        return "too few graded"
    if not repeats.cases_left_out:
        return rate
    return f"{rate} over {repeats.cases} of {repeats.cases + repeats.cases_left_out} cases"


def _usage_columns(board: Leaderboard) -> dict[str, list[str]]:
    decimals = board_cost_decimals(board)
    return {
        "Cost a trial": [format_dollars(it.per_trial.cost_usd, decimals) for it in board.agents],
        "Total cost": [format_dollars(it.total_cost_usd, decimals) for it in board.agents],
        "Tokens": [_format_tokens(it.per_trial) for it in board.agents],
    }


def _format_limits(row: LeaderboardRow) -> str:
    """The trials that ended at a limit, as in "2 (time)" or "3 (2 time, 1 steps)"."""
    known = row.known_limits
    kinds = [f"{count} {kind}" if len(known) > 1 else kind for kind, count in known.items()]
    parts = [f"{sum(known.values())} ({', '.join(kinds)})"] if known else []
    if UNKNOWN_LIMIT in row.at_limit:
        parts.append(f"{row.at_limit[UNKNOWN_LIMIT]} unknown")
    return ", ".join(parts) or "0"


def _format_comparison(row: LeaderboardRow, board: Leaderboard) -> str:
    """How the agent compares with the baseline, or else with the best agent."""
    if len(board.agents) == 1 or row.pass_rate is None:
        return ""
    if board.baseline:
        is_baseline = row.agent == board.baseline
        return "baseline" if is_baseline else _format_gap(row.against_baseline, board)
    if row.rank is None:
        return f"not ranked: graded on {row.cases} of {board.cases} cases"
    if row.agent in board.best:
        return "tied for best" if row.tied else "best"
    return _format_gap(row.against_best, board)


def _format_gap(gap: Gap | None, board: Leaderboard) -> str:
    if gap is None:
        return "no case in common"
    words = f"{format_difference(gap)}, {format_noise(gap)}"
    return f"{words}, on {plural(gap.cases, 'shared case')}" if gap.cases < board.cases else words


def _format_tokens(averages: TrialAverages) -> str:
    return "unknown" if averages.tokens is None else f"{averages.tokens:,.0f}"


def explanations(board: Leaderboard) -> dict[str, str]:
    """A sentence for each term of the leaderboard that a reader may not know."""
    found = {}
    if board.k > 1:
        tries = f"{board.k} tries at a case"
        found[f"pass^{board.k}"] = f"pass^{board.k} is the chance that all of {tries} pass."
        found[f"pass@{board.k}"] = f"pass@{board.k} is the chance that at least one does."
    if any(each.against_baseline or each.against_best for each in board.agents):
        found["noise"] = (
            "Beyond noise: on these cases, equal agents would differ so much in at most 1 run "
            "in 20. Within noise does not mean equal."
        )
        found["95% interval"] = (
            "The interval of a rate is about new cases like these. "
            "That of a difference is about these cases."
        )
    return found


def leaderboard_notes(board: Leaderboard, trials: Sequence[TrialResult]) -> list[str]:
    """Sentences that say which trials and cases the leaderboard's figures leave out."""
    found = []
    errors = sum(each.counts["error"] for each in board.agents)
    if errors:
        found.append(f"The rates leave out {plural(errors, 'trial')} that ended in an error.")
    if board.weighs_unevenly:
        found.append(
            "A pass rate counts trials. Ranks and differences count the cases that two agents "
            "share, each with the same weight."
        )
    repeats = [each.over_repeats for each in board.agents]
    if board.k > 1 and any(each is None or each.cases_left_out for each in repeats):
        k = board.k
        found.append(f"pass^{k} and pass@{k} leave out cases with fewer than {k} graded trials.")
    retried = [trial for trial in trials if trial.attempts]
    if retried:
        attempts = plural(sum(len(trial.attempts) for trial in retried), "earlier attempt")
        found.append(
            f"{plural(len(retried), 'trial')} had to be retried. "
            f"The figures leave out {attempts} that ended in an error."
        )
    return found


def breakdown_tables(board: Leaderboard) -> list[Table]:
    """Each agent's pass rate by spec, and by tag."""
    by_spec = board.by_spec if len(board.by_spec) > 1 else []
    return [_breakdown("spec", by_spec, board), _breakdown("tag", board.by_tag, board)]


def _breakdown(by: str, entries: Sequence[BreakdownRow], board: Leaderboard) -> Table:
    agents = [each.agent for each in board.agents]
    rows = [
        [UntrustedText(each.name), *(Number(_format_counts(each.agents.get(it))) for it in agents)]
        for each in entries
    ]
    return Table(f"By {by}", [by.title(), *map(UntrustedText, agents)], rows)


def _format_counts(counts: PassCounts | None) -> str:
    if counts is None:
        return "not run"
    words = "none graded"
    if counts.graded:
        rate = percent(counts.passed / counts.graded)
        spread = f", {format_interval(counts.interval)}" if counts.interval else ""
        words = f"{rate} ({counts.passed}/{counts.graded}{spread})"
    return f"{words}, {plural(counts.errors, 'error')}" if counts.errors else words
