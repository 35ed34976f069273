"""The tables at the top of the page. They have the words of every format, with links and bars."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from vercel_eval.analysis.differences import Difference
from vercel_eval.analysis.leaderboard import Leaderboard, LeaderboardRow
from vercel_eval.records.types.results import Interval, MetricSummary
from vercel_eval.records.types.trials import Better
from vercel_eval.report import leaderboard_tables, metric_tables
from vercel_eval.report.figures import direction
from vercel_eval.report.tables import Table
from vercel_eval.text import clip, printable

_MAX_CELL = 1000  # characters

Tone = Literal["", "better", "worse"]  # of a difference; empty if it is within noise

_INTERVAL = "95% interval"
# Where the remark on a figure begins, as in "40% (2/5)". The remark gets a line of its own.
_REMARK = re.compile(r" \((?=[-+\d])| (?=over \d|graded on)")
_WHOLE_PERCENT = re.compile(r"^(\d+)%$")


class Bar(Struct, frozen=True, kw_only=True):
    """A figure and its interval, as shares of the bar's length."""

    agent: str
    value: float
    interval: Interval | None


class Cell(Struct, frozen=True, omit_defaults=True):
    text: str
    remarks: list[str] = []
    tone: Tone = ""
    link: dict[str, str] = {}  # the filters that show the trials behind the cell
    bar: Bar | None = None


class PageTable(Struct, frozen=True, kw_only=True):
    heading: str
    columns: list[str]
    numeric: list[bool]  # for each column, whether it is aligned to the right
    rows: list[list[Cell]]


_Row = dict[str, Cell]  # by the title of the column


def leaderboard(board: Leaderboard) -> PageTable:
    table = leaderboard_tables.leaderboard_table(board)
    rows = []
    for agent, texts in zip(board.agents, table.rows, strict=True):
        cells = _by_column(table, texts)
        gap = agent.against_baseline if board.baseline else agent.against_best
        bar = _bar(agent, agent.pass_rate, agent.interval)
        row = _agent_row(cells, agent, "Pass rate", bar, _tone(gap, "higher"))
        if agent.counts["error"]:
            row["Errors"] = _linked(row["Errors"], agent=agent.agent, status="error")
        rows.append(row)
    return _page_table(table, rows)


def measures(board: Leaderboard) -> list[PageTable]:
    """A table for each metric, and one for the score, laid out like the leaderboard."""
    found = [_metric(name, board) for name in board.metrics] + [_score(board)]
    return [table for table in found if table.rows]


def _metric(name: str, board: Leaderboard) -> PageTable:
    table = metric_tables.metrics_table(board)
    agents = [each for each in board.agents if name in each.metrics]
    length = _bar_length([each.metrics[name] for each in agents])
    rows = []
    for agent, texts in zip(agents, [row for row in table.rows if row[0] == name], strict=True):
        metric = agent.metrics[name]
        cells = _by_column(table, texts)
        del cells["Metric"], cells["Better"]
        gap = agent.against_baseline.metrics.get(name) if agent.against_baseline else None
        bar = _bar(agent, metric.mean, metric.interval, length) if length else None
        row = _agent_row(cells, agent, "Mean", bar, _tone(gap, metric.better))
        if metric.mean is not None:
            row["Mean"] = _linked(row["Mean"], agent=agent.agent, metric=name)
        rows.append(row)
    better = agents[0].metrics[name].better if agents else "higher"
    return _page_table(table._replace(heading=f"{name} ({better} is better)"), rows)


def _score(board: Leaderboard) -> PageTable:
    table = metric_tables.score_table(board)
    agents = {each.agent: each for each in board.agents}
    rows = []
    for texts in table.rows:
        agent = agents[texts[0]]
        gap = agent.against_baseline.score if agent.against_baseline else None
        bar = _bar(agent, agent.mean_score, agent.score_interval)
        rows.append(_agent_row(_by_column(table, texts), agent, "Mean", bar, _tone(gap, "higher")))
    return _page_table(table, rows)


def breakdowns(board: Leaderboard) -> list[PageTable]:
    """The pass rates by spec and by tag, and then the metrics."""
    rates = zip(("spec", "tag"), leaderboard_tables.breakdown_tables(board), strict=True)
    metrics = zip(("spec", "tag"), metric_tables.metric_breakdown_tables(board), strict=True)
    found = [_breakdown(table._replace(heading=f"Pass rate by {by}"), [by]) for by, table in rates]
    found += [_breakdown(table, [by, "metric"]) for by, table in metrics]
    return [table for table in found if table.rows]


def _breakdown(table: Table, filters: Sequence[str]) -> PageTable:
    """The first columns hold values of `filters`, and each of the others is an agent's."""
    first = len(filters)
    rows = []
    for texts in table.rows:
        link = dict(zip(filters, texts, strict=False))
        names = [
            _linked(
                Cell(cell_text(texts[index])), **{name: link[name] for name in filters[: index + 1]}
            )
            for index in range(first)
        ]
        figures = zip(table.columns[first:], texts[first:], strict=True)
        rows.append(names + [_linked(_figure(text), **link, agent=it) for it, text in figures])
    columns = list(map(cell_text, table.columns))
    numeric = [index >= first for index in range(len(columns))]
    return PageTable(heading=table.heading, columns=columns, numeric=numeric, rows=_aligned(rows))


def _agent_row(
    cells: _Row, agent: LeaderboardRow, figure: str, bar: Bar | None, tone: Tone
) -> _Row:
    """The row, starting with the agent, its `figure` with the interval, and the difference."""
    interval = cells.pop(_INTERVAL, Cell("")).text
    first = {
        "Agent": _linked(Cell(cell_text(agent.agent)), agent=agent.agent),
        figure: replace(cells[figure], remarks=[interval] if interval else [], bar=bar),
    }
    first |= {name: replace(cell, tone=tone) for name, cell in cells.items() if _is_gap(name)}
    return first | {name: cell for name, cell in cells.items() if name not in first}


def _is_gap(column: str) -> bool:
    return column.startswith("Against ")


def _tone(gap: Difference | None, better: Better) -> Tone:
    if not gap or not gap.beyond_noise:
        return ""
    return "better" if direction(gap, better) == "better" else "worse"


def _bar_length(metrics: Sequence[MetricSummary]) -> float:
    """The value of a full bar. 0 if bars cannot show these metrics, as with a negative mean."""
    if all(each.scale == "fraction" for each in metrics):
        return 1
    if any(each.mean is not None and each.mean < 0 for each in metrics):
        return 0
    return max(each.interval[1] if each.interval else each.mean or 0 for each in metrics)


def _bar(
    agent: LeaderboardRow, value: float | None, interval: Interval | None, length: float = 1
) -> Bar | None:
    if value is None:
        return None
    shares = interval and (max(0, interval[0]) / length, interval[1] / length)
    return Bar(agent=printable(agent.agent), value=value / length, interval=shares)


def _by_column(table: Table, texts: Sequence[str]) -> _Row:
    return dict(zip(table.columns, map(_figure, texts), strict=True))


def _figure(text: str) -> Cell:
    figure, *remark = _REMARK.split(cell_text(text), maxsplit=1)
    return Cell(figure, remark[0].replace(")", "", 1).split(", ") if remark else [])


def _linked(cell: Cell, **filters: str) -> Cell:
    return replace(cell, link={name: printable(value) for name, value in filters.items()})


def _page_table(table: Table, rows: Sequence[_Row]) -> PageTable:
    columns = list(rows[0]) if rows else []
    return PageTable(
        heading=cell_text(table.heading),
        columns=list(map(cell_text, columns)),
        numeric=[index > 1 and not _is_gap(name) for index, name in enumerate(columns)],
        rows=_aligned([list(row.values()) for row in rows]),
    )


def _aligned(rows: Sequence[Sequence[Cell]]) -> list[list[Cell]]:
    """The rows, with a decimal for every percentage of a column in which one has a decimal."""
    columns = [list(column) for column in zip(*rows, strict=True)]
    for column in columns[1:]:
        if any(cell.text.endswith("%") and "." in cell.text for cell in column):
            column[:] = [replace(it, text=_WHOLE_PERCENT.sub(r"\1.0%", it.text)) for it in column]
    return [list(row) for row in zip(*columns, strict=True)]


def cell_text(text: str) -> str:
    return printable(clip(text, _MAX_CELL))
