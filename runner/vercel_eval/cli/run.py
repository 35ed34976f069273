"""`vercel-eval run`."""

import math
import os
import re
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import click
from click.core import ParameterSource
from msgspec import structs

from vercel_eval.cli.common.options import (
    backend_options,
    jobs_option,
    no_models_option,
    output_option,
    var_option,
)
from vercel_eval.cli.common.output import print_json, require_writable, write_file
from vercel_eval.cli.common.signals import exit_code, run_interruptibly
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.errors import Fault, Refusal
from vercel_eval.execution.execute import execute
from vercel_eval.execution.options import Options
from vercel_eval.execution.resume import start_event_of
from vercel_eval.execution.resumed_totals import MAX_COST_NOTICE
from vercel_eval.records.store.runs import find_run
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.records.types.results import RunResult
from vercel_eval.report.terminal.progress import Progress
from vercel_eval.report.terminal.result import show_result
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.spec.suite import load_all
from vercel_eval.text import plural

if TYPE_CHECKING:
    from vercel_eval.execution.dry_run import Preview

_FILE = click.Path(path_type=Path, dir_okay=False)


def _parse_shard(context: click.Context, parameter: click.Parameter, value: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", value)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("write I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def _check_rate(
    context: click.Context, parameter: click.Parameter, value: float | None
) -> float | None:
    if value is not None and math.isnan(value):  # click's range lets NaN through
        raise click.BadParameter("give a number from 0 to 1")
    return value


def _check_dollars(
    context: click.Context, parameter: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("give a number of US dollars")
    return value


@click.command()
@click.argument("paths", metavar="SPEC...", nargs=-1, type=click.Path(path_type=Path))
@backend_options
@click.option(
    "--agent",
    "agents",
    metavar="NAME",
    multiple=True,
    help="plan, nop, command, a2a, a named agent, model:PROVIDER:NAME or PRESET:PROVIDER:NAME. "
    "Default: the spec's own.",
)
@click.option(
    "--agents",
    "agents_file",
    type=_FILE,
    metavar="FILE",
    help="A file with named agents under `agents`.",
)
@click.option(
    "--baseline",
    metavar="NAME",
    help="The agent with which the others are compared. Default: the spec's `baseline`.",
)
@click.option(
    "--allow-unisolated", is_flag=True, help="Let a real agent run commands without isolation."
)
@no_models_option
@var_option
@click.option(
    "--case", "cases", metavar="ID", multiple=True, help="Run only this case. ID may be a glob."
)
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Run only what has this tag.")
@click.option(
    "--changed",
    metavar="REV",
    help="Run only the specs whose inputs differ from this Git revision's.",
)
@click.option("--trials", type=click.IntRange(1), metavar="N", help="Repeats of each case.")
@jobs_option
@click.option(
    "--retries",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Further attempts at a trial that ends in error.",
)
@click.option("--fail-fast", is_flag=True, help="Start no more trials after one fails or breaks.")
@click.option(
    "--min-pass-rate",
    type=click.FloatRange(0, 1),
    callback=_check_rate,
    metavar="RATE",
    help="Exit 0 if this share passes and none breaks.",
)
@click.option(
    "--max-cost",
    type=click.FloatRange(0, min_open=True),
    callback=_check_dollars,
    metavar="USD",
    help="Start no more trials once the models have cost this much.",
)
@click.option(
    "--shard",
    default="1/1",
    metavar="I/N",
    callback=_parse_shard,
    help="Run the Ith of N shares of the trials.",
)
@click.option("--ray", metavar="ADDRESS", help="Run the trials on a Ray cluster.")
@click.option(
    "--keep",
    type=click.Choice(["failed", "never", "always"]),
    default="failed",
    show_default=True,
    help="Which trials' sandboxes are stopped and kept for `shell`.",
)
@output_option
@click.option(
    "--resume", metavar="RUN", help="Run what RUN left unfinished, with its specs and flags."
)
@click.option("--dry-run", is_flag=True, help="Only print what would be built, created and called.")
@click.option("--junit", type=_FILE, metavar="FILE", help="Also write a JUnit report.")
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print result.json alone on stdout; all else goes to stderr.",
)
def run(
    paths: tuple[Path, ...],
    settings: dict[str, str],
    output: Path | None,
    resume: str | None,
    junit: Path | None,
    as_json: bool,
    dry_run: bool,
    agents_file: Path | None,
    **flags: Any,
) -> int:
    """Run specs through build, deploy, seed, run, grade, verify and cleanup.

    A SPEC may be a folder.
    """
    flags["agents_file"] = os.path.realpath(agents_file) if agents_file else None
    invocation = Invocation(paths=[str(path.absolute()) for path in paths], flags=Flags(**flags))
    options = Options(backend={"name": "local", **settings}, invocation=invocation, output=output)
    if resume:
        options = _resume_options(find_run(resume), options, settings)
        paths = paths or tuple(map(Path, options.invocation.paths))
    if not paths:
        raise click.UsageError("Name a SPEC, or a run to --resume.")
    specs = load_all(paths, options.flags.overrides)
    screen = Screen(sys.stderr if as_json else sys.stdout)
    if options.flags.changed is not None and not resume:
        from vercel_eval.diff.unchanged_specs import unchanged_since

        names, notices = unchanged_since(
            options.flags.changed, paths, specs, options.flags, agents_file
        )
        options = replace(options, invocation=structs.replace(invocation, unchanged=names))
        for notice in notices:
            screen.line(("note: ", "yellow"), notice)
    if dry_run:
        from vercel_eval.execution.dry_run import preview

        previewed = anyio.run(preview, specs, options)
        _show_preview(screen, previewed)
        if as_json:
            print_json(previewed)
        require_stdout_written()
        return 0
    if junit:
        require_writable(junit)
    with closing(Progress(screen)) as progress:
        result, signal = run_interruptibly(partial(execute, specs, options, progress), screen)
    show_result(screen, result, Path(result.dir))
    if result.status == "interrupted" and result.planned > 1:
        screen.line(f"To go on: vercel-eval run --resume {result.run}")
    elif any(notice.startswith(MAX_COST_NOTICE) for notice in result.notices):
        screen.line(f"To go on: vercel-eval run --resume {result.run} --max-cost USD")
    try:
        if junit:
            _write_junit(result, junit)
    finally:
        if as_json:
            print_json(result)
    return exit_code(result.status, signal)


def _resume_options(earlier: StoredRun, given: Options, settings: dict[str, str]) -> Options:
    """The options of the earlier run, with those that this command line gives laid over them."""
    start = start_event_of(earlier)
    if given.output and given.output.resolve() != earlier.path:
        raise Refusal("--resume goes on in the run's own folder")
    context = click.get_current_context()
    typed = {
        name: value
        for name, value in structs.asdict(given.flags).items()
        if context.get_parameter_source(name) not in (None, ParameterSource.DEFAULT)
    }
    invocation = Invocation(
        paths=given.invocation.paths or start.invocation.paths,
        flags=structs.replace(start.invocation.flags, **typed),
        unchanged=start.invocation.unchanged,  # the revision's name may have moved on since
    )
    return Options(backend=start.backend | settings, invocation=invocation, resume=earlier.path)


def _write_junit(result: RunResult, path: Path) -> None:
    from vercel_eval.analysis.merge import merge
    from vercel_eval.report.junit import render

    try:
        write_file(path, render(merge([result])))
    except OSError as error:
        # Not a `Refusal`, whose exit code would tell the user that nothing was run.
        raise Fault(f"cannot write {path}: {error.strerror}") from None


def _show_preview(screen: Screen, preview: "Preview") -> None:
    """Print what `--dry-run` found."""
    for spec in preview.specs:
        case = "" if spec.case == "default" else f" (shown for case {spec.case})"
        screen.line((spec.name, "bold"), case)
        for phase, lines in spec.phases.items():
            for index, line in enumerate(lines):
                label = phase if index == 0 else ""
                screen.line((f"  {label:<8}", "cyan"), line)
    for notice in preview.notices:
        screen.line(("note: ", "yellow"), notice)
    trials = plural(preview.trials, "trial")
    sandboxes = plural(preview.sandboxes, "sandbox")
    screen.line(
        f"Dry run: {trials} would create {sandboxes} on {preview.backend}, besides builders. "
        "Nothing was done."
    )
