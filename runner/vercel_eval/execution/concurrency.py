"""How many trials run at once, where the user does not say."""

from collections.abc import Sequence

from vercel_eval.agents.registry import kind_of
from vercel_eval.backends.protocol import Backend, Load, SupportsWaitingJobs
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.trial.job import Job

_SANDBOX_MEMORY = 128 * 2**20  # where a sandbox does not say
_LIGHT_MEMORY = 64 * 2**20  # between commands, such a sandbox holds only the supervisor
_PROGRAM_MEMORY = 768 * 2**20


def default_jobs(jobs: Sequence[Job], backend: Backend) -> int:
    """An agent with a model mostly waits, so memory bounds its trials sooner than CPUs do."""
    trials = {id(job.spec): job.spec for job in jobs}.values()
    waiting = [trial for trial in trials if kind_of(trial.player).model_of(trial.agent)]
    if not waiting or not isinstance(backend, SupportsWaitingJobs):
        return backend.jobs
    heaviest = Load(
        sandboxes=max(len(trial.sandboxes) for trial in trials),
        memory=max(map(_memory, trials)),
        is_light=all(map(_is_light, trials)),
    )
    return backend.waiting_jobs(heaviest)


def _is_light(trial: TrialSpec) -> bool:
    """Many programs or services that start at once could miss their deadlines."""
    return kind_of(trial.player).key != "command" and not any(trial.services)


def _memory(trial: TrialSpec) -> int:
    has_program = kind_of(trial.player).key == "command"
    usual = _LIGHT_MEMORY if _is_light(trial) else _SANDBOX_MEMORY
    total = 0
    for name, sandbox in trial.sandboxes.items():
        is_programs = has_program and name == trial.agent.sandbox
        total += sandbox.size.memory or (_PROGRAM_MEMORY if is_programs else usual)
    return total
