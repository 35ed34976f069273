"""Runs trials side by side."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby

import anyio

from vercel_eval.execution.executors.protocol import Executor
from vercel_eval.execution.resumed_totals import FAIL_FAST_NOTICE, MAX_COST_NOTICE
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.text import plural
from vercel_eval.trial.context import Job, Run
from vercel_eval.trial.interpreter import OnResult
from vercel_eval.trial.leftovers.store import servers_used


async def schedule(run: Run, jobs: Sequence[Job], executor: Executor, on_result: OnResult) -> None:
    queue = _JobQueue(jobs, run.secrets)
    run.undeployed.update(job.spec.name for job in jobs)

    def note(result: TrialResult) -> None:
        on_result(result)
        if run.flags.max_cost is not None and run.meter.has_unknown_price:
            run.folder.notice("--max-cost leaves out replies whose usage or price is not known")
        if run.flags.fail_fast and result.status != "pass" and queue:
            run.folder.notice(f"{FAIL_FAST_NOTICE} {len(queue)} trials were not started")
            queue.clear()

    async def work() -> None:
        while queue:
            if run.meter.is_spent:
                run.folder.notice(
                    f"{MAX_COST_NOTICE} the models have cost ${run.meter.total.cost_usd:.4f}, "
                    f"so {plural(len(queue), 'trial')} did not start"
                )
                queue.clear()
                return
            job = queue.take()
            if job is None:
                await queue.until_a_trial_ends()
                continue
            with queue.running(job), run.ledger.running(job.id):
                await anyio.lowlevel.checkpoint()  # after an interrupt, start nothing new
                await executor.carry_out(run, job, note)

    at_once = min(run.flags.jobs or executor.jobs, len(jobs))
    async with anyio.create_task_group() as workers:
        for _ in range(at_once):
            workers.start_soon(work)
    # Only the connections are closed here. The end of the run removes the sandboxes.
    for spares in run.spares.values():
        for spare in spares:
            spare.services.close()


class _JobQueue:
    """Hands out trials in order, passing over those that must wait for one that is running."""

    def __init__(self, jobs: Sequence[Job], secrets: Mapping[str, str]) -> None:
        by_spec = groupby(jobs, key=lambda job: job.spec.name)
        self._lines = [deque(line) for _, line in by_spec]
        self._secrets = secrets
        self._an_end = anyio.Event()
        self._running: dict[str, TrialSpec] = {}  # by the trial's id

    def __len__(self) -> int:
        return sum(map(len, self._lines))

    def clear(self) -> None:
        self._lines.clear()

    def take(self) -> Job | None:
        """None if no trial may start now. Those that are running will make room for the rest."""
        for index, line in enumerate(self._lines):
            if self._may_start(line[0].spec):
                job = line.popleft()
                if not line:
                    del self._lines[index]
                return job
        return None

    def _may_start(self, spec: TrialSpec) -> bool:
        running = self._running.values()
        most = spec.most_at_once
        if most and sum(other.name == spec.name for other in running) >= most:
            return False
        servers = servers_used(spec, self._secrets)
        return not any(
            1 in (most, other.most_at_once) and servers & servers_used(other, self._secrets)
            for other in (running if servers else ())
        )

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        self._running[job.id] = job.spec
        try:
            yield
        finally:
            del self._running[job.id]
            self._an_end.set()
            self._an_end = anyio.Event()

    async def until_a_trial_ends(self) -> None:
        await self._an_end.wait()
