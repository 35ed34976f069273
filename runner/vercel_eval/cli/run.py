"""`vercel-eval run`."""

import math
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import anyio
import click
from click.core import ParameterSource

from vercel_eval.cli.options import backend_options, var_option
from vercel_eval.cli.output import print_json, require_writable, write_file
from vercel_eval.cli.signals import exit_code, run_interruptibly
from vercel_eval.engine.context import Options
from vercel_eval.engine.run import execute
from vercel_eval.errors import Fault, Refusal
from vercel_eval.records.results import Record
from vercel_eval.records.runs import find_run
from vercel_eval.report.progress import Progress
from vercel_eval.report.screen import Screen
from vercel_eval.report.terminal import show_preview, show_result
from vercel_eval.spec.suite import load_all

_FILE = click.Path(path_type=Path, dir_okay=False)


def _shard(context: click.Context, parameter: click.Parameter, value: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,9})/(\d{1,9})", value)) or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("write I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def _rate(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # which every range lets through
        raise click.BadParameter("give a number from 0 to 1")
    return value


def _write_junit(result: Record, path: Path) -> None:
    from vercel_eval.report.junit import render
    from vercel_eval.report.merge import merge

    try:
        write_file(path, render(merge([result])))
    except OSError as error:  # no refusal, which would say that nothing ran
        raise Fault(f"cannot write {path}: {error.strerror}") from None


@click.command()
@click.argument("paths", metavar="SPEC...", nargs=-1, type=click.Path(path_type=Path))
@backend_options
@click.option(
    "--agent",
    "agents",
    metavar="NAME",
    multiple=True,
    help="plan, nop, command, a2a or model:PROVIDER:NAME. Default: the spec's own.",
)
@click.option("--allow-unisolated", is_flag=True, help="Let a real agent run commands without isolation.")
@var_option
@click.option("--case", "cases", metavar="ID", multiple=True, help="Run only this case.")
@click.option("--trials", type=click.IntRange(1), metavar="N", help="Repeats of each case.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Trials at once. The default suits the backend.")
@click.option(
    "--retries", type=click.IntRange(0), default=0, metavar="N", help="Further attempts at a trial that ends in error."
)
@click.option("--fail-fast", is_flag=True, help="Start no more trials after one fails or breaks.")
@click.option(
    "--min-pass-rate",
    type=click.FloatRange(0, 1),
    callback=_rate,
    metavar="RATE",
    help="Exit 0 if this share passes and none breaks.",
)
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Run the Ith of N shares of the trials.")
@click.option("--ray", metavar="ADDRESS", help="Run the trials on a Ray cluster.")
@click.option(
    "--keep",
    type=click.Choice(["failed", "never", "always"]),
    default="failed",
    show_default=True,
    help="Which trials' sandboxes are stopped and kept for `shell`.",
)
@click.option("--output", type=click.Path(path_type=Path), metavar="DIR", help="A new or empty folder for the records.")
@click.option("--resume", metavar="RUN", help="Run what RUN left unfinished, with its specs and flags.")
@click.option("--dry-run", is_flag=True, help="Only print what would be built, created and called.")
@click.option("--junit", type=_FILE, metavar="FILE", help="Also write a JUnit report.")
@click.option("--json", "as_json", is_flag=True, help="Print result.json alone on stdout; all else goes to stderr.")
def run(
    paths: tuple[Path, ...],
    settings: dict[str, str],
    output: Path | None,
    resume: str | None,
    junit: Path | None,
    as_json: bool,
    dry_run: bool,
    **flags: Any,
) -> int:
    """Run specs through build, deploy, seed, run, grade, verify and cleanup. A SPEC may be a folder."""
    stored = find_run(resume) if resume else None
    if stored:
        if not stored.start or (output and output.resolve() != stored.path):
            raise Refusal("--resume goes on in the run's own folder" if stored.start else "that run never started")
        earlier, source = stored.start["invocation"], click.get_current_context().get_parameter_source
        flags |= {
            name: value for name, value in earlier.get("flags", {}).items() if source(name) is ParameterSource.DEFAULT
        }
        paths = paths or tuple(map(Path, earlier.get("paths", ())))
        settings = stored.start["backend"] | settings
    if not paths:
        raise click.UsageError("Name a SPEC, or a run to --resume.")
    invocation = {"paths": [str(path.absolute()) for path in paths], "flags": dict(flags)}
    specs = load_all(paths, flags.pop("overrides"))
    options = Options(
        backend={"name": "local", **settings},
        output=output,
        resume=stored.path if stored else None,
        invocation=invocation,
        **flags,
    )
    screen = Screen(sys.stderr if as_json else sys.stdout)
    if dry_run:
        from vercel_eval.review.dry_run import preview

        show_preview(screen, previewed := anyio.run(preview, specs, options))
        if as_json:
            print_json(previewed)
        return 0
    if junit:
        require_writable(junit)
    with closing(Progress(screen)) as progress:
        result, signal = run_interruptibly(lambda interrupt: execute(specs, options, progress, interrupt), screen)
    show_result(screen, result, Path(result["dir"]))
    if result["status"] == "interrupted" and result["planned"] > 1:
        screen.line(f"To go on: vercel-eval run --resume {result['run']}")
    try:
        if junit:
            _write_junit(result, junit)
    finally:
        if as_json:
            print_json(result)
    return exit_code(result["status"], signal)
