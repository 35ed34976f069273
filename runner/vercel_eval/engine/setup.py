"""The phases before the agent: build, deploy and seed."""

from collections.abc import Mapping
from functools import partial

import anyio

from vercel_eval.backends.protocol import Request
from vercel_eval.engine import persistence, reuse
from vercel_eval.engine.context import Trial
from vercel_eval.engine.deadlines import deadlines
from vercel_eval.engine.readings import read_states
from vercel_eval.engine.services import Services
from vercel_eval.errors import Fault
from vercel_eval.gateway.tools import names
from vercel_eval.programs import missing_programs
from vercel_eval.sandbox.link import Declined
from vercel_eval.spec.model import Image, SandboxSpec
from vercel_eval.spec.templates import render_env, render_text
from vercel_eval.steps import arguments, perform


async def build(trial: Trial) -> None:
    async def one(image: Image) -> None:
        snapshot = await trial.run.images.snapshot(image, deadlines(trial.spec)["build"])
        trial.snapshots |= {each.name: snapshot for each in trial.spec.sandboxes.values() if each.image == image.name}

    async with anyio.create_task_group() as tasks:
        for image in trial.spec.used_images:
            tasks.start_soon(one, image)
    await persistence.claim(trial)


def sandbox_env(trial: Trial, spec: SandboxSpec, ports: Mapping[str, int]) -> dict[str, str]:
    return {spec.services[name].port_variable: str(port) for name, port in ports.items()} | render_env(
        spec.env, trial.scope
    )


async def _deploy_sandbox(trial: Trial, spec: SandboxSpec) -> None:
    run = trial.run
    if await reuse.take(trial, spec):
        return
    name = trial.names[spec.name] = run.resources.reserve(spec.name, trial.job.id)
    request = Request(
        name,
        tags=spec.tags,
        snapshot=trial.snapshots.get(spec.name),
        size=spec.size,
        network=spec.network,
        broker={host: render_env(headers, trial.scope) for host, headers in spec.broker.items()},
        lifetime=sum(seconds for phase, seconds in deadlines(trial.spec).items() if phase != "build"),
    )
    try:
        sandbox = await run.resources.create(spec.name, request, "deploy")
    except Fault as fault:
        raise Fault(str(fault), at=spec.at) from None
    services = trial.deployed[spec.name] = Services(spec, sandbox, run.folder, trial.path("logs"), run.tasks)
    if (agent := trial.spec.agent).a2a and agent.sandbox == spec.name:
        services.give_to_agent(agent.a2a, plays=trial.job.agent == "a2a")
    await services.choose_ports()
    sandbox.env = sandbox_env(trial, spec, services.ports)
    await services.start(trial.scope, after_seed=False)
    await reuse.remember(trial, spec)


async def deploy(trial: Trial) -> None:
    trial.run.unstarted[trial.spec.name] -= not trial.job.attempts
    try:
        async with anyio.create_task_group() as tasks:
            for spec in trial.spec.sandboxes.values():
                tasks.start_soon(_deploy_sandbox, trial, spec)
    finally:
        trial.store_context()


async def seed(trial: Trial) -> None:
    spec, log = trial.spec, trial.path("logs/seed.log")
    for step in spec.seed:
        trial.doing = step.at
        outcome = await perform(step, arguments(step, trial.scope), trial.stage())
        if step.kind != "read":
            trial.run.folder.write_log(log, outcome.log)
        if outcome.failure and not step.may_fail:
            logs = [each.log_name(str(step.server)) for each in trial.deployed.values() if step.server in each.servers]
            raise Fault(f"seed step failed: {outcome.failure}", at=step.at, logs=[*logs, log])
        if step.save:
            trial.scope[step.save] = outcome.saved
    trial.doing = None
    async with anyio.create_task_group() as tasks:
        for services in trial.deployed.values():
            tasks.start_soon(partial(services.start, trial.scope, after_seed=True))

    trial.readings["seed"], problems = await read_states(spec.state.values(), trial.stage(), trial.scope)
    for services in trial.deployed.values():
        for name, (message, at) in (await services.down(agent_too=True)).items():
            raise Fault(message, at=at, logs=[services.log_name(name)])
    for name, problem in problems.items():
        raise Fault(problem, at=spec.state[name].at)
    for check in (*spec.checks, *spec.verify):
        if check.kind == "command":
            sandbox = trial.sandboxes[check.options["sandbox"]]
            if check.options["files"]:
                try:
                    await sandbox.scratch()
                except Declined as error:
                    raise Fault(f"there is no room for the grader's files: {error}", at=check.at) from None
            trial.missing_programs[check.name] = await missing_programs(
                sandbox, trial.scope, *(check.options[key] for key in ("run", "env", "files"))
            )
    _point_out_unknown_tools(trial)
    trial.prompt = render_text(spec.prompt, trial.scope)


def _point_out_unknown_tools(trial: Trial) -> None:
    """A misspelt tool would hide nothing in `tools` and forbid nothing in `excludes`. Only now are the tools known."""
    spec = trial.spec
    known = [tool.name for server in trial.servers.values() for tool in server.tools if not tool.private]
    patterns = [(pattern.removeprefix("!"), spec.agent.at) for pattern in spec.agent.tools]
    for check in (*spec.checks, *spec.verify):
        if check.kind == "calls":
            patterns += [(each["tool"], check.at) for each in (*check.options["includes"], *check.options["excludes"])]
    for pattern, at in patterns:
        if pattern.partition(".")[0] in trial.servers and not any(names(pattern, tool) for tool in known):
            trial.run.folder.notice(f"{at}: `{pattern}` matches no tool")
