"""`vercel-eval regrade`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from vercel_eval.analysis.results import result_of
from vercel_eval.cli.common.options import (
    backend_options,
    jobs_option,
    no_models_option,
    output_option,
)
from vercel_eval.cli.common.output import print_json
from vercel_eval.cli.common.signals import exit_code, run_interruptibly
from vercel_eval.execution.options import Options
from vercel_eval.records.store.runs import find_run
from vercel_eval.records.types.events import Event, Notice, Observer, PhaseStart
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.records.types.results import RunResult
from vercel_eval.regrading.run import load_with_original_vars
from vercel_eval.regrading.run import regrade as regrade_run
from vercel_eval.report.terminal.progress import Progress
from vercel_eval.report.terminal.result import show_result
from vercel_eval.report.terminal.screen import Screen, status_span
from vercel_eval.text import plural


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("paths", metavar="[SPEC]...", nargs=-1, type=click.Path(path_type=Path))
@backend_options
@click.option(
    "--allow-unisolated", is_flag=True, help="Replay a real agent's work without isolation."
)
@jobs_option
@click.option("--ray", metavar="ADDRESS", help="Run the replays on a Ray cluster.")
@no_models_option
@output_option
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print result.json alone on stdout; all else goes to stderr.",
)
def regrade(
    reference: str,
    paths: tuple[Path, ...],
    settings: dict[str, str],
    output: Path | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Apply the current checks and metrics to a run, as a new run. No agent runs again.

    A check that needs a sandbox is applied to a replay of the agent's work. SPEC defaults to the
    run's own specs, and the backend to the run's own.
    """
    earlier = find_run(reference)
    specs = load_with_original_vars(earlier, paths)
    options = Options(backend=settings, invocation=Invocation(flags=Flags(**flags)), output=output)
    screen = Screen(sys.stderr if as_json else sys.stdout)
    with closing(Progress(screen)) as progress:
        observer = _showing_replays(progress)
        work = partial(regrade_run, earlier, specs, options, observer)
        result, signal = run_interruptibly(work, screen)
    for notice in result.notices:
        screen.line(("warning: ", "yellow"), notice)
    _show_changes(screen, result_of(earlier), result)
    show_result(screen, result, Path(result.dir))
    if as_json:
        print_json(result)
    return exit_code(result.status, signal)


def _showing_replays(progress: Progress) -> Observer:
    """Show no progress until a replay starts, since a regrade from the records takes no time."""
    held: list[Event] = []
    has_started = False

    def observe(event: Event) -> None:
        nonlocal has_started
        has_started |= isinstance(event, PhaseStart)
        if not isinstance(event, Notice):  # the notices are printed at the end
            held.append(event)
        while has_started and held:
            progress(held.pop(0))

    return observe


def _show_changes(screen: Screen, earlier: RunResult, result: RunResult) -> None:
    before = {trial.id: trial.status for trial in earlier.trials}
    changed = [trial for trial in result.trials if trial.status != before[trial.id]]
    total = plural(len(before), "trial")
    screen.line(f"Regraded {earlier.run}: {len(changed)} of {total} changed status.")
    for trial in changed:
        screen.line(
            f"  {trial.id}  ", status_span(before[trial.id]), " → ", status_span(trial.status)
        )
    for line in _moved_metrics(earlier, result):
        screen.line(line)


def _moved_metrics(earlier: RunResult, result: RunResult) -> Iterator[str]:
    before = {trial.id: trial.metrics for trial in earlier.trials}
    pairs = [(before[trial.id], trial.metrics) for trial in result.trials]
    for name in dict.fromkeys(name for pair in pairs for metrics in pair for name in metrics):
        values = [(then.get(name), now.get(name)) for then, now in pairs]
        moved = sum(then != now for then, now in values)
        if moved:
            then, now = (_mean(side) for side in zip(*values, strict=True))
            yield f"Metric `{name}` changed in {plural(moved, 'trial')}: {then} → {now}"


def _mean(values: Iterable[float | None]) -> str:
    measured = [value for value in values if value is not None]
    return f"mean {fmean(measured):.6g}" if measured else "no value"
