"""All that can be refused is refused here, before anything is created."""

import os
from collections.abc import Sequence

from vercel_eval.agents.registry import find_agent
from vercel_eval.backends.protocol import Backend
from vercel_eval.checks.registry import find_checker
from vercel_eval.engine.context import Job, Options
from vercel_eval.errors import Refusal, SpecError
from vercel_eval.records.redaction import MIN_SECRET
from vercel_eval.records.results import RECORD_WORDS
from vercel_eval.spec.model import Check, Model, Spec
from vercel_eval.text import slug, suggest

MAX_TRIALS = 200_000


def read_secrets(specs: Sequence[Spec]) -> dict[str, str]:
    secrets = {name: os.environ.get(name, "") for spec in specs for name in spec.secrets}
    if unset := [name for name, value in secrets.items() if not value]:
        raise Refusal(f"`secrets` lists variables that are not set: {', '.join(unset)}")
    if short := [name for name, value in secrets.items() if len(value) < MIN_SECRET]:
        raise Refusal(f"{', '.join(short)}: a secret under {MIN_SECRET} characters cannot be redacted; make it a var")
    # Redaction would rewrite these names wherever they stand, and the records would no longer hold together.
    names = [*RECORD_WORDS, *(name for spec in specs for name in (spec.name, *spec.sandboxes, *spec.state))]
    names += [case.id for spec in specs for case in spec.cases]
    spelled = "\0".join([*names, *map(slug, names)]) if secrets else ""
    if taken := [name for name, value in secrets.items() if value in spelled]:
        raise Refusal(f"{', '.join(taken)}: the value is part of a name in the spec or the records; make it a var")
    return secrets


def check_judges(checks: Sequence[Check]) -> None:
    for check in checks:
        find_checker(check)
    _check_models([check.options.get("model") for check in checks])


def _check_models(models: Sequence[Model | None]) -> None:
    for model in filter(None, models):
        from vercel_eval.models import check_access

        check_access(model)


def _check_agent(spec: Spec, name: str) -> None:
    find_agent(name)
    agent, kind = spec.agent.played_by(name), name.partition(":")[0]
    plans = [spec.plan_of(case) for case in spec.cases]
    declared = {
        "plan": None if None in plans else plans,
        "command": agent.command,
        "a2a": agent.a2a,
        "model": agent.model,
    }
    if declared.get(kind, True) is None:
        raise Refusal(f"--agent {name}: {spec.path} has no `agent.{kind}`")
    talks = agent.user and name != "nop"
    _check_models([agent.model if kind == "model" else None, agent.user.model if agent.user and talks else None])


def _has_a_shell(job: Job) -> bool:
    kind = job.agent.partition(":")[0]
    return bool(job.spec.agent.built_in_tools) if kind == "model" else kind not in ("plan", "nop")


def check_isolation(jobs: Sequence[Job], backend: Backend, options: Options) -> None:
    if backend.isolation == "none" and not options.allow_unisolated and any(map(_has_a_shell, jobs)):
        raise Refusal(
            "without isolation this agent could do anything that you can on this machine: "
            "install bubblewrap, choose another backend, or pass --allow-unisolated"
        )


def plan_jobs(specs: Sequence[Spec], options: Options) -> list[Job]:
    known = {case.id for spec in specs for case in spec.cases}
    for id in set(options.cases) - known:
        raise Refusal(f"--case {id}: there is no such case; {suggest(id, known)}")
    if options.fail_fast and options.min_pass_rate is not None:
        raise Refusal("--min-pass-rate needs every trial, so it cannot be combined with --fail-fast")
    jobs: list[Job] = []
    named: dict[str, Spec] = {}
    for spec in specs:
        if named.setdefault(spec.name, spec) is not spec:
            raise Refusal(f"{named[spec.name].path} and {spec.path} are both named `{spec.name}`; results go by name")
        check_judges((*spec.checks, *spec.verify))
        cases = [case for case in spec.cases if not options.cases or case.id in options.cases]
        repeats = range(1, (options.trials or spec.trials) + 1)
        for agent in dict.fromkeys(options.agents) or (spec.agent.default,):
            _check_agent(spec, agent)
            if (count := len(jobs) + len(cases) * len(repeats)) > MAX_TRIALS:
                raise Refusal(f"{spec.path} brings the run to {count:,} trials, past the limit of {MAX_TRIALS:,}")
            jobs += [
                Job(f"{slug(spec.name)}.{slug(case.id)}.{slug(agent)}.{repeat}", spec, case, agent, repeat)
                for repeat in repeats
                for case in cases
            ]
    index, count = options.shard
    return jobs[index - 1 :: count]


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
