"""Removes the sandboxes of runs that are over, whether kept on purpose or orphaned by a crash."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vercel_eval.backends.protocol import Found, Settings
from vercel_eval.backends.registry import capabilities, client
from vercel_eval.backends.resources import Removals, record_change, remove
from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.paths import state_dir
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.runs import all_runs, owner_suffix
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import ResourceChange
from vercel_eval.records.types.resources import Resource
from vercel_eval.trial.leftovers.store import read_leftovers

_STILL_GOING = "its run is still going"


@dataclass(frozen=True)
class CleanupOutcome:
    """What `cleanup` did with one sandbox."""

    name: str
    status: Literal["removed", "would remove", "failed", "left alone"]
    reason: str = ""


async def clean_up(
    runs: Sequence[StoredRun], backends: Sequence[Settings], *, only: str | None, dry_run: bool
) -> AsyncIterator[CleanupOutcome]:
    """Remove the sandboxes that `runs` have recorded, and then those that `backends` still list.

    `only` limits the listed sandboxes to those of the run with that id, whoever started the run.
    """
    handled = set()
    for run in runs:
        for outcome in await clean_up_run(run, dry_run=dry_run):
            handled.add(outcome.name)
            yield outcome
        for outcome in _teardowns_owed(run):
            yield outcome
    for settings in backends:
        try:
            orphans = await _clean_up_orphans(settings, only=only, skip=handled, dry_run=dry_run)
        except (Refusal, Fault) as error:
            orphans = [CleanupOutcome(f"the {settings['name']} backend", "failed", explain(error))]
        for outcome in orphans:
            yield outcome


def _teardowns_owed(run: StoredRun) -> list[CleanupOutcome]:
    """Report each teardown that the run owes. Only a resumed run has the secrets to perform one."""
    try:
        leftovers = read_leftovers(run)
    except Refusal:  # a damaged record must not keep sandboxes from being removed
        return []
    owed = [id for id, leftover in leftovers.items() if leftover.owes_teardown]
    if not owed or run.is_live() or run.final_result():
        return []
    reason = f"its teardown never ended; run `vercel-eval run --resume {run.id}`"
    return [CleanupOutcome(f"the work of trial {id}", "left alone", reason) for id in owed]


async def clean_up_run(run: StoredRun, *, dry_run: bool) -> list[CleanupOutcome]:
    """Remove the sandboxes in the run's events, where each is named before it is created."""
    left = [resource for resource in run.resources() if resource.state != "removed"]
    if left and run.is_live():
        return [CleanupOutcome(resource.name, "left alone", _STILL_GOING) for resource in left]
    left_alone = []
    to_remove = []
    for resource in left:
        reason = why_not_removable(run, resource)
        if reason:
            left_alone.append(CleanupOutcome(resource.name, "left alone", reason))
        else:
            to_remove.append(resource.name)
    if dry_run or not to_remove:
        return left_alone + [CleanupOutcome(name, "would remove") for name in to_remove]
    try:
        removals = await _remove_and_record(run, to_remove)
    except (Refusal, Fault, OSError) as error:
        removals = dict.fromkeys(to_remove, explain(error))
    return left_alone + _outcomes_of(removals)


def why_not_removable(run: StoredRun, resource: Resource) -> str | None:
    """Why a sandbox cannot be removed from this machine, or None if it can.

    A sandbox on another Ray node is invisible here, so removing it would falsely appear to succeed.
    """
    made_here = not resource.node or resource.name.endswith(owner_suffix())
    if made_here or capabilities(run.backend["name"]).remote:
        return None
    return f"it was made on Ray node {resource.node}; run `vercel-eval cleanup` there"


def workers_dir() -> Path:
    """The folder that holds a scratch run folder for each Ray task on this node."""
    return state_dir() / "ray"


async def _remove_and_record(run: StoredRun, names: Sequence[str]) -> Removals:
    with closing(RunFolder(run.path)) as folder:
        async with client(run.backend) as backend:
            removals = await remove(backend, names)
        for name, problem in removals.items():
            if not problem:
                record_change(folder, ResourceChange(name=name, state="removed"))
        with suppress(OSError):
            folder.write("resources.json", run.resources())
    return removals


async def _clean_up_orphans(
    settings: Settings, *, only: str | None, skip: Collection[str], dry_run: bool
) -> list[CleanupOutcome]:
    """Remove the sandboxes that the backend lists, which covers runs whose records are gone."""
    async with client(settings) as backend:
        listed = await backend.list()
        live = _live_runs()  # after the listing, to include a run that starts meanwhile
        left_alone = []
        to_remove = []
        for found in listed:
            if found.name in skip or only not in (None, found.run):
                continue
            if found.run in live:
                left_alone.append(CleanupOutcome(found.name, "left alone", _STILL_GOING))
            elif not only and not found.name.endswith(owner_suffix()):
                left_alone.append(_started_elsewhere(found, settings))
            else:
                to_remove.append(found.name)
        if dry_run:
            return left_alone + [CleanupOutcome(name, "would remove") for name in to_remove]
        return left_alone + _outcomes_of(await remove(backend, to_remove))


def _started_elsewhere(found: Found, settings: Settings) -> CleanupOutcome:
    command = f"vercel-eval cleanup {found.run} --backend {settings['name']}"
    return CleanupOutcome(
        found.name, "left alone", f"started elsewhere; if that run is over: {command}"
    )


def _live_runs() -> set[str]:
    live = {run.id for run in all_runs() if run.is_live()}
    for events in workers_dir().glob("*/events.jsonl"):
        task = StoredRun(events.parent)
        with suppress(FileNotFoundError):  # the task has just ended
            if task.is_live():
                live.add(task.id)
    return live


def _outcomes_of(removals: Removals) -> list[CleanupOutcome]:
    return [
        CleanupOutcome(name, "failed", problem) if problem else CleanupOutcome(name, "removed")
        for name, problem in removals.items()
    ]
