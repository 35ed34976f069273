"""The interface of an executor, which decides where a run's trials are run."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.spec.model import Spec
from vercel_eval.trial.context import Job, Run
from vercel_eval.trial.interpreter import OnResult


class Executor(Protocol):
    """Runs trials in this process or elsewhere. The properties are valid after `admit`."""

    @property
    def isolation(self) -> str:
        """The weakest isolation that any trial may get."""

    @property
    def default_concurrency(self) -> int:
        """How many trials to run at once if `--jobs` is not given."""

    async def admit(
        self, specs: Sequence[Spec], jobs: Sequence[Job], secrets: Mapping[str, str]
    ) -> list[str]:
        """Refuse what cannot be run. Returns the notices for this run."""

    async def run_trial(self, run: Run, job: Job, on_result: OnResult) -> None:
        """Run one trial, with its retries. `on_result` is called for the last attempt only."""

    async def remove_remaining_sandboxes(self, run: Run) -> list[str]:
        """Remove the sandboxes that other processes left. Returns a message for each failure."""

    def sandbox_cost(self) -> SandboxCost | None: ...
