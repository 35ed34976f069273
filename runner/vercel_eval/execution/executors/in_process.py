"""The executor that runs trials in the runner's own process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio

from vercel_eval.agents.registry import kind_of
from vercel_eval.backends.protocol import Backend, Load, SupportsWaitingJobs
from vercel_eval.execution.admission import admit
from vercel_eval.execution.attempts import next_attempt
from vercel_eval.records.types.invocation import Flags
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.spec.model import Spec
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.trial.context import Job, Run
from vercel_eval.trial.interpreter import OnResult, interpret

# Estimates, in bytes, for a sandbox whose spec gives no `memory`.
_SANDBOX_MEMORY = 128 * 2**20
_LIGHT_MEMORY = 64 * 2**20  # between commands, a light trial's sandbox holds only the supervisor
_RUNNER_MEMORY = 16 * 2**20  # for a trial without a sandbox, which lives in the runner alone
_PROGRAM_MEMORY = 768 * 2**20  # for the sandbox in which the agent's program runs


@dataclass
class InProcessExecutor:
    backend: Backend
    flags: Flags
    default_concurrency: int = 1

    @property
    def isolation(self) -> str:
        return self.backend.isolation

    async def admit(
        self, specs: Sequence[Spec], jobs: Sequence[Job], secrets: Mapping[str, str]
    ) -> list[str]:
        notices = await admit(specs, jobs, self.backend, self.flags)
        self.default_concurrency = _default_concurrency(jobs, self.backend)
        return notices

    async def run_trial(self, run: Run, job: Job, on_result: OnResult) -> None:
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

    async def remove_remaining_sandboxes(self, run: Run) -> list[str]:
        return []  # the run's own `Resources` knows every sandbox

    def sandbox_cost(self) -> SandboxCost | None:
        return self.backend.cost()


def _default_concurrency(jobs: Sequence[Job], backend: Backend) -> int:
    """How many trials to run at once if `--jobs` is not given.

    An agent with a model mostly waits, so memory limits its trials sooner than CPUs do.
    """
    trials = {id(job.spec): job.spec for job in jobs}.values()
    waiting = [trial for trial in trials if kind_of(trial.player).model_of(trial.agent)]
    if not waiting or not isinstance(backend, SupportsWaitingJobs):
        return backend.jobs
    heaviest = Load(
        sandboxes=max(1, *(len(trial.used_sandboxes) for trial in trials)),
        memory=max(map(_estimated_memory, trials)),
        is_light=all(map(_is_light, trials)),
    )
    return backend.waiting_jobs(heaviest)


def _is_light(trial: TrialSpec) -> bool:
    """Whether the trial starts no agent program and no service.

    Many programs or services that start at once could miss their deadlines.
    """
    return kind_of(trial.player).key != "command" and not any(trial.services)


def _estimated_memory(trial: TrialSpec) -> int:
    has_program = kind_of(trial.player).key == "command"
    usual = _LIGHT_MEMORY if _is_light(trial) else _SANDBOX_MEMORY
    total = 0
    for name, sandbox in trial.used_sandboxes.items():
        runs_the_program = has_program and name == trial.agent.sandbox
        total += sandbox.size.memory or (_PROGRAM_MEMORY if runs_the_program else usual)
    return total or _RUNNER_MEMORY
