"""`vercel-eval import`."""

import os
import shlex
import sys
from pathlib import Path

import click

from vercel_eval.errors import Refusal, SpecError
from vercel_eval.report.problems import show_problems
from vercel_eval.report.screen import Screen
from vercel_eval.review.harbor.convert import convert
from vercel_eval.review.harbor.draft import Draft
from vercel_eval.review.harbor.layout import layout
from vercel_eval.spec.load import load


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


@import_.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--output",
    metavar="DIR",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the specs go; by default the current folder.",
)
def harbor(folder: Path, output: Path) -> int:
    """Write a spec for the Harbor task in DIR, or for each task in its subfolders."""
    tasks = [file.parent for file in [*folder.glob("task.toml")] or sorted(folder.glob("*/task.toml"))]
    if not tasks:
        raise Refusal(f"no Harbor task in {folder}: neither it nor a folder directly in it has a task.toml")
    drafts = [Draft(task, output / f"{Path(os.path.abspath(task)).name}.yaml") for task in tasks]
    if taken := [str(draft.target) for draft in drafts if os.path.lexists(draft.target)]:
        raise Refusal(f"will not overwrite {', '.join(taken)}: choose another --output")
    # All are converted first, so that one bad task leaves nothing to clear away before the next try.
    texts = [layout(draft, convert(draft)) for draft in drafts]
    out, errors, code = Screen(sys.stdout), Screen(sys.stderr), 0
    for draft, text in zip(drafts, texts, strict=True):
        _write(draft.target, text)
        out.line(("Wrote", "green"), f" {draft.target}")
        for note in draft.notes:
            out.line(("  not carried over: ", "yellow"), note)
        try:
            show_problems(errors, load(draft.target).warnings, "warning")
        except SpecError as error:
            show_problems(errors, error.problems)
            errors.line(f"{draft.target} will not run until that is fixed.")
            code = 2
    if not code:
        paths = drafts[0].target if len(drafts) == 1 else output
        out.line(f"Next: vercel-eval run {shlex.quote(str(paths))} --backend docker")
    return code
