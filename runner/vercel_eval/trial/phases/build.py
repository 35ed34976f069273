"""The build phase: finds each sandbox's snapshot, and the expected states for `same_as`."""

from vercel_eval.spec.deadlines import deadlines
from vercel_eval.trial.auxiliary.reference import states_after_plan
from vercel_eval.trial.context import Trial
from vercel_eval.trial.leftovers.late_teardown import run_owed_teardowns
from vercel_eval.trial.sandboxes.snapshots import obtain_images, restore_persisted_files


async def build(trial: Trial) -> None:
    await obtain_images(trial)
    # Late teardowns and the reference trial create sandboxes. They run before deploy, because the
    # trial's own sandboxes could use up the backend's quota.
    await run_owed_teardowns(trial)
    if trial.spec.checks_against_plan:
        trial.readings["plan"] = await states_after_plan(trial)
    await _install_agent(trial)
    await restore_persisted_files(trial)


async def _install_agent(trial: Trial) -> None:
    """Layer the agent's `install` onto the snapshot of its sandbox."""
    agent = trial.spec.agent
    if agent.install:
        base = trial.start_snapshots.get(agent.sandbox)
        deadline = deadlines(trial.spec)["build"]
        trial.start_snapshots[agent.sandbox] = await trial.run.images.layer(
            agent.install, base, deadline
        )
