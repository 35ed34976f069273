"""The metrics as tables of text: by agent, and by spec and tag."""

from collections.abc import Sequence

from vercel_eval.analysis.leaderboard import BreakdownRow, Leaderboard, LeaderboardRow
from vercel_eval.records.types.results import MetricSummary
from vercel_eval.report.figures import (
    aligned_scores,
    format_difference,
    format_interval,
    format_metric,
    format_score_difference,
    format_value,
    format_verdict,
)
from vercel_eval.report.tables import Number, Table, UntrustedText


def metrics_table(board: Leaderboard) -> Table:
    """A row for each metric and each agent that has it. The first two cells are their names."""
    rows = [
        _metric_row(name, row, board)
        for name in board.metrics
        for row in board.agents
        if name in row.metrics
    ]
    columns = ["Metric", "Agent", "Mean", "95% interval", "Trials", "Better", _against(board)]
    return Table("Metrics", columns, rows).without_empty_columns()


def _metric_row(name: str, row: LeaderboardRow, board: Leaderboard) -> list[str]:
    metric = row.metrics[name]
    change = "baseline" if row.agent == board.baseline else ""
    if found := row.against_baseline and row.against_baseline.metrics.get(name):
        change = f"{format_difference(found, metric.scale)}, {format_verdict(found, metric.better)}"
    return [
        UntrustedText(name),
        UntrustedText(row.agent),
        Number("not measured" if metric.mean is None else format_value(metric.mean, metric.scale)),
        Number(format_interval(metric.interval, metric.scale)),
        Number(_format_count(metric)),
        metric.better,
        change,
    ]


def _format_count(metric: MetricSummary) -> str:
    words = str(metric.count)
    if metric.unmeasured:
        words += f" of {metric.count + metric.unmeasured}"
    return f"{words}, {metric.no_evidence} without evidence" if metric.no_evidence else words


def score_table(board: Leaderboard) -> Table:
    """Each agent's score against the baseline's. Without rows if scores only repeat verdicts."""
    scored = [row for row in board.agents if row.mean_score is not None]
    if not board.baseline or all(row.mean_score == row.pass_rate for row in scored):
        scored = []
    rows = []
    for row, mean in zip(scored, aligned_scores([row.mean_score for row in scored]), strict=True):
        change = "baseline" if row.agent == board.baseline else ""
        if found := row.against_baseline and row.against_baseline.score:
            change = f"{format_score_difference(found)}, {format_verdict(found, 'higher')}"
        rows.append(
            [
                UntrustedText(row.agent),
                Number(mean),
                Number(" to ".join(aligned_scores(row.score_interval or ()))),
                change,
            ]
        )
    return Table("Score", ["Agent", "Mean", "95% interval", _against(board)], rows)


def _against(board: Leaderboard) -> UntrustedText:
    return UntrustedText(f"Against {board.baseline}")


def metric_breakdown_tables(board: Leaderboard) -> list[Table]:
    """Each agent's metrics by spec, and by tag. A row starts with that name and the metric's."""
    by_spec = board.by_spec if len(board.by_spec) > 1 else []
    return [_breakdown("spec", by_spec, board), _breakdown("tag", board.by_tag, board)]


def _breakdown(by: str, entries: Sequence[BreakdownRow], board: Leaderboard) -> Table:
    agents = [each.agent for each in board.agents]
    rows = []
    for name in board.metrics:
        for entry in entries:
            means = {
                agent: Number(format_metric(figures.metrics[name]))
                for agent, figures in entry.agents.items()
                if name in figures.metrics
            }
            if means:
                names = map(UntrustedText, (entry.name, name))
                rows.append([*names, *(means.get(agent, "") for agent in agents)])
    return Table(f"Metrics by {by}", [by.title(), "Metric", *map(UntrustedText, agents)], rows)
