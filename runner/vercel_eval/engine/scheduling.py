"""Runs trials side by side."""

from collections.abc import Callable, Sequence

import anyio

from vercel_eval.engine.context import Job, Run
from vercel_eval.engine.interpreter import interpret
from vercel_eval.records.results import Record


async def schedule(run: Run, jobs: Sequence[Job], done: Callable[[Record], None]) -> None:
    queue = iter(jobs)

    async def work() -> None:
        for job in queue:
            await anyio.lowlevel.checkpoint()  # after an interrupt, start nothing new
            await interpret(run, job, done)

    async with anyio.create_task_group() as workers:
        for _ in range(min(run.options.jobs or run.backend.jobs, len(jobs))):
            workers.start_soon(work)
