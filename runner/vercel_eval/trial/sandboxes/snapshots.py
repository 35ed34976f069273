"""Finds the snapshot that each sandbox starts from: its image, or its persisted files.

With `persist: KEY`, a sandbox starts from the files that the same agent last saved under the key.
"""

from functools import partial

import anyio

from vercel_eval.images.snapshots import SavedFiles, persist_entry
from vercel_eval.records.codec import now
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import Image
from vercel_eval.trial.context import Trial


async def obtain_images(trial: Trial) -> None:
    """Build each image that the trial uses, or find it in the cache."""
    async with anyio.create_task_group() as tasks:
        for image in trial.spec.used_images:
            tasks.start_soon(_obtain, trial, image)


async def _obtain(trial: Trial, image: Image) -> None:
    snapshot = await trial.run.images.snapshot(image, deadlines(trial.spec)["build"])
    for sandbox in trial.spec.used_sandboxes.values():
        if sandbox.image == image.name:
            trial.start_snapshots[sandbox.name] = snapshot


async def restore_persisted_files(trial: Trial) -> None:
    """Lock each `persist` key for this trial, and start from the files saved under the key."""
    notice = trial.run.folder.notice
    for key, role in _persisted_sandboxes(trial).items():
        entry = persist_entry(trial.run.backend, key, trial.spec.player.name)
        on_wait = partial(notice, f"waiting for another trial that persists `{key}`")
        await trial.exit_stack.enter_async_context(entry.locked(on_wait))
        saved = await entry.usable()
        if saved:
            trial.start_snapshots[role] = saved.snapshot
            trial.has_persisted_files = True
        elif entry.recorded():
            notice(
                f"the files saved under `{key}` have expired or were deleted, "
                f"so `{role}` starts afresh"
            )


async def save_persisted_files(trial: Trial) -> None:
    """Save the files of a graded trial. A broken trial's files must not replace good ones."""
    if not trial.was_graded:
        return
    backend = trial.run.backend
    for key, role in _persisted_sandboxes(trial).items():
        entry = persist_entry(backend, key, trial.spec.player.name)
        earlier = entry.recorded()
        await trial.run.resources.disconnect(trial.sandbox_ids[role])
        entry.put(SavedFiles(snapshot=await backend.snapshot(trial.sandbox_ids[role]), saved=now()))
        if earlier:
            await backend.delete_snapshot(earlier.snapshot)


def _persisted_sandboxes(trial: Trial) -> dict[str, str]:
    """The sandbox's role for each `persist` key, sorted so that locking cannot deadlock."""
    sandboxes = trial.spec.sandboxes.values()
    roles = {sandbox.persist: sandbox.name for sandbox in sandboxes if sandbox.persist}
    return dict(sorted(roles.items()))
