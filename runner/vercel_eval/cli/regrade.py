"""`vercel-eval regrade`."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from vercel_eval.analysis.results import result_of
from vercel_eval.cli.common.options import output_option
from vercel_eval.cli.common.output import print_json
from vercel_eval.cli.common.signals import exit_code, run_interruptibly
from vercel_eval.errors import Refusal
from vercel_eval.records.store.runs import find_run
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.invocation import Invocation
from vercel_eval.records.types.results import RunResult
from vercel_eval.regrade.run import regrade as regrade_run
from vercel_eval.report.terminal.result import show_result
from vercel_eval.report.terminal.screen import Screen, status_span
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec
from vercel_eval.spec.suite import spec_files
from vercel_eval.text import plural


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("paths", metavar="[SPEC]...", nargs=-1, type=click.Path(path_type=Path))
@output_option
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print result.json alone on stdout; all else goes to stderr.",
)
def regrade(reference: str, paths: tuple[Path, ...], output: Path | None, as_json: bool) -> int:
    """Apply the current checks to a run's records, as a new run.

    SPEC defaults to the run's own specs.
    """
    earlier = find_run(reference)
    specs = _load_with_original_vars(earlier, paths)
    screen = Screen(sys.stderr if as_json else sys.stdout)
    result, signal = run_interruptibly(partial(regrade_run, earlier, specs, output), screen)
    for notice in result.notices:
        screen.line(("warning: ", "yellow"), notice)
    _show_changes(screen, result_of(earlier), result)
    show_result(screen, result, Path(result.dir))
    if as_json:
        print_json(result)
    return exit_code(result.status, signal)


def _load_with_original_vars(run: StoredRun, paths: Sequence[Path]) -> list[Spec]:
    """The specs at `paths`, or else the run's own, with the vars that the run was given."""
    invocation = run.start_event.invocation if run.start_event else Invocation()
    files = spec_files(paths or map(Path, invocation.paths))
    if not files:
        raise Refusal("that run does not say where its specs are: name them")
    overrides = invocation.flags.overrides
    return [
        load(file, invocation.loaded_with.get(str(file.absolute()), overrides)) for file in files
    ]


def _show_changes(screen: Screen, earlier: RunResult, result: RunResult) -> None:
    before = {trial.id: trial.status for trial in earlier.trials}
    changed = [trial for trial in result.trials if trial.status != before[trial.id]]
    total = plural(len(before), "trial")
    screen.line(f"Regraded {earlier.run}: {len(changed)} of {total} changed status.")
    for trial in changed:
        screen.line(
            f"  {trial.id}  ", status_span(before[trial.id]), " → ", status_span(trial.status)
        )
