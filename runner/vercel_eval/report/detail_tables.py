"""The tables that follow the leaderboard, in the order that the formats of plain text share."""

from vercel_eval.analysis.leaderboard import Leaderboard
from vercel_eval.report.leaderboard_tables import breakdown_tables
from vercel_eval.report.metric_tables import metric_breakdown_tables, metrics_table, score_table
from vercel_eval.report.tables import Table


def detail_tables(board: Leaderboard) -> list[Table]:
    """The tables of scores, metrics, specs and tags that have rows."""
    tables = [
        score_table(board),
        metrics_table(board),
        *breakdown_tables(board),
        *metric_breakdown_tables(board),
    ]
    return [table for table in tables if table.rows]
