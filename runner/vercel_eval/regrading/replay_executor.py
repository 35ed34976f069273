"""Runs the replays of a regrade as ordinary trials, on any executor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import anyio

from vercel_eval.execution.executors.protocol import Executor
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.regrading.copying import set_replay_aside
from vercel_eval.regrading.rescoring import rescore
from vercel_eval.regrading.trial import TrialRegrade
from vercel_eval.spec.model import Spec
from vercel_eval.spec.player import Player
from vercel_eval.trial.context import Job, Run
from vercel_eval.trial.interpreter import OnResult

PLAN = Player("plan")


@dataclass
class ReplayExecutor:
    """Wraps an executor. A trial's records are read only when its turn comes, to spare memory."""

    inner: Executor
    regrade_of: Callable[[str], TrialRegrade]  # by the trial's id

    @property
    def isolation(self) -> str:
        return self.inner.isolation

    @property
    def default_concurrency(self) -> int:
        return self.inner.default_concurrency

    async def admit(
        self, specs: Sequence[Spec], jobs: Sequence[Job], secrets: Mapping[str, str]
    ) -> list[str]:
        return await self.inner.admit(specs, [_played_by_plan(job) for job in jobs], secrets)

    async def run_trial(self, run: Run, job: Job, on_result: OnResult) -> None:
        regrade = self.regrade_of(job.id)
        replay = regrade.replay(with_contents=run.flags.ray is not None)
        results: list[TrialResult] = []
        try:
            await self.inner.run_trial(
                run, replace(_played_by_plan(job), replay=replay), results.append
            )
        finally:
            set_replay_aside(run.folder.path, replay.result.dir)
            if results and results[-1].status != "interrupted":
                with anyio.CancelScope(shield=True):
                    on_result(await rescore(regrade, run.folder, results[-1]))

    async def remove_remaining_sandboxes(self, run: Run) -> list[str]:
        return await self.inner.remove_remaining_sandboxes(run)

    def sandbox_cost(self) -> SandboxCost | None:
        return self.inner.sandbox_cost()


def _played_by_plan(job: Job) -> Job:
    """`job` with `plan` as its player. While it is queued, its id needs the real agent's name."""
    return replace(job, spec=replace(job.spec, player=PLAN))
