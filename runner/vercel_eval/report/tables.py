"""A table of text, which each format renders in its own way."""

from collections.abc import Sequence
from typing import NamedTuple

from vercel_eval.report.terminal.screen import Screen, Span
from vercel_eval.text import clip

_MAX_CELL = 100  # characters on a terminal, so that one long cell cannot widen a whole column


class UntrustedText(str):
    """Text that a user or an agent wrote, which must not be interpreted as Markdown."""


class Number(str):
    """A cell with a figure, which is aligned to the right."""


class Table(NamedTuple):
    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def number_columns(self) -> set[int]:
        """The indexes of the columns that hold figures."""
        return {i for row in self.rows for i, cell in enumerate(row) if isinstance(cell, Number)}

    def without_empty_columns(self) -> "Table":
        kept = [index for index in range(len(self.columns)) if any(row[index] for row in self.rows)]
        rows = [[row[index] for index in kept] for row in self.rows]
        return Table(self.heading, [self.columns[index] for index in kept], rows)


def show_table(screen: Screen, table: Table, max_rows: int) -> None:
    """Print the first `max_rows` rows after an empty line. A table without rows prints nothing."""
    if not table.rows:
        return
    rows: list[list[Span]] = [[(clip(title, _MAX_CELL), "dim") for title in table.columns]]
    rows += [[clip(cell, _MAX_CELL) for cell in row] for row in table.rows[:max_rows]]
    screen.line()
    screen.line((table.heading, "bold"))
    screen.table(rows, "  ", right_aligned=table.number_columns)
    if len(table.rows) > max_rows:
        screen.line(f"  … and {len(table.rows) - max_rows} more")
