"""`vercel-eval validate`, `expand` and `schema`."""

import sys
from pathlib import Path

import click

from vercel_eval.cli.common.options import specs_argument
from vercel_eval.cli.common.output import write_stdout
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.errors import SpecError
from vercel_eval.report.terminal.problems import print_github_annotations, show_problems
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.spec.expand import expanded_yaml
from vercel_eval.spec.load import load
from vercel_eval.spec.suite import has_name, looks_like_a_spec, spec_files, specs_below
from vercel_eval.spec.validate.editor_schema import editor_schema


@click.command()
@specs_argument
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "github"]),
    default="text",
    help="github annotates lines.",
)
@click.option(
    "--only-specs", is_flag=True, help="Pass over YAML files that are not specs, as for a folder."
)
def validate(paths: tuple[Path, ...], output_format: str, only_specs: bool) -> int:
    """Check specs, their references, templates and files, without running anything.
    A SPEC may be a folder.
    """
    out = Screen(sys.stdout)
    show = print_github_annotations if output_format == "github" else show_problems
    screen = out if output_format == "github" else Screen(sys.stderr)
    code = 0
    for path in spec_files(paths):
        try:
            if not only_specs or _is_a_spec(path):
                show(screen, load(path).warnings, "warning")
                out.line(("ok", "green"), f" {path}")
        except SpecError as error:
            show(screen, error.problems)
            code = 2
    return code


def _is_a_spec(path: Path) -> bool:
    """Whether `path` is a spec of its own, and not other YAML or a base that specs only extend.

    A pre-commit hook gets only the changed files, so the specs that extend a base must be searched
    for.
    """
    if not looks_like_a_spec(path):
        return False
    here = Path.cwd()
    if has_name(path) or not path.absolute().is_relative_to(here):
        return True
    return path.absolute() in specs_below(here)


@click.command()
@click.argument("path", metavar="SPEC", type=click.Path(path_type=Path))
@click.option("--case", metavar="ID", help="Show the spec as this case has it.")
def expand(path: Path, case: str | None) -> None:
    """Print a spec with all that it extends merged in, as YAML."""
    write_stdout(expanded_yaml(path, case))
    require_stdout_written()


@click.command()
def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    write_stdout(editor_schema())
    require_stdout_written()
