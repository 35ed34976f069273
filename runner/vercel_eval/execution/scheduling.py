"""Runs trials concurrently, within the limits of `--jobs` and of each spec's `jobs`."""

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
    """Run `jobs`, until all have ended or `--fail-fast` or `--max-cost` drops the rest."""
    queue = _JobQueue(jobs, run.secrets)
    run.trials_awaiting_deploy.update(job.spec.name for job in jobs)
    run.reference_cache.expect(job.spec for job in jobs)

    def handle_result(result: TrialResult) -> None:
        on_result(result)
        if run.flags.max_cost is not None and run.usage_meter.has_unknown_price:
            run.folder.notice("--max-cost leaves out replies whose usage or price is not known")
        if run.flags.fail_fast and result.status != "pass" and queue:
            run.folder.notice(f"{FAIL_FAST_NOTICE} {len(queue)} trials were not started")
            queue.clear()

    async def work() -> None:
        while queue:
            if run.usage_meter.is_over_budget:
                cost = run.usage_meter.total.cost_usd
                run.folder.notice(
                    f"{MAX_COST_NOTICE} the models have cost ${cost:.4f}, "
                    f"so {plural(len(queue), 'trial')} did not start"
                )
                queue.clear()
                return
            job = queue.take()
            if job is None:
                await queue.wait_for_a_trial_to_end()
                continue
            with queue.running(job), run.leftovers.running(job.id):
                await anyio.lowlevel.checkpoint()  # after an interrupt, start nothing new
                await executor.run_trial(run, job, handle_result)
            run.reference_cache.release(job.spec)

    at_once = min(run.flags.jobs or executor.default_concurrency, len(jobs))
    async with anyio.create_task_group() as workers:
        for _ in range(at_once):
            workers.start_soon(work)
    # Close the connections of idle sandboxes. The end of the run removes the sandboxes.
    for idle in run.idle_sandboxes.values():
        for sandbox in idle:
            sandbox.services.close()


class _JobQueue:
    """Hands out jobs in order, skipping any that must wait for a running trial to end."""

    def __init__(self, jobs: Sequence[Job], secrets: Mapping[str, str]) -> None:
        by_spec = groupby(jobs, key=lambda job: job.spec.name)
        self._by_spec = [deque(waiting) for _, waiting in by_spec]
        self._secrets = secrets
        self._trial_ended = anyio.Event()
        self._running: dict[str, TrialSpec] = {}  # by the trial's id

    def __len__(self) -> int:
        return sum(map(len, self._by_spec))

    def clear(self) -> None:
        self._by_spec.clear()

    def take(self) -> Job | None:
        """The next job that may start, or None if every job must wait for a running trial."""
        for index, waiting in enumerate(self._by_spec):
            if self._may_start(waiting[0].spec):
                job = waiting.popleft()
                if not waiting:
                    del self._by_spec[index]
                return job
        return None

    def _may_start(self, spec: TrialSpec) -> bool:
        """Apply the spec's `jobs`. A spec with `jobs: 1` also gets its remote servers to itself."""
        running = self._running.values()
        limit = spec.most_at_once
        if limit and sum(other.name == spec.name for other in running) >= limit:
            return False
        servers = servers_used(spec, self._secrets)
        return not any(
            1 in (limit, other.most_at_once) and servers & servers_used(other, self._secrets)
            for other in (running if servers else ())
        )

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        self._running[job.id] = job.spec
        try:
            yield
        finally:
            del self._running[job.id]
            self._trial_ended.set()
            self._trial_ended = anyio.Event()

    async def wait_for_a_trial_to_end(self) -> None:
        await self._trial_ended.wait()
