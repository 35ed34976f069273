"""Prints lines of styled text. Text is never markup, and rich is imported only for a terminal."""

import os
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

from vercel_eval.text import printable

if TYPE_CHECKING:
    from rich.console import Console

Span = str | tuple[str, str]  # text, or text and its style

STATUS_STYLES = {
    "ok": "green",
    "pass": "green",
    "failed": "red",
    "fail": "red",
    "error": "bold magenta",
    "interrupted": "yellow",
    "running": "cyan",
    "skipped": "dim",
}
_COLUMN_GAP = 2


def status_span(word: str, width: int = 0) -> Span:
    """The status of a phase, a trial or a run, in its colour."""
    return word.ljust(width), STATUS_STYLES.get(word, "")


def phase_line(name: str, outcome: str, seconds: float) -> list[Span]:
    """The line that shows how a phase ended."""
    return [f"  {name:<8} ", status_span(outcome, 12), (f"{seconds:.2f}s", "dim")]


class Screen:
    """A stream to print to. Styles are shown only if `is_live`: on a terminal, and not in CI."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_live = (
            stream.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
        )

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        if os.environ.get("NO_COLOR"):
            return Console(file=self._stream, highlight=False, color_system=None)
        return Console(file=self._stream, highlight=False)

    def line(self, *spans: Span) -> None:
        """Print the spans as exactly one line."""
        with suppress(OSError):  # a closed pipe or terminal must not stop a run halfway
            if self.is_live:
                from rich.text import Text

                styled = [(_text(span), _style(span)) for span in spans]
                self.console.print(Text.assemble(*styled), soft_wrap=True)
            else:
                # Two harmless spans can form a CI command, so the whole line is escaped too.
                joined = "".join(_text(span) for span in spans)
                print(_escaped(joined), file=self._stream, flush=True)

    def block(self, text: str, prefix: str, style: str = "") -> None:
        """Print each line after `prefix`, so that no line passes for ours or for a CI command."""
        for line in text.splitlines():
            self.line((prefix, "dim"), (line, style))

    def table(
        self, rows: Sequence[Sequence[Span]], indent: str = "", right_aligned: Container[int] = ()
    ) -> None:
        """Print rows of equal length in aligned columns."""
        widths = [_width(column) for column in zip(*rows, strict=True)]
        for row in rows:
            spans: list[Span] = []
            padding = indent  # a cell's padding waits for the next cell, so no line ends in spaces
            for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
                spare = " " * (width - len(_text(cell)))
                before, after = (spare, "") if index in right_aligned else ("", spare)
                padding += before
                if _text(cell):
                    spans += [padding, cell]
                    padding = ""
                padding += after + " " * _COLUMN_GAP
            self.line(*spans)


def _escaped(text: str) -> str:
    """`text` on one line and with no `##[`, which GitHub takes for a command anywhere in a line."""
    return printable(text).replace("\n", "\\n").replace("##[", "##\\[")


def _text(span: Span) -> str:
    return _escaped(span if isinstance(span, str) else span[0])


def _style(span: Span) -> str:
    return "" if isinstance(span, str) else span[1]


def _width(column: Sequence[Span]) -> int:
    return max(len(_text(cell)) for cell in column)
