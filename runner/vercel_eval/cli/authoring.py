"""`vercel-eval validate`, `init` and `schema`."""

import json
import shlex
import sys
from importlib.resources import files
from pathlib import Path

import click

from vercel_eval.cli.options import specs_argument
from vercel_eval.cli.output import emit
from vercel_eval.errors import Refusal, SpecError
from vercel_eval.report.problems import annotate, show_problems
from vercel_eval.report.screen import Screen
from vercel_eval.spec.load import load
from vercel_eval.spec.schema import SCHEMA_FILE
from vercel_eval.spec.suite import looks_like_a_spec, spec_files


@click.command()
@specs_argument
@click.option("--format", "form", type=click.Choice(["text", "github"]), default="text", help="github annotates lines.")
@click.option("--only-specs", is_flag=True, help="Pass over YAML files that are not specs, as for a folder.")
def validate(paths: tuple[Path, ...], form: str, only_specs: bool) -> int:
    """Check specs, their references, templates and files, without running anything. A SPEC may be a folder."""
    out = Screen(sys.stdout)
    show, screen = (annotate, out) if form == "github" else (show_problems, Screen(sys.stderr))
    code = 0
    for path in spec_files(paths):
        try:
            if not only_specs or looks_like_a_spec(path):
                show(screen, load(path).warnings, "warning")
                out.line(("ok", "green"), f" {path}")
        except SpecError as error:
            show(screen, error.problems)
            code = 2
    return code


@click.command()
@click.argument("path", default="spec.yaml", type=click.Path(path_type=Path))
def init(path: Path) -> None:
    """Write a small spec to start from, at PATH or in the folder PATH, and the schema for editors beside it."""
    path = path if path.suffix in (".yaml", ".yml") else path / "spec.yaml"
    name = path.absolute().parent.name if path.stem == "spec" else path.stem
    text = files("vercel_eval.review").joinpath("starter.yaml").read_text()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text.replace("NAME", json.dumps(name[:100] or "my-eval", ensure_ascii=False), 1))
        if not (schema := path.with_name(SCHEMA_FILE.name)).exists():
            schema.write_bytes(SCHEMA_FILE.read_bytes())
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None
    quoted = shlex.quote(str(path))
    Screen(sys.stdout).block(f"Wrote {path}. Next:\n  vercel-eval run {quoted}\n  vercel-eval check {quoted}", "")


@click.command()
def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    emit(SCHEMA_FILE.read_text("utf-8"))
