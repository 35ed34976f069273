"""What it takes to carry out a run's trials."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.spec.model import Spec
from vercel_eval.trial.context import Job, Run
from vercel_eval.trial.interpreter import OnResult


class Executor(Protocol):
    """Its properties are known once `admit` has returned."""

    @property
    def isolation(self) -> str:
        """The weakest that any trial may get."""

    @property
    def jobs(self) -> int:
        """How many trials to run at once, unless the user says."""

    async def admit(
        self, specs: Sequence[Spec], jobs: Sequence[Job], secrets: Mapping[str, str]
    ) -> list[str]:
        """Refuse what cannot be run. Returns the notices for this run."""

    async def carry_out(self, run: Run, job: Job, on_result: OnResult) -> None:
        """Run one trial, with its retries. `on_result` hears of its last attempt only."""

    async def sweep(self, run: Run) -> list[str]:
        """Remove what trials left elsewhere. Returns a sentence for each survivor."""

    def sandbox_cost(self) -> SandboxCost | None: ...
