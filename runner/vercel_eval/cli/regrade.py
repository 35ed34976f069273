"""`vercel-eval regrade`."""

import sys
from pathlib import Path

import click

from vercel_eval.cli.output import print_json
from vercel_eval.cli.signals import exit_code, run_interruptibly
from vercel_eval.engine.regrade import regrade as score_again
from vercel_eval.errors import Refusal
from vercel_eval.records.runs import find_run
from vercel_eval.report.screen import Screen, status
from vercel_eval.report.terminal import show_result
from vercel_eval.spec.load import load
from vercel_eval.spec.suite import spec_files
from vercel_eval.text import plural


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("paths", metavar="[SPEC]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--output", type=click.Path(path_type=Path), metavar="DIR", help="A new or empty folder for the records.")
@click.option("--json", "as_json", is_flag=True, help="Print result.json alone on stdout; all else goes to stderr.")
def regrade(reference: str, paths: tuple[Path, ...], output: Path | None, as_json: bool) -> int:
    """Apply the current checks to a run's records, as a new run. SPEC defaults to the run's own specs."""
    stored = find_run(reference)
    invocation = stored.start.get("invocation", {})
    if not (files := spec_files(paths or map(Path, invocation.get("paths", ())))):
        raise Refusal("that run does not say where its specs are: name them")
    overrides, loaded_with = invocation.get("flags", {}).get("overrides", {}), invocation.get("loaded_with", {})
    specs = [load(file, loaded_with.get(str(file.absolute()), overrides)) for file in files]
    screen = Screen(sys.stderr if as_json else sys.stdout)
    result, signal = run_interruptibly(lambda interrupt: score_again(stored, specs, output, interrupt), screen)
    for notice in result["notices"]:
        screen.line(("warning: ", "yellow"), notice)
    before = {trial["id"]: trial["status"] for trial in stored.result()["trials"]}
    changed = [trial for trial in result["trials"] if trial["status"] != before[trial["id"]]]
    screen.line(f"Regraded {stored.id}: {len(changed)} of {plural(len(before), 'trial')} changed status.")
    for trial in changed:
        screen.line(f"  {trial['id']}  ", status(before[trial["id"]]), " → ", status(trial["status"]))
    show_result(screen, result, Path(result["dir"]))
    if as_json:
        print_json(result)
    return exit_code(result["status"], signal)
