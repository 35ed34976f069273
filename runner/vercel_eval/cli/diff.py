"""`vercel-eval diff`."""

import sys
import tempfile
from pathlib import Path

import click

from vercel_eval.cli.common.options import format_option
from vercel_eval.cli.common.output import write_stdout
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.diff.changes import SpecDiff
from vercel_eval.diff.output.json import as_json
from vercel_eval.diff.output.markdown import as_markdown
from vercel_eval.diff.output.terminal import show_diffs
from vercel_eval.diff.pairing import compare_spec_folders
from vercel_eval.diff.trees import trees_from_paths, trees_from_revision
from vercel_eval.report.terminal.screen import Screen


@click.command()
@click.argument(
    "paths", metavar="OLD NEW | --base REV [PATH]...", nargs=-1, type=click.Path(path_type=Path)
)
@click.option("--base", metavar="REV", help="Compare the working tree with this Git revision.")
@format_option
@click.option(
    "--fail-on",
    type=click.Choice(["weakened", "widened", "any"]),
    multiple=True,
    help="Exit 1 on this; weakened includes unproven. Repeatable.",
)
def diff(
    paths: tuple[Path, ...], base: str | None, output_format: str, fail_on: tuple[str, ...]
) -> int:
    """Say what a change to specs means, without running anything.
    OLD and NEW are files or folders.
    """
    diffs = _compare(paths, base)
    if output_format == "text":
        show_diffs(Screen(sys.stdout), diffs)
    elif output_format == "json":
        write_stdout(as_json(diffs))
    else:
        write_stdout(as_markdown(diffs))
    met = []
    for condition in dict.fromkeys(fail_on):
        if any(each.fails(condition) for each in diffs):
            met.append(f"--fail-on {condition}")
    if not met:
        require_stdout_written()
        return 0
    Screen(sys.stderr).line(("failed: ", "red"), ", ".join(met))
    return 1


def _compare(paths: tuple[Path, ...], base: str | None) -> list[SpecDiff]:
    if base is not None:
        with tempfile.TemporaryDirectory(prefix="vercel-eval-diff-") as folder:
            return compare_spec_folders(trees_from_revision(base, paths, Path(folder)))
    if len(paths) != 2:
        raise click.UsageError("give OLD and NEW, or --base REV")
    return compare_spec_folders(trees_from_paths(*paths))
