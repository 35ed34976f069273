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


async def run_here(run: Run, job: Job, done: Done) -> None:
    """One trial, with its retries."""
    records: list[Record] = []
    try:
        while await interpret(run, job, records.append):
            await anyio.lowlevel.checkpoint()
            try:
                attempt = {"dir": set_aside(run.folder, job.id)}
            except OSError:  # an attempt that cannot be kept is not overwritten
                break
            attempt |= {key: records[-1]["failure"][key] for key in ("phase", "message")}
            job = replace(job, attempts=(*job.attempts, attempt))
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
