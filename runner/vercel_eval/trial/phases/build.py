"""The build phase: finds the snapshot that each sandbox starts from, and the plan's outcome."""

from vercel_eval.spec.deadlines import deadlines
from vercel_eval.trial.auxiliary.reference import states_after_plan
from vercel_eval.trial.context import Trial
from vercel_eval.trial.leftovers.late_teardown import run_owed_teardowns
from vercel_eval.trial.sandboxes.snapshots import obtain_images, restore_persisted_files


async def build(trial: Trial) -> None:
    await obtain_images(trial)
    # These two come before the trial has sandboxes, which could use up a backend's room for theirs.
    await run_owed_teardowns(trial)
    if trial.spec.checks_against_plan:
        trial.readings["plan"] = await states_after_plan(trial)
    await _add_install(trial)
    await restore_persisted_files(trial)


async def _add_install(trial: Trial) -> None:
    agent = trial.spec.agent
    if agent.install:
        below = trial.snapshots.get(agent.sandbox)
        deadline = deadlines(trial.spec)["build"]
        trial.snapshots[agent.sandbox] = await trial.run.images.layer(
            agent.install, below, deadline
        )
