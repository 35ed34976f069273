"""`vercel-eval report`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import click

from vercel_eval.cli.output import emit, is_written_through, write_file
from vercel_eval.errors import Refusal
from vercel_eval.records.results import Record
from vercel_eval.records.runs import find_run
from vercel_eval.report import csv, html, junit, markdown
from vercel_eval.report.merge import merge
from vercel_eval.report.screen import Screen

_FORMATS: dict[str, Callable[[Record], str]] = {
    "html": html.render,
    "markdown": markdown.render,
    "csv": csv.render,
    "junit": junit.render,
    "json": lambda merged: json.dumps(merged, indent=2) + "\n",
}
_SUFFIXES = {".md": "markdown", ".markdown": "markdown", ".csv": "csv", ".xml": "junit", ".json": "json"}


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option("--format", "kind", type=click.Choice(list(_FORMATS)), help="Default: by FILE's suffix, or else html.")
@click.option(
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Default: report.html for html, and stdout for the others.",
)
def report(references: tuple[str, ...], kind: str | None, output: Path | None) -> None:
    """Write one report of one or more runs, each a folder, an id or `last`."""
    runs = [find_run(reference) for reference in references]
    kind = kind or _SUFFIXES.get(output.suffix.lower() if output else "", "html")
    if kind == "html" and not output:
        if any(Path.cwd().is_relative_to(run.path) for run in runs):
            raise Refusal("report.html would land in a run's folder: name the file with --output")
        output = Path("report.html")
    # The stored `dir` is stale once a run has been moved or downloaded.
    merged = merge([run.result() | {"dir": str(run.path)} for run in runs])
    for warning in merged["warnings"]:
        Screen(sys.stderr).line(("warning: ", "yellow"), warning)
    content = _FORMATS[kind](merged)
    if not output:
        emit(content)
        return
    try:
        write_file(output, content)
    except OSError as error:
        raise Refusal(f"cannot write {output}: {error.strerror}") from None
    if not is_written_through(output):  # it may be stdout itself
        print(output.absolute())
