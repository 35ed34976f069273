"""A table of words, which each format draws in its own way."""

from collections.abc import Sequence
from typing import NamedTuple

from vercel_eval.report.screen import Screen, Span
from vercel_eval.text import clip

_MAX_CELL = 100


class Quoted(str):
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
