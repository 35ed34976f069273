"""Finds the snapshot of each image that a trial's sandboxes use."""

import anyio

from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import Image
from vercel_eval.trial.context import Trial


async def obtain_images(trial: Trial) -> None:
    async with anyio.create_task_group() as tasks:
        for image in trial.spec.used_images:
            tasks.start_soon(_obtain, trial, image)
    trial.snapshots = dict(trial.images)


async def _obtain(trial: Trial, image: Image) -> None:
    snapshot = await trial.run.images.snapshot(image, deadlines(trial.spec)["build"])
    for sandbox in trial.spec.sandboxes.values():
        if sandbox.image == image.name:
            trial.images[sandbox.name] = snapshot
