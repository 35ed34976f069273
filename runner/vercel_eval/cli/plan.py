"""`vercel-eval plan`."""

import click

from vercel_eval.analysis.results import result_of
from vercel_eval.audit.plan_yaml import transcript_as_plan
from vercel_eval.cli.common.output import write_stdout
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.cli.show import find_trial
from vercel_eval.errors import Refusal
from vercel_eval.records.store.runs import find_run
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.text import suggest


@click.command()
@click.argument("reference", metavar="RUN")
@click.option("--trial", "trial_id", metavar="ID", help="Which one, where the run has several.")
def plan(reference: str, trial_id: str | None) -> None:
    """Print what an agent did as a `plan`, to paste into a spec."""
    run = find_run(reference)
    result = result_of(run)
    if trial_id is None and len(result.trials) != 1:
        raise Refusal(f"name a trial with --trial; {suggest('', [it.id for it in result.trials])}")
    trial = find_trial(result, trial_id) if trial_id else result.trials[0]
    trajectory = run.read(f"{trial.dir}/trajectory.json", Trajectory)
    if trajectory is None:
        raise Refusal(f"{run.path / trial.dir} has no trajectory.json")
    write_stdout(transcript_as_plan(to_transcript(trajectory)))
    require_stdout_written()
