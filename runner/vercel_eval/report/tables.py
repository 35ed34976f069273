"""A table of words, which each format draws in its own way."""

from collections.abc import Sequence
from typing import NamedTuple

from vercel_eval.analysis.findings import CaseOutcome, Cause, Findings
from vercel_eval.analysis.leaderboard import (
    BreakdownRow,
    Leaderboard,
    LeaderboardRow,
    PassCounts,
    TrialAverages,
)
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.report.terminal.screen import Screen, Span
from vercel_eval.text import clip, format_score, percent, plural

_MAX_CELL = 100


class UntrustedText(str):
    """Text that a user or an agent wrote, which Markdown must be kept from reading."""


class Table(NamedTuple):
    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def without_empty_columns(self) -> "Table":
        kept = [index for index in range(len(self.columns)) if any(row[index] for row in self.rows)]
        rows = [[row[index] for index in kept] for row in self.rows]
        return Table(self.heading, [self.columns[index] for index in kept], rows)


def show_table(screen: Screen, table: Table, most: int) -> None:
    """Print the first `most` rows after an empty line, or nothing if there are none."""
    if not table.rows:
        return
    rows: list[list[Span]] = [[(clip(title, _MAX_CELL), "dim") for title in table.columns]]
    rows += [[clip(cell, _MAX_CELL) for cell in row] for row in table.rows[:most]]
    screen.line()
    screen.line((table.heading, "bold"))
    screen.table(rows, "  ")
    if len(table.rows) > most:
        screen.line(f"  … and {len(table.rows) - most} more")


_CAUSE_PREFIXES = {"check": "check:", "error": "error in", "stopped": "stopped early:"}


def leaderboard_table(board: Leaderboard) -> Table:
    """A column that says nothing of any agent is left out."""
    columns = [
        "Agent",
        "Pass rate (95%)",
        f"pass^{board.k}",
        f"pass@{board.k}",
        "Score",
        "Errors",
        "Cost a trial",
        "Tokens",
        "Time",
        "Against the best",
    ]
    is_metered = any(each.per_trial.tokens for each in board.agents)
    rows = [
        [
            UntrustedText(each.agent),
            _format_rate(each),
            _format_pass_hat_k(each) if board.k > 1 else "",
            percent(each.over_repeats.pass_at_k) if board.k > 1 and each.over_repeats else "",
            format_score(each.mean_score),
            str(each.counts["error"]),
            format_cost(each.per_trial) if is_metered else "",
            _format_tokens(each.per_trial) if is_metered else "",
            f"{each.per_trial.seconds:.2f}s",
            _format_gap(each, board),
        ]
        for each in board.agents
    ]
    return Table("Leaderboard", columns, rows).without_empty_columns()


def _format_rate(standing: LeaderboardRow) -> str:
    if not standing.interval:
        return "no graded trial"
    lower, upper = standing.interval
    return f"{percent(standing.pass_rate)} ({percent(lower)} to {percent(upper)})"


def format_cost(effort: TrialAverages) -> str:
    if effort.cost_usd is None:
        return "unknown"
    # Four decimals would show a cheap trial as free.
    return f"${effort.cost_usd:,.{6 if 0 < effort.cost_usd < 0.001 else 4}f}"


def _format_gap(standing: LeaderboardRow, board: Leaderboard) -> str:
    gap = standing.against_best
    if len(board.agents) == 1 or standing.rank is None:
        return ""
    if standing is board.agents[0]:
        return "best"
    if gap is None:
        return "no case in common"
    words = f"{format_points(gap.difference)}, {format_significance(gap.beyond_noise)}"
    if gap.cases < standing.cases or gap.cases < board.agents[0].cases:
        words += f", on {plural(gap.cases, 'shared case')}"
    return words


def format_points(difference: float) -> str:
    return f"{difference * 100:+.1f} points"


def format_significance(is_beyond: bool | None) -> str:
    return "beyond noise" if is_beyond else "within noise"


def _format_tokens(effort: TrialAverages) -> str:
    return "unknown" if effort.tokens is None else f"{effort.tokens:,.0f}"


def _format_pass_hat_k(standing: LeaderboardRow) -> str:
    repeats = standing.over_repeats
    if repeats is None:
        return "too few graded"
    if not repeats.cases_left_out:
        return percent(repeats.pass_hat_k)
    cases = repeats.cases + repeats.cases_left_out
    return f"{percent(repeats.pass_hat_k)} over {repeats.cases} of {cases} cases"


def leaderboard_notes(board: Leaderboard, trials: Sequence[TrialResult]) -> list[str]:
    """What a reader must know to read the leaderboard rightly."""
    found = []
    errors = sum(each.counts["error"] for each in board.agents)
    if errors:
        found.append(f"The rates leave out {plural(errors, 'trial')} that ended in an error.")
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
    by_spec = board.by_spec if len(board.by_spec) > 1 else []
    return [_breakdown("spec", by_spec, board), _breakdown("tag", board.by_tag, board)]


def _breakdown(by: str, slices: Sequence[BreakdownRow], board: Leaderboard) -> Table:
    agents = [each.agent for each in board.agents]
    rows = [
        [UntrustedText(each.name), *(_format_counts(each.agents.get(agent)) for agent in agents)]
        for each in slices
    ]
    return Table(f"By {by}", [by.title(), *map(UntrustedText, agents)], rows)


def _format_counts(part: PassCounts | None) -> str:
    if part is None:
        return "not run"
    words = "none graded"
    if part.graded:
        words = f"{percent(part.passed / part.graded)} ({part.passed}/{part.graded})"
    return f"{words}, {plural(part.errors, 'error')}" if part.errors else words


def causes_table(found: Findings) -> Table:
    rows = [
        [str(len(each.trials)), UntrustedText(each.agent), _format_cause(each)]
        for each in found.causes
    ]
    return Table("Why trials did not pass", ["Trials", "Agent", "Cause"], rows)


def _format_cause(found: Cause) -> UntrustedText:
    return UntrustedText(f"{_CAUSE_PREFIXES[found.kind]} {found.what}")


def flaky_table(found: Findings, board: Leaderboard) -> Table:
    rows = [
        [_case_name(each, board), UntrustedText(each.agent), f"{each.passed}/{len(each.trials)}"]
        for each in found.flaky
    ]
    return Table("Flaky cases", ["Case", "Agent", "Passed"], rows)


def unsolved_table(found: Findings, board: Leaderboard) -> Table:
    rows = [[_case_name(each, board), str(len(each.trials))] for each in found.unsolved]
    return Table("Cases that no agent passes", ["Case", "Trials"], rows)


def _case_name(case: CaseOutcome, board: Leaderboard) -> UntrustedText:
    return UntrustedText(f"{case.spec} / {case.case}" if len(board.by_spec) > 1 else case.case)
