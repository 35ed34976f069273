"""`vercel-eval report`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import click
from msgspec.structs import replace

from vercel_eval.analysis.merge import MergedReport, merge
from vercel_eval.analysis.results import result_of
from vercel_eval.cli.common.output import is_link_or_device, write_file, write_stdout
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.errors import Refusal
from vercel_eval.records.codec import to_json
from vercel_eval.records.store.runs import find_run
from vercel_eval.report import csv, junit, markdown
from vercel_eval.report.html import page
from vercel_eval.report.terminal.screen import Screen


def _render_json(merged: MergedReport) -> str:
    return json.dumps(to_json(merged), indent=2) + "\n"


_FORMATS: dict[str, Callable[[MergedReport], str]] = {
    "html": page.render,
    "markdown": markdown.render,
    "csv": csv.render,
    "junit": junit.render,
    "json": _render_json,
}
_SUFFIXES = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".csv": "csv",
    ".xml": "junit",
    ".json": "json",
}


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(_FORMATS)),
    help="Default: by FILE's suffix, or else html.",
)
@click.option(
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Default: report.html for html, and stdout for the others.",
)
@click.option("--baseline", metavar="NAME", help="Compare the other agents with this one.")
@click.option("--open", "opens", is_flag=True, help="Open the page in a browser.")
def report(
    references: tuple[str, ...],
    kind: str | None,
    output: Path | None,
    baseline: str | None,
    opens: bool,
) -> None:
    """Write one report of one or more runs, each a folder, an id or `last`."""
    runs = [find_run(reference) for reference in references]
    suffix = output.suffix.lower() if output else ""
    kind = kind or _SUFFIXES.get(suffix, "html")
    if opens and kind != "html":
        raise Refusal(f"--open shows the HTML page, so it cannot be combined with {kind}")
    if kind == "html" and not output:
        if any(Path.cwd().is_relative_to(run.path) for run in runs):
            raise Refusal("report.html would land in a run's folder: name the file with --output")
        output = Path("report.html")
    # The stored `dir` is stale once a run has been moved or downloaded.
    merged = merge([replace(result_of(run), dir=str(run.path)) for run in runs], baseline)
    for warning in merged.warnings:
        Screen(sys.stderr).line(("warning: ", "yellow"), warning)
    content = _FORMATS[kind](merged)
    if output:
        _save(output, content)
        if opens:
            _open(output)
    else:
        write_stdout(content)
        require_stdout_written()


def _save(output: Path, content: str) -> None:
    """Write the report, and print where it is."""
    try:
        write_file(output, content)
    except OSError as error:
        raise Refusal(f"cannot write {output}: {error.strerror}") from None
    # A link or a device may be stdout itself, where the path would spoil the report.
    if not is_link_or_device(output):
        print(output.absolute())


def _open(page: Path) -> None:
    import webbrowser  # slow to import

    if not webbrowser.open(page.absolute().as_uri()):
        Screen(sys.stderr).line(("warning: ", "yellow"), "no browser was found to open the page")
