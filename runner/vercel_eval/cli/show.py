"""`vercel-eval runs`, `show` and `plan`, which print what stored runs contain."""

import sys
from io import BytesIO

import click
from msgspec import UNSET
from msgspec.structs import replace

from vercel_eval.analysis.results import result_of
from vercel_eval.cli.common.output import print_json, write_stdout
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.cli.common.trials import find_trial
from vercel_eval.errors import Refusal
from vercel_eval.records.patch import patch_lines
from vercel_eval.records.store.runs import all_runs, find_run
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.work import WORK_FILE
from vercel_eval.report.terminal.result import show_result
from vercel_eval.report.terminal.run_list import row_of, show_runs
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.report.terminal.trial import show_phases, show_trajectory, show_trial
from vercel_eval.report.terminal.work import show_changed_files, show_patch


@click.command()
@click.option(
    "--limit", type=click.IntRange(1), default=20, show_default=True, help="How many to list."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def runs(limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    rows = [row_of(run) for run in all_runs()[:limit]]
    if as_json:
        print_json(rows)
    else:
        show_runs(Screen(sys.stdout), rows)
    require_stdout_written()


@click.command()
@click.argument("reference", metavar="RUN")
@click.option(
    "--trial", "trial_id", metavar="ID", help="Show one trial, with what its agent said and did."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--diff", "as_patch", is_flag=True, help="Print the files that the agent changed, as a patch."
)
def show(reference: str, trial_id: str | None, as_json: bool, as_patch: bool) -> None:
    """Show a run: its folder, its id, or `last`."""
    if as_json and as_patch:
        raise click.UsageError("--diff cannot be combined with --json")
    run = find_run(reference)
    result = result_of(run)
    trial = find_trial(result, trial_id) if trial_id else None
    if as_patch:
        _show_work(run, trial or find_trial(result, None))
    elif as_json:
        print_json(trial or result)
    else:
        _show_as_text(run, result, trial)
    require_stdout_written()


def _show_work(run: StoredRun, trial: TrialResult) -> None:
    store = WorkStore(run.path)
    work = store.read(trial.dir)
    if work is None:
        raise Refusal(f"trial `{trial.id}` has no work to show: {_why_no_work(trial)}")
    # The patch is made whole first, so that a damaged run does not leave half of one in a pipe.
    patch = BytesIO()
    patch.writelines(patch_lines(work, store.content))
    if not patch.tell():
        Screen(sys.stderr).line("The agent changed no file.")
    elif sys.stdout.isatty():
        patch.seek(0)
        show_patch(Screen(sys.stdout), patch)
    else:
        sys.stdout.buffer.write(patch.getbuffer())
        sys.stdout.buffer.flush()


def _why_no_work(trial: TrialResult) -> str:
    if trial.agent in ("plan", "nop"):
        return f"the work of `{trial.agent}` is kept only for a judge that sees it"
    if trial.changed_files is not UNSET:
        return f"its {WORK_FILE} is missing from the run's folder"
    return "it ended before its work was kept, or its run is from a version that kept none"


def _show_as_text(run: StoredRun, result: RunResult, trial: TrialResult | None) -> None:
    screen = Screen(sys.stdout)
    where = f" on {result.backend} (isolation: {result.isolation})"
    screen.line((f"run {result.run}", "bold"), where)
    if trial:
        _show_history(screen, run, trial)
        screen.line()
        show_trial(screen, trial, run.path, run.id)
        return
    if len(result.trials) == 1:
        _show_history(screen, run, result.trials[0])
    show_result(screen, _without_removed_sandboxes(result, run), run.path)


def _show_history(screen: Screen, run: StoredRun, trial: TrialResult) -> None:
    """Print the trial's phases, and what its agent said and did."""
    screen.line((trial.id, "bold"))
    show_phases(screen, trial)
    screen.line()
    trajectory = run.read(f"{trial.dir}/trajectory.json", Trajectory)
    if trajectory:
        show_trajectory(screen, trajectory)
    elif not (run.path / trial.dir).exists():
        screen.line(("  The folder of this trial is missing from the run.", "yellow"))
    show_changed_files(screen, trial)


def _without_removed_sandboxes(result: RunResult, run: StoredRun) -> RunResult:
    """`result`, where the trials list as kept only what `cleanup` has not removed since."""
    still_kept = {(each.trial, each.role) for each in run.resources() if each.state == "kept"}
    trials = []
    for trial in result.trials:
        kept = [role for role in trial.kept if (trial.id, role) in still_kept]
        trials.append(replace(trial, kept=kept))
    return replace(result, trials=trials)


@click.command()
@click.argument("reference", metavar="RUN")
@click.option("--trial", "trial_id", metavar="ID", help="Which one, where the run has several.")
def plan(reference: str, trial_id: str | None) -> None:
    """Print what an agent did as a `plan`, to paste into a spec."""
    from vercel_eval.audit.plan_yaml import transcript_as_plan  # slow to import

    run = find_run(reference)
    result = result_of(run)
    trial = find_trial(result, trial_id)
    trajectory = run.read(f"{trial.dir}/trajectory.json", Trajectory)
    if trajectory is None:
        raise Refusal(f"{run.path / trial.dir} has no trajectory.json")
    write_stdout(transcript_as_plan(to_transcript(trajectory)))
    require_stdout_written()
