"""Runs trials side by side."""

from collections.abc import Sequence

import anyio

from vercel_eval.execution.earlier_parts import FAIL_FAST_NOTICE, MAX_COST_NOTICE
from vercel_eval.execution.executors.protocol import Executor
from vercel_eval.execution.queue import Queue
from vercel_eval.records.trials import TrialResult
from vercel_eval.text import plural
from vercel_eval.trial.context import Run
from vercel_eval.trial.interpreter import OnResult
from vercel_eval.trial.job import Job


async def schedule(run: Run, jobs: Sequence[Job], executor: Executor, on_result: OnResult) -> None:
    queue = Queue(jobs, run.secrets)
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
