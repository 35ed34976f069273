"""Shows what is wrong with a spec, and where."""

import os
from collections.abc import Sequence

from vercel_eval.errors import Location, Problem
from vercel_eval.report.screen import Screen

MAX_SHOWN = 100


def show_source(screen: Screen, at: Location, indent: str = "  ") -> None:
    if at.text.strip() and at.column <= len(at.text) + 1:
        screen.line((f"{indent}{at.line:>4} | ", "dim"), at.text.replace("\t", " "))
        screen.line((f"{indent}{'':>4} | ", "dim"), (" " * (at.column - 1) + "^", "red"))


def show_problems(screen: Screen, problems: Sequence[Problem], level: str = "error") -> None:
    for problem in problems[:MAX_SHOWN]:
        screen.line(
            (f"{problem.at}: ", "bold"), (f"{level}: ", "red" if level == "error" else "yellow"), problem.message
        )
        show_source(screen, problem.at)
        if problem.hint:
            screen.line(("  hint: ", "cyan"), problem.hint)
    if len(problems) > MAX_SHOWN:
        screen.line(f"… and {len(problems) - MAX_SHOWN} more")


def annotate(screen: Screen, problems: Sequence[Problem], level: str = "error") -> None:
    """As GitHub's workflow commands, which put each problem on its line of a pull request."""
    for problem in problems:
        file = _escaped(os.path.relpath(problem.at.file)).replace(":", "%3A").replace(",", "%2C")
        message = _escaped("\n".join(filter(None, (problem.message, problem.hint))))
        screen.line(f"::{level} file={file},line={problem.at.line},col={problem.at.column}::{message}")


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
