"""Shows the result of a finished run."""

from pathlib import Path

from vercel_eval.analysis.findings import findings
from vercel_eval.analysis.leaderboard import leaderboard
from vercel_eval.analysis.statistics import compute_statistics
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.trials import Status
from vercel_eval.report import finding_tables, leaderboard_tables
from vercel_eval.report.detail_tables import detail_tables
from vercel_eval.report.figures import board_cost_decimals
from vercel_eval.report.headline import headline
from vercel_eval.report.tables import show_table
from vercel_eval.report.terminal.screen import STATUS_STYLES, Screen, Span, status_span
from vercel_eval.report.terminal.trial import show_running_trials, show_trial
from vercel_eval.report.wording import format_usage, partial_note
from vercel_eval.text import format_score

# These keep the end of a large run to a few screens. `show` and `report` have the rest.
_MAX_EXPLAINED_TRIALS = 5
_MAX_ROWS = 40
_MAX_CAUSES = 10
_MAX_CASES = 5

_ALWAYS_COUNTED: tuple[Status, ...] = ("pass", "fail", "error")  # shown even at a count of 0


def show_result(screen: Screen, result: RunResult, folder: Path) -> None:
    """Print what went wrong, the statistics, what is left to clean up, and the run's status."""
    _explain_trials(screen, result, folder)
    if len(result.trials) > 1:
        _show_summary(screen, result)
    screen.line()
    _show_problem(screen, result, folder)
    _show_kept_sandboxes(screen, result)
    _show_costs(screen, result)
    if result.status == "running":
        show_running_trials(screen, result)
    _show_status(screen, result, folder)


def _show_costs(screen: Screen, result: RunResult) -> None:
    for role, usage in (result.set_aside_usage or {}).items():
        screen.line(
            f"In attempts that were set aside, the {role} model used {format_usage(usage)}."
        )
    cost = result.sandbox_cost
    if cost:
        estimate = f"${cost['usd_min']:.4f} to ${cost['usd_max']:.4f}"
        screen.line(f"The sandboxes cost an estimated {estimate}.")
    if result.sandbox_cost_is_partial:
        screen.line("That total is partial: a part of this run did not record its whole cost.")


def _explain_trials(screen: Screen, result: RunResult, folder: Path) -> None:
    """Print the only trial of a run, or else the first few trials that did not pass."""
    if len(result.trials) == 1 and result.status != "running":
        screen.line()
        show_trial(screen, result.trials[0], folder, result.run)
        return
    not_passed = [trial for trial in result.trials if trial.status in ("fail", "error")]
    for trial in not_passed[:_MAX_EXPLAINED_TRIALS]:
        screen.line()
        screen.line((trial.id, "bold"))
        show_trial(screen, trial, folder, result.run)
    left_out = len(not_passed) - _MAX_EXPLAINED_TRIALS
    if left_out > 0:
        screen.line()
        screen.line(f"… and {left_out} more: vercel-eval show {result.run} --trial ID")


def _show_problem(screen: Screen, result: RunResult, folder: Path) -> None:
    if not result.problem:
        return
    screen.line(("problem: ", "red"), result.problem)
    resources = StoredRun(folder).resources()
    if any(resource.state in ("recorded", "leaked") for resource in resources):
        screen.line(f"  vercel-eval cleanup {result.run} removes what is left")


def _show_kept_sandboxes(screen: Screen, result: RunResult) -> None:
    with_kept = [trial for trial in result.trials if trial.kept]
    if not with_kept:
        return
    screen.line("Sandboxes were stopped and kept. To open or remove them:")
    for trial in with_kept[:_MAX_EXPLAINED_TRIALS]:
        option = f" --trial {trial.id}" if len(result.trials) > 1 else ""
        for sandbox in trial.kept:
            screen.line(f"  vercel-eval shell {result.run} {sandbox}{option}")
    screen.line(f"  vercel-eval cleanup {result.run}")


def _show_status(screen: Screen, result: RunResult, folder: Path) -> None:
    figures = ""
    if (
        len(result.trials) == 1
        and result.status != "running"
        and result.trials[0].score is not None
    ):
        figures += f"  score {format_score(result.trials[0].score)}"
    if result.seconds is not None:
        figures += f"  {result.seconds:.2f}s"
    screen.line(status_span(result.status), figures, (f"  records: {folder}", "dim"))


def _show_summary(screen: Screen, result: RunResult) -> None:
    """Print the leaderboard, the metrics, the findings, the headline and the totals."""
    trials = result.trials
    board = leaderboard(trials, result.baseline or None)
    show_table(screen, leaderboard_tables.leaderboard_table(board), len(board.agents))
    for note in (
        *leaderboard_tables.leaderboard_notes(board, trials),
        *leaderboard_tables.explanations(board).values(),
    ):
        screen.line((f"  {note}", "dim"))
    for table in detail_tables(board):
        show_table(screen, table, _MAX_ROWS)
    found = findings(trials)
    show_table(screen, finding_tables.causes_table(found), _MAX_CAUSES)
    show_table(screen, finding_tables.flaky_table(found, board), _MAX_CASES)
    show_table(screen, finding_tables.unsolved_table(found, board), _MAX_CASES)
    screen.line()
    screen.line((headline(board, result.status), "bold"))
    totals = compute_statistics(trials)
    _show_counts(screen, totals.counts)
    for role, usage in totals.usage.items():
        screen.line((f"  {role} model  ", "dim"), format_usage(usage, board_cost_decimals(board)))
    if totals.usage_leaves_out:
        screen.line(("  model cost  ", "dim"), partial_note(totals.usage_leaves_out))


def _show_counts(screen: Screen, counts: dict[Status, int]) -> None:
    spans: list[Span] = [(f"{sum(counts.values())} trials:", "bold")]
    separator = " "
    for status, count in counts.items():
        if count or status in _ALWAYS_COUNTED:
            spans += [separator, (f"{count} {status}", STATUS_STYLES[status])]
            separator = ", "
    screen.line(*spans)
