"""`vercel-eval validate` and `schema`."""

import sys
from pathlib import Path

import click

from vercel_eval.cli.options import specs_argument
from vercel_eval.errors import SpecError
from vercel_eval.report.problems import show_problems
from vercel_eval.report.screen import Screen
from vercel_eval.spec.load import load
from vercel_eval.spec.schema import SCHEMA_FILE
from vercel_eval.spec.suite import spec_files


@click.command()
@specs_argument
def validate(paths: tuple[Path, ...]) -> int:
    """Check specs, their references, templates and files, without running anything."""
    out, errors = Screen(sys.stdout), Screen(sys.stderr)
    code = 0
    for path in spec_files(paths):
        try:
            show_problems(errors, load(path).warnings, "warning")
            out.line(("ok", "green"), f" {path}")
        except SpecError as error:
            show_problems(errors, error.problems)
            code = 2
    return code


@click.command()
def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    click.echo(SCHEMA_FILE.read_bytes(), nl=False)
