"""`vercel-eval runs` and `show`."""

import sys

import click

from vercel_eval.cli.output import print_json
from vercel_eval.errors import Refusal
from vercel_eval.records.results import Record
from vercel_eval.records.runs import StoredRun, all_runs, find_run
from vercel_eval.report.screen import Screen, Span, status
from vercel_eval.report.terminal import show_phases, show_result, show_trajectory, show_trial
from vercel_eval.text import clip, suggest


def _row(run: StoredRun) -> Record:
    try:
        result = run.result()
    except Refusal:
        return {
            "run": run.path.name,
            "status": "unreadable",
            "backend": None,
            "specs": [],
            "trials": 0,
            "passed": 0,
            "dir": str(run.path),
        }
    return {
        **{key: result[key] for key in ("run", "status", "backend")},
        "specs": [spec["name"] for spec in result["specs"]],
        "trials": len(result["trials"]),
        "passed": sum(trial["status"] == "pass" for trial in result["trials"]),
        "dir": str(run.path),
    }


@click.command()
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="How many to list.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def runs(limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    rows = [_row(run) for run in all_runs()[:limit]]
    if as_json:
        print_json(rows)
        return
    table: list[list[Span]] = [[(title, "bold") for title in ("run", "status", "passed", "backend", "specs")]]
    for row in rows:
        passed = f"{row['passed']}/{row['trials']}"
        table.append(
            [row["run"], status(row["status"]), passed, row["backend"] or "", clip(", ".join(row["specs"]), 60)]
        )
    Screen(sys.stdout).table(table if rows else [["No runs yet."]])


@click.command()
@click.argument("reference", metavar="RUN")
@click.option("--trial", "trial_id", metavar="ID", help="Show one trial, with what its agent said and did.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def show(reference: str, trial_id: str | None, as_json: bool) -> None:
    """Show a run: its folder, its id, or `last`."""
    run, screen = find_run(reference), Screen(sys.stdout)
    result = run.result()
    trials = {trial["id"]: trial for trial in result["trials"]}
    if trial_id and trial_id not in trials:
        raise Refusal(f"the run has no trial `{trial_id}`; {suggest(trial_id, trials)}")
    if as_json:
        print_json(trials[trial_id] if trial_id else result)
        return
    screen.line((f"run {result['run']}", "bold"), f" on {result['backend']} (isolation: {result['isolation']})")
    if trial_id or len(trials) == 1:
        trial = trials[trial_id] if trial_id else result["trials"][0]
        screen.line((trial["id"], "bold"))
        show_phases(screen, trial)
        screen.line()
        if trajectory := run.read(f"{trial['dir']}/trajectory.json"):
            show_trajectory(screen, trajectory)
    if trial_id:
        screen.line()
        show_trial(screen, trials[trial_id], run.path, run.id)
        return
    kept = {(each["trial"], each["role"]) for each in run.resources() if each["state"] == "kept"}
    still = [trial | {"kept": [role for role in trial["kept"] if (id, role) in kept]} for id, trial in trials.items()]
    show_result(screen, result | {"trials": still}, run.path)
