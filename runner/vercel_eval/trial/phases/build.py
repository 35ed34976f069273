"""The build phase: finds the snapshot that each sandbox starts from, and the plan's outcome."""

import anyio

from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import Image
from vercel_eval.trial import persistence
from vercel_eval.trial.context import Trial
from vercel_eval.trial.reference import planned_readings


async def build(trial: Trial) -> None:
    async with anyio.create_task_group() as tasks:
        for image in trial.spec.used_images:
            tasks.start_soon(_obtain, trial, image)
    # Before the trial has sandboxes of its own, which could use up a backend's room for the plan's.
    if trial.spec.checks_against_plan:
        trial.readings["plan"] = await planned_readings(trial)
    trial.snapshots = dict(trial.images)
    await _add_install(trial)
    await persistence.claim(trial)


async def _obtain(trial: Trial, image: Image) -> None:
    snapshot = await trial.run.images.snapshot(image, deadlines(trial.spec)["build"])
    for sandbox in trial.spec.sandboxes.values():
        if sandbox.image == image.name:
            trial.images[sandbox.name] = snapshot


async def _add_install(trial: Trial) -> None:
    agent = trial.spec.agent
    if agent.install:
        below = trial.snapshots.get(agent.sandbox)
        deadline = deadlines(trial.spec)["build"]
        trial.snapshots[agent.sandbox] = await trial.run.images.layer(
            agent.install, below, deadline
        )
