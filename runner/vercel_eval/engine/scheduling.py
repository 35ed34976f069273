"""Runs trials side by side."""

import itertools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import anyio

from vercel_eval.engine.context import Job, Run
from vercel_eval.engine.interpreter import interpret
from vercel_eval.records.folder import RunFolder
from vercel_eval.records.results import Record

Done = Callable[[Record], None]
Carrier = Callable[[Run, Job, Done], Awaitable[None]]


def set_aside(folder: RunFolder, trial: str) -> str:
    """Move a trial's folder out of the way of its next attempt, and return where it went."""
    name = next(name for n in itertools.count(1) if not (folder.path / (name := f"attempts/{trial}.{n}")).exists())
    (folder.path / "attempts").mkdir(exist_ok=True)
    (folder.path / "trials" / trial).rename(folder.path / name)
    return name


def next_attempt(folder: RunFolder, job: Job, failed: Record) -> Job | None:
    """Set the failed attempt aside. None if it cannot be kept, so that it is not overwritten."""
    try:
        attempt = {"dir": set_aside(folder, job.id)}
    except OSError:
        return None
    attempt |= {key: failed["failure"][key] for key in ("phase", "message")}
    return replace(job, attempts=(*job.attempts, attempt))


async def run_here(run: Run, job: Job, done: Done) -> None:
    """One trial, with its retries."""
    records: list[Record] = []
    try:
        while await interpret(run, job, records.append):
            await anyio.lowlevel.checkpoint()
            if not (retry := next_attempt(run.folder, job, records[-1])):
                break
            job = retry
    finally:
        if records:
            done(records[-1])


async def schedule(run: Run, jobs: Sequence[Job], done: Done, carrier: Carrier = run_here, width: int = 0) -> None:
    queue = list(reversed(jobs))
    run.unstarted.update(job.spec.name for job in jobs)

    def note(record: Record) -> None:
        done(record)
        if run.options.fail_fast and record["status"] != "pass" and queue:
            run.folder.notice(f"--fail-fast: {len(queue)} trials were not started")
            queue.clear()

    async def work() -> None:
        while queue:
            job = queue.pop()
            await anyio.lowlevel.checkpoint()  # after an interrupt, start nothing new
            await carrier(run, job, note)

    async with anyio.create_task_group() as workers:
        for _ in range(min(run.options.jobs or width or run.backend.jobs, len(jobs))):
            workers.start_soon(work)
    for spare in itertools.chain(*run.spares.values()):  # the end of the run removes their sandboxes
        spare.services.close()
