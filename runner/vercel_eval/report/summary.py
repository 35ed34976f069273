"""Shows the statistics of a run."""

from collections.abc import Sequence

from vercel_eval.analysis.causes import findings
from vercel_eval.analysis.leaderboard import leaderboard
from vercel_eval.analysis.statistics import describe
from vercel_eval.records.types.trials import Status, TrialResult
from vercel_eval.records.types.usage import Usage
from vercel_eval.report import standings
from vercel_eval.report.screen import STYLES, Screen, Span
from vercel_eval.report.tables import show_table
from vercel_eval.report.wording import partial_note
from vercel_eval.text import MISSING

_MAX_ROWS = 20
_MAX_CAUSES = 10
_MAX_CASES = 5
_ALWAYS_COUNTED: tuple[Status, ...] = ("pass", "fail", "error")


def show_summary(screen: Screen, trials: Sequence[TrialResult]) -> None:
    """Print who is best, then what broke, and last the totals."""
    board = leaderboard(trials)
    show_table(screen, standings.standings(board), len(board.agents))
    for note in standings.notes(board, trials):
        screen.line((f"  {note}", "dim"))
    for table in standings.breakdowns(board):
        show_table(screen, table, _MAX_ROWS)
    found = findings(trials)
    show_table(screen, standings.causes(found), _MAX_CAUSES)
    show_table(screen, standings.flaky(found, board), _MAX_CASES)
    show_table(screen, standings.unsolved(found, board), _MAX_CASES)
    screen.line()
    totals = describe(trials)
    _show_counts(screen, totals.counts)
    for role, usage in totals.usage.items():
        screen.line((f"  {role} model  ", "dim"), spending(usage))
    if totals.usage_leaves_out:
        screen.line(("  model cost  ", "dim"), partial_note(totals.usage_leaves_out))


def _show_counts(screen: Screen, counts: dict[Status, int]) -> None:
    spans: list[Span] = [(f"{sum(counts.values())} trials:", "bold")]
    separator = " "
    for status, count in counts.items():
        if count or status in _ALWAYS_COUNTED:
            spans += [separator, (f"{count} {status}", STYLES[status])]
            separator = ", "
    screen.line(*spans)


def spending(usage: Usage) -> str:
    cost = f"cost {MISSING}" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    return f"{usage.prompt_tokens:,} tokens in, {usage.completion_tokens:,} out, {cost}"
