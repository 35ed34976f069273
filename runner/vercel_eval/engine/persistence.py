"""`persist: KEY`: a sandbox starts from the files last saved under its key."""

from functools import partial

from vercel_eval.engine.context import Trial
from vercel_eval.engine.snapshots import Shelf
from vercel_eval.paths import state_dir
from vercel_eval.records.folder import now


def _shelves(trial: Trial) -> list[tuple[str, str, Shelf]]:
    keyed = sorted((each.persist, each.name) for each in trial.spec.sandboxes.values() if each.persist)
    return [(key, name, Shelf(trial.run.backend, state_dir() / "persist", key)) for key, name in keyed]


async def claim(trial: Trial) -> None:
    """Trials that share a key take turns. Keys are locked in sorted order, so two trials cannot block each other."""
    notice = trial.run.folder.notice
    for key, name, shelf in _shelves(trial):
        await trial.held.enter_async_context(
            shelf.locked(partial(notice, f"waiting for another trial that persists `{key}`"))
        )
        if entry := await shelf.get():
            trial.snapshots[name] = entry["snapshot"]
        elif shelf.recorded():
            notice(f"the files saved under `{key}` have expired or were deleted, so `{name}` starts afresh")


async def save(trial: Trial) -> None:
    """Only after a trial that was graded: what a broken one leaves must not replace good files."""
    backend = trial.run.backend
    for _, name, shelf in _shelves(trial) if trial.result.status in ("pass", "fail") else ():
        earlier = shelf.recorded()
        await trial.run.resources.disconnect(trial.names[name])
        shelf.put({"snapshot": await backend.snapshot(trial.names[name]), "saved": now()})
        if earlier:
            await backend.delete_snapshot(earlier["snapshot"])
