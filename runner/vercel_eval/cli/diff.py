"""`vercel-eval diff`."""

import sys
import tempfile
from pathlib import Path

import click

from vercel_eval.cli.output import emit
from vercel_eval.errors import Refusal
from vercel_eval.report.screen import Screen
from vercel_eval.review.changes import SpecDiff
from vercel_eval.review.diff_git import trees
from vercel_eval.review.diff_output import as_json, as_markdown, show_diffs
from vercel_eval.review.diff_trees import Tree, compare_trees
from vercel_eval.spec.suite import specs_below


def _between(old: Path, new: Path) -> list[SpecDiff]:
    for path in (old, new):
        if not path.exists():
            raise Refusal(f"there is no file or folder {path}")
    if old.is_dir() != new.is_dir():
        raise Refusal("OLD and NEW must be two files or two folders")
    if not old.is_dir():
        return compare_trees(*(Tree(path.parent.resolve(), {str(path): path}) for path in (old, new)), one_pair=True)
    names = sorted({str(path.relative_to(folder)) for folder in (old, new) for path in specs_below(folder)})
    if not names:
        raise Refusal(f"there is no spec in {old} or in {new}")
    sides = (Tree(top.resolve(), {name: top / name for name in names if (top / name).is_file()}) for top in (old, new))
    return compare_trees(*sides)


@click.command()
@click.argument("paths", metavar="OLD NEW | --base REV [PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--base", metavar="REV", help="Compare the working tree with this Git revision.")
@click.option("--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text", help="How to print.")
@click.option(
    "--fail-on", type=click.Choice(["weakened", "widened", "any"]), multiple=True, help="Exit 1 on this. Repeatable."
)
def diff(paths: tuple[Path, ...], base: str | None, form: str, fail_on: tuple[str, ...]) -> int:
    """Say what a change to specs means, without running anything. OLD and NEW are files or folders."""
    if base is not None:
        with tempfile.TemporaryDirectory(prefix="vercel-eval-diff-") as folder:
            diffs = compare_trees(*trees(base, paths, Path(folder)))
    elif len(paths) == 2:
        diffs = _between(*paths)
    else:
        raise click.UsageError("give OLD and NEW, or --base REV")
    if form == "text":
        show_diffs(Screen(sys.stdout), diffs)
    else:
        emit(as_json(diffs) if form == "json" else as_markdown(diffs))
    if met := [condition for condition in dict.fromkeys(fail_on) if any(each.fails(condition) for each in diffs)]:
        Screen(sys.stderr).line(("failed: ", "red"), ", ".join(f"--fail-on {condition}" for condition in met))
    return int(bool(met))
