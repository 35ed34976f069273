"""`vercel-eval runs`, `show` and `plan`, which print what stored runs contain."""

import sys
from io import BytesIO

import click
from msgspec import UNSET
from msgspec.structs import replace

from vercel_eval.analysis.results import result_of
from vercel_eval.cli.common.output import print_json, write_stdout
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.cli.common.trials import find_started_trial, find_trial
from vercel_eval.cli.follow import follow, follow_as_json, trial_to_follow
from vercel_eval.errors import Refusal
from vercel_eval.records.patch import patch_lines
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.store.runs import all_runs, find_run
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.results import RunningTrial, RunResult
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.work import WORK_FILE
from vercel_eval.report.terminal.result import show_result
from vercel_eval.report.terminal.run_list import row_of, show_runs
from vercel_eval.report.terminal.screen import Screen, status_span
from vercel_eval.report.terminal.steps import StepPrinter
from vercel_eval.report.terminal.trial import show_phases, show_running_trial, show_trial
from vercel_eval.report.terminal.work import show_changed_files, show_patch
from vercel_eval.text import format_score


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
@click.option(
    "--follow",
    "follows",
    is_flag=True,
    help="Print a trial's steps as they happen, and then its verdict.",
)
@click.option(
    "--full", "in_full", is_flag=True, help="Do not shorten prompts, messages and results."
)
def show(
    reference: str,
    trial_id: str | None,
    as_json: bool,
    as_patch: bool,
    follows: bool,
    in_full: bool,
) -> None:
    """Show a run: its folder, its id, or `last`."""
    if as_patch and (as_json or follows):
        raise click.UsageError(
            f"--diff cannot be combined with {'--json' if as_json else '--follow'}"
        )
    run = find_run(reference)
    result = result_of(run)
    if as_patch:
        _show_work(run, find_trial(run, result, trial_id or None))
    elif follows:
        followed = trial_to_follow(run, result, trial_id or None)
        if as_json:
            follow_as_json(run, result, followed)
        else:
            _follow_as_text(run, result, followed, in_full)
    else:
        trial = find_started_trial(run, result, trial_id) if trial_id else None
        if as_json:
            print_json(trial or result)
        else:
            _show_as_text(run, result, trial, in_full)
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


def _show_as_text(
    run: StoredRun, result: RunResult, trial: TrialResult | RunningTrial | None, in_full: bool
) -> None:
    screen = Screen(sys.stdout)
    _show_heading(screen, result)
    if trial:
        _show_history(screen, run, trial, in_full)
        screen.line()
        _show_outcome(screen, run, trial)
        return
    if len(result.trials) == 1 and result.status != "running":
        _show_history(screen, run, result.trials[0], in_full)
    elif result.running and result.planned == 1:
        _show_history(screen, run, result.running[0], in_full)
    show_result(screen, _without_removed_sandboxes(result, run), run.path)


def _follow_as_text(run: StoredRun, result: RunResult, trial_id: str, in_full: bool) -> None:
    if result.status != "running" or any(trial.id == trial_id for trial in result.trials):
        _show_as_text(run, result, find_trial(run, result, trial_id), in_full)
        return
    screen = Screen(sys.stdout)
    _show_heading(screen, result)
    screen.line((trial_id, "bold"))
    if not any(trial.id == trial_id for trial in result.running or []):
        screen.line(("  waiting for the trial to start", "dim"))
    trial = follow(run, trial_id, StepPrinter(screen, in_full=in_full).show_update)
    if trial:
        show_changed_files(screen, trial)
        screen.line()
        _show_outcome(screen, run, trial)


def _show_outcome(screen: Screen, run: StoredRun, trial: TrialResult | RunningTrial) -> None:
    if isinstance(trial, RunningTrial):
        show_running_trial(screen, trial, run.id)
        return
    show_trial(screen, trial, run.path, run.id)
    score = "" if trial.score is None else f"  score {format_score(trial.score)}"
    screen.line(status_span(trial.status), score)


def _show_heading(screen: Screen, result: RunResult) -> None:
    where = f" on {result.backend} (isolation: {result.isolation})"
    screen.line((f"run {result.run}", "bold"), where)


def _show_history(
    screen: Screen, run: StoredRun, trial: TrialResult | RunningTrial, in_full: bool
) -> None:
    """Print the trial's phases, and what its agent said and did."""
    screen.line((trial.id, "bold"))
    show_phases(screen, trial)
    screen.line()
    trajectory = run.read(f"{trial.dir}/trajectory.json", Trajectory)  # refuses a damaged one
    if trajectory:
        transcript: Transcript | None = to_transcript(trajectory)
    else:
        transcript = RunFiles(run.path).transcript(trial.dir, is_running=trial.status == "running")
    if transcript:
        StepPrinter(screen, in_full=in_full).show_transcript(transcript)
    elif trial.status not in ("running", "interrupted") and not (run.path / trial.dir).exists():
        screen.line(("  The folder of this trial is missing from the run.", "yellow"))
    if isinstance(trial, TrialResult):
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
    trial = find_trial(run, result, trial_id)
    trajectory = run.read(f"{trial.dir}/trajectory.json", Trajectory)
    if trajectory is None:
        raise Refusal(f"{run.path / trial.dir} has no trajectory.json")
    write_stdout(transcript_as_plan(to_transcript(trajectory)))
    require_stdout_written()
