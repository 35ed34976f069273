"""All that can be refused is refused here, before anything is created."""

import os
from collections.abc import Sequence

from vercel_eval.agents.registry import find_agent
from vercel_eval.backends.protocol import Backend
from vercel_eval.engine.context import Job, Options
from vercel_eval.errors import Refusal, SpecError
from vercel_eval.records.redaction import MIN_SECRET
from vercel_eval.spec.model import Spec
from vercel_eval.text import slug


def read_secrets(specs: Sequence[Spec]) -> dict[str, str]:
    secrets = {name: os.environ.get(name, "") for spec in specs for name in spec.secrets}
    if unset := [name for name, value in secrets.items() if not value]:
        raise Refusal(f"`secrets` lists variables that are not set: {', '.join(unset)}")
    if short := [name for name, value in secrets.items() if len(value) < MIN_SECRET]:
        raise Refusal(f"{', '.join(short)}: a secret under {MIN_SECRET} characters cannot be redacted; make it a var")
    return secrets


def _check_agent(spec: Spec, agent: str) -> None:
    find_agent(agent)
    declared = {
        "plan": all(case.plan is not None for case in spec.cases) or spec.agent.plan,
        "command": spec.agent.command,
    }
    if declared.get(agent, True) is None:
        raise Refusal(f"--agent {agent}: {spec.path} has no `agent.{agent}`")


def check_isolation(jobs: Sequence[Job], backend: Backend, options: Options) -> None:
    if backend.isolation == "none" and not options.allow_unisolated and any(job.agent == "command" for job in jobs):
        raise Refusal(
            "without isolation this agent could do anything that you can on this machine: "
            "install bubblewrap, choose another backend, or pass --allow-unisolated"
        )


def plan_jobs(specs: Sequence[Spec], options: Options) -> list[Job]:
    jobs = []
    named: dict[str, Spec] = {}
    for spec in specs:
        if named.setdefault(spec.name, spec) is not spec:
            raise Refusal(f"{named[spec.name].path} and {spec.path} are both named `{spec.name}`; results go by name")
        for agent in dict.fromkeys(options.agents) or (spec.agent.default,):
            _check_agent(spec, agent)
            jobs += [
                Job(f"{slug(spec.name)}.{slug(case.id)}.{slug(agent)}.{repeat}", spec, case, agent, repeat)
                for case in spec.cases
                for repeat in range(1, (options.trials or 1) + 1)
            ]
    return jobs


async def admit(specs: Sequence[Spec], backend: Backend) -> list[str]:
    """The notices for this run."""
    fits = [await backend.admit(spec) for spec in specs]
    if refusals := [problem for fit in fits for problem in fit.refusals]:
        raise SpecError(*refusals)
    notices = [str(warning) for spec in specs for warning in spec.warnings]
    notices += [
        f"sandbox `{name}` is given secrets and is persisted, so its snapshot may hold them"
        for spec in specs
        for name, sandbox in spec.sandboxes.items()
        if sandbox.persist and spec.gives_secrets_to(name)
    ]
    return notices + [notice for fit in fits for notice in fit.notices]
