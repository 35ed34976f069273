"""Removes what dead runs have left: kept sandboxes, and those that a crash orphaned."""

from collections.abc import AsyncIterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from vercel_eval.backends.protocol import Settings
from vercel_eval.backends.registry import client
from vercel_eval.engine.resources import record, remove
from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.paths import state_dir
from vercel_eval.records.folder import RunFolder
from vercel_eval.records.results import Record
from vercel_eval.records.runs import StoredRun, all_runs, owner


@dataclass(frozen=True)
class Reaped:
    run: str
    name: str
    outcome: str  # removed, would remove, failed, or left alone
    reason: str = ""


def workers_dir() -> Path:
    """Holds a scratch run folder for each Ray task on this node."""
    return state_dir() / "ray"


def _live_runs() -> set[str]:
    live = {run.id for run in all_runs() if run.is_live()}
    for events in workers_dir().glob("*/events.jsonl"):
        with suppress(FileNotFoundError):  # its task has just ended
            if (run := StoredRun(events.parent)).is_live():
                live.add(run.id)
    return live


def out_of_reach(run: StoredRun, resource: Record) -> str | None:
    """Why a sandbox cannot be removed from here, where a backend would take its absence for its removal."""
    if "node" not in resource or resource["name"].endswith(owner()) or run.start["backend"]["name"] == "vercel":
        return None
    return f"it was made on Ray node {resource['node']}; run `vercel-eval cleanup` there"


def _outcomes(run: str, problems: dict[str, str | None]) -> list[Reaped]:
    return [Reaped(run, name, "failed" if problem else "removed", problem or "") for name, problem in problems.items()]


async def reap_run(run: StoredRun, *, dry_run: bool) -> list[Reaped]:
    """Works from the run's events, where each name stands before its sandbox exists."""
    left = {each["name"]: out_of_reach(run, each) for each in run.resources() if each["state"] != "removed"}
    if left and run.is_live():
        return [Reaped(run.id, name, "left alone", "its run is still going") for name in left]
    elsewhere = [Reaped(run.id, name, "left alone", reason) for name, reason in left.items() if reason]
    names = [name for name, reason in left.items() if not reason]
    if not names or dry_run:
        return elsewhere + [Reaped(run.id, name, "would remove") for name in names]
    try:
        with closing(RunFolder(run.path)) as folder:
            async with client(run.start["backend"]) as backend:
                problems = await remove(backend, names)
            for name in (name for name, problem in problems.items() if not problem):
                record(folder, name, "removed")
            with suppress(OSError):
                folder.write("resources.json", run.resources())
    except (Refusal, Fault, OSError) as error:
        problems = dict.fromkeys(names, explain(error))
    return elsewhere + _outcomes(run.id, problems)


async def reap_orphans(settings: Settings, *, only: str | None, skip: Sequence[str], dry_run: bool) -> list[Reaped]:
    """Works from the backend's own list, for runs whose records are gone. `only` names a run, whoever started it."""
    reaped = []
    async with client(settings) as backend:
        found = [each for each in await backend.list() if each.name not in skip and only in (None, each.run)]
        live = _live_runs()  # after the listing, so that no new run is missed
        doomed = {}
        for each in found:
            if each.run in live:
                reaped.append(Reaped(each.run, each.name, "left alone", "its run is still going"))
            elif not each.name.endswith(owner()) and not only:
                command = f"vercel-eval cleanup {each.run} --backend {settings['name']}"
                reason = f"started elsewhere; if that run is over: {command}"
                reaped.append(Reaped(each.run, each.name, "left alone", reason))
            else:
                doomed[each.name] = each.run
        if dry_run:
            return reaped + [Reaped(run, name, "would remove") for name, run in doomed.items()]
        for name, problem in (await remove(backend, list(doomed))).items():
            reaped += _outcomes(doomed[name], {name: problem})
    return reaped


async def reap(
    runs: Sequence[StoredRun], backends: Sequence[Settings], *, only: str | None, dry_run: bool
) -> AsyncIterator[Reaped]:
    handled = []
    for run in runs:
        for each in await reap_run(run, dry_run=dry_run):
            handled.append(each.name)
            yield each
    for settings in backends:
        try:
            orphans = await reap_orphans(settings, only=only, skip=handled, dry_run=dry_run)
        except (Refusal, Fault) as error:
            orphans = [Reaped("", f"the {settings['name']} backend", "failed", explain(error))]
        for each in orphans:
            yield each
