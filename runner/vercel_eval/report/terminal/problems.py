"""Shows what is wrong with a spec, and where."""

import os
from collections.abc import Sequence

from vercel_eval.errors import Location, Problem
from vercel_eval.report.terminal.screen import Screen

_MAX_SHOWN = 100  # a mistake in a table of cases can repeat in thousands of rows


def show_source(screen: Screen, at: Location, indent: str = "  ") -> None:
    """Print the line of the spec with a caret under the column, if the line is known."""
    if not at.text.strip() or at.column > len(at.text) + 1:
        return
    caret = "^".rjust(at.column)
    screen.line((f"{indent}{at.line:>4} | ", "dim"), at.text.replace("\t", " "))
    screen.line((f"{indent}{'':>4} | ", "dim"), (caret, "red"))


def show_problems(screen: Screen, problems: Sequence[Problem], level: str = "error") -> None:
    """Print each problem with its place, its source line and its hint."""
    color = "red" if level == "error" else "yellow"
    for problem in problems[:_MAX_SHOWN]:
        screen.line((f"{problem.at}: ", "bold"), (f"{level}: ", color), problem.message)
        show_source(screen, problem.at)
        if problem.hint:
            screen.line(("  hint: ", "cyan"), problem.hint)
    if len(problems) > _MAX_SHOWN:
        screen.line(f"… and {len(problems) - _MAX_SHOWN} more")


def print_github_annotations(
    screen: Screen, problems: Sequence[Problem], level: str = "error"
) -> None:
    """Print GitHub's workflow commands, which put each problem on its line of a pull request."""
    for problem in problems:
        at = problem.at
        file = _escape_property(os.path.relpath(at.file))
        parts = [part for part in (problem.message, problem.hint) if part]
        message = _escape_message("\n".join(parts))
        screen.line(f"::{level} file={file},line={at.line},col={at.column}::{message}")


def _escape_message(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _escape_property(text: str) -> str:
    return _escape_message(text).replace(":", "%3A").replace(",", "%2C")
