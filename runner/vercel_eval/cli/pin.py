"""`vercel-eval pin`, which saves the work of a trial as a solution."""

import os
import shlex
import sys
from collections import Counter
from pathlib import Path

import click

from vercel_eval.analysis.results import result_of
from vercel_eval.authoring.pin.pinning import Pinned, pin_trial
from vercel_eval.cli.common.trials import find_trial
from vercel_eval.errors import Refusal, SpecError
from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.runs import find_run
from vercel_eval.records.types.invocation import Invocation
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec
from vercel_eval.spec.model.solutions import VERDICTS
from vercel_eval.spec.suite import spec_files
from vercel_eval.text import plural


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("path", metavar="[SPEC]", required=False, type=click.Path(path_type=Path))
@click.option("--trial", "trial_id", metavar="ID", help="Which one, where the run has several.")
@click.option(
    "--expect", type=click.Choice(VERDICTS), required=True, help="The verdict that it deserves."
)
@click.option("--as", "name", metavar="NAME", required=True, help="The name of its folder.")
def pin(reference: str, path: Path | None, trial_id: str | None, expect: str, name: str) -> None:
    """Save a trial's work as a solution, in solutions/NAME beside its spec.

    SPEC defaults to the trial's own spec.
    """
    run = find_run(reference)
    result = result_of(run)
    trial = find_trial(run, result, trial_id)
    invocation = run.start_event.invocation if run.start_event else Invocation()
    # Only the invocation's paths are sure to be absolute.
    recorded = invocation.paths or [each.path for each in result.specs if each.name == trial.spec]
    paths = [path] if path else [Path(each) for each in recorded if os.path.exists(each)]
    spec, overrides = _spec_of(trial, invocation, paths)
    _show(pin_trial(run, trial, spec, overrides, name, expect), spec, trial, expect)


def _spec_of(
    trial: TrialResult, invocation: Invocation, paths: list[Path]
) -> tuple[Spec, JsonObject]:
    """The trial's spec as it is now, and the vars that the run gave it."""
    problems = []
    for file in spec_files(paths):
        overrides = invocation.loaded_with.get(str(file.absolute()), invocation.flags.overrides)
        try:
            spec = load(_from_here(file), overrides)
        except SpecError as error:  # it matters only if no other file is the trial's spec
            problems += error.problems
            continue
        if spec.name == trial.spec:
            return spec, overrides
    if problems:
        raise SpecError(*problems)
    searched = ", ".join(map(str, paths)) or "the place where the run had it"
    raise Refusal(f"the trial's spec `{trial.spec}` is not in {searched}: name its file after RUN")


def _from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _show(pinned: Pinned, spec: Spec, trial: TrialResult, expect: str) -> None:
    out, errors = Screen(sys.stdout), Screen(sys.stderr)
    folder, pattern = pinned.placement
    nouns = {"call": "call", "write": "change", "remove": "change", "respond": "answer"}
    counts = Counter(nouns[step.kind] for step in pinned.plan)
    held = ", ".join(plural(count, noun) for noun, count in counts.items()) or "no steps"
    out.line(f"Saved {folder}, which must {expect}: {held}.")
    if pattern and pinned.is_listed:
        out.line(f"Added `- folders: {pattern}` under `solutions` in {spec.path}.")
    for warning in pinned.warnings:
        errors.line(("warning: ", "yellow"), warning)
    if not pinned.is_listed:
        errors.line(("warning: ", "yellow"), f"nothing plays it until you add this to {spec.path}:")
        errors.block(f"solutions:\n  - folders: {pattern}", "  ")
    if trial.status in VERDICTS and trial.status != expect:
        out.line(f"The trial got `{trial.status}`, so `check` fails until the scoring is mended.")
    out.line(f"Next: vercel-eval check {shlex.quote(str(spec.path))}")
