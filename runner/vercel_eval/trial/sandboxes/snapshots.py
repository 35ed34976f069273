"""Finds the snapshot of each image that a trial's sandboxes use."""

from functools import partial

import anyio

from vercel_eval.images.snapshots import SavedFiles, persist_entry
from vercel_eval.records.codec import now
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


async def restore_persisted_files(trial: Trial) -> None:
    """Wait until no other trial has the same keys, and start from what is saved under them."""
    notice = trial.run.folder.notice
    for key, role in _persisted(trial).items():
        slot = persist_entry(trial.run.backend, key, trial.spec.player.name)
        on_wait = partial(notice, f"waiting for another trial that persists `{key}`")
        await trial.held.enter_async_context(slot.locked(on_wait))
        saved = await slot.usable()
        if saved:
            trial.snapshots[role] = saved.snapshot
            trial.has_persisted_files = True
        elif slot.recorded():
            notice(
                f"the files saved under `{key}` have expired or were deleted, "
                f"so `{role}` starts afresh"
            )


async def save_persisted_files(trial: Trial) -> None:
    """Save the files of a trial that was graded. A broken one's must not replace good files."""
    if not trial.was_graded:
        return
    backend = trial.run.backend
    for key, role in _persisted(trial).items():
        slot = persist_entry(backend, key, trial.spec.player.name)
        earlier = slot.recorded()
        await trial.run.resources.disconnect(trial.names[role])
        slot.put(SavedFiles(snapshot=await backend.snapshot(trial.names[role]), saved=now()))
        if earlier:
            await backend.delete_snapshot(earlier.snapshot)


def _persisted(trial: Trial) -> dict[str, str]:
    """The sandbox of each key. Sorted, so that two trials cannot each hold what the other wants."""
    sandboxes = trial.spec.sandboxes.values()
    roles = {sandbox.persist: sandbox.name for sandbox in sandboxes if sandbox.persist}
    return dict(sorted(roles.items()))
