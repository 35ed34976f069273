"""`vercel-eval import`."""

import os
import shlex
import sys
from pathlib import Path

import click

from vercel_eval.errors import Refusal, SpecError
from vercel_eval.importers.harbor.convert import convert, spec_text
from vercel_eval.importers.harbor.state import Conversion
from vercel_eval.report.terminal.problems import show_problems
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.spec.load import load
from vercel_eval.text import plural


@click.group("import")
def import_() -> None:
    """Turn tasks written for another runner into specs."""


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None


def _tasks_in(folder: Path) -> list[Path]:
    """Return `folder` if it is a task, and otherwise the tasks directly in it."""
    configs = list(folder.glob("task.toml")) or sorted(folder.glob("*/task.toml"))
    if not configs:
        raise Refusal(
            f"no Harbor task in {folder}: neither it nor a folder directly in it has a task.toml"
        )
    return [config.parent for config in configs]


def _spec_name(task: Path) -> str:
    # `abspath` gives "." and ".." a name and, unlike `resolve`, keeps the name of a link.
    return os.path.basename(os.path.abspath(task)) + ".yaml"


@import_.command()
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--output",
    metavar="DIR",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the specs go; by default the current folder.",
)
def harbor(folder: Path, output: Path) -> int:
    """Write a spec for the Harbor task in DIR, or for each task in its subfolders."""
    conversions = [Conversion(task, output / _spec_name(task)) for task in _tasks_in(folder)]
    taken = [
        str(conversion.target) for conversion in conversions if os.path.lexists(conversion.target)
    ]
    if taken:
        raise Refusal(f"will not overwrite {', '.join(taken)}: choose another --output")
    # Every task is converted before any is written, so that a bad task leaves no files to clear
    # away.
    texts = [spec_text(conversion, convert(conversion)) for conversion in conversions]
    out = Screen(sys.stdout)
    errors = Screen(sys.stderr)
    code = 0
    for conversion, text in zip(conversions, texts, strict=True):
        _write(conversion.target, text)
        out.line(("Wrote", "green"), f" {conversion.target}")
        for why in conversion.blockers:
            out.line(("  changes the score: ", "red"), why)
        try:
            warnings = load(conversion.target).warnings
            if not conversion.blockers:  # the warnings would only repeat the blockers
                show_problems(errors, warnings, "warning")
        except SpecError as error:
            show_problems(errors, error.problems)
            errors.line(f"{conversion.target} will not run until that is fixed.")
            code = 2
    harmless = dict.fromkeys(what for conversion in conversions for what in conversion.harmless)
    if harmless:
        out.line(f"Left out as harmless: {'; '.join(harmless)}.")
    blocked = sum(bool(conversion.blockers) for conversion in conversions)
    if blocked:
        out.line(f"`run` refuses {plural(blocked, 'spec')} until you remove `blocked` there.")
    if code == 0:
        paths = conversions[0].target if len(conversions) == 1 else output
        out.line(f"Next: vercel-eval run {shlex.quote(str(paths))} --backend docker")
    return code
