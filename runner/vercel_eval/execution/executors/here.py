"""Carries out trials in the runner's own process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio

from vercel_eval.backends.protocol import Backend
from vercel_eval.execution.admission import admit
from vercel_eval.execution.attempts import next_attempt
from vercel_eval.execution.concurrency import default_jobs
from vercel_eval.records.cost import SandboxCost
from vercel_eval.records.invocation import Flags
from vercel_eval.records.trials import TrialResult
from vercel_eval.spec.model import Spec
from vercel_eval.trial.context import Run
from vercel_eval.trial.interpreter import OnResult, interpret
from vercel_eval.trial.job import Job


@dataclass
class Here:
    backend: Backend
    flags: Flags
    jobs: int = 1

    @property
    def isolation(self) -> str:
        return self.backend.isolation

    async def admit(
        self, specs: Sequence[Spec], jobs: Sequence[Job], secrets: Mapping[str, str]
    ) -> list[str]:
        notices = await admit(specs, jobs, self.backend, self.flags)
        self.jobs = default_jobs(jobs, self.backend)
        return notices

    async def carry_out(self, run: Run, job: Job, on_result: OnResult) -> None:
        results: list[TrialResult] = []
        try:
            while await interpret(run, job, results.append):
                await anyio.lowlevel.checkpoint()  # after an interrupt, start no new attempt
                retry = next_attempt(run.folder, job, results[-1])
                if retry is None:
                    break
                job = retry
        finally:
            if results:
                on_result(results[-1])

    async def sweep(self, run: Run) -> list[str]:
        return []  # the run's own `Resources` knows every sandbox

    def sandbox_cost(self) -> SandboxCost | None:
        return self.backend.cost()
