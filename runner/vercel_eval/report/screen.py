"""Prints lines of styled text. Text is never markup, and rich is imported only for a terminal."""

import os
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

from vercel_eval.text import printable

if TYPE_CHECKING:
    from rich.console import Console

Span = str | tuple[str, str]  # text, or text and its style

STYLES = {
    **dict.fromkeys(("ok", "pass"), "green"),
    **dict.fromkeys(("failed", "fail"), "red"),
    "error": "bold magenta",
    "interrupted": "yellow",
    "skipped": "dim",
}


def status(word: str, width: int = 0) -> Span:
    return word.ljust(width), STYLES.get(word, "")


def phase_line(name: str, outcome: str, seconds: float) -> list[Span]:
    return [f"  {name:<8} ", status(outcome, 12), (f"{seconds:.2f}s", "dim")]


def _inert(text: str) -> str:
    """One line, with no `##[`, which GitHub takes for a command anywhere in a line."""
    return printable(text).replace("\n", "\\n").replace("##[", "##\\[")


def _text(span: Span) -> str:
    return _inert(span if isinstance(span, str) else span[0])


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_live = stream.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        colors = None if os.environ.get("NO_COLOR") else "auto"
        return Console(file=self._stream, highlight=False, color_system=colors)  # type: ignore[arg-type]

    def line(self, *spans: Span) -> None:
        with suppress(OSError):  # a closed pipe or terminal must not stop a run halfway
            if self.is_live:
                from rich.text import Text

                styled = [(_text(each), "" if isinstance(each, str) else each[1]) for each in spans]
                self.console.print(Text.assemble(*styled), soft_wrap=True)
            else:
                print(_inert("".join(map(_text, spans))), file=self._stream, flush=True)

    def block(self, text: str, prefix: str, style: str = "") -> None:
        """Every line behind a prefix, so that none can pass for ours or for a command to a CI system."""
        for line in text.splitlines():
            self.line((prefix, "dim"), (line, style))

    def table(self, rows: list[list[Span]], indent: str = "") -> None:
        widths = [max(len(_text(row[column])) for row in rows) for column in range(len(rows[0]))] if rows else []
        for row in rows:
            spans: list[Span] = [indent]
            for cell, width in zip(row, widths, strict=True):
                spans += [cell, " " * (width - len(_text(cell)) + 2)]
            self.line(*spans[:-1])
