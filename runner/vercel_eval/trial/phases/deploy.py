"""The deploy phase: creates and connects the sandboxes, and starts their services."""

import anyio

from vercel_eval.agents.registry import kind_of
from vercel_eval.backends.protocol import Request
from vercel_eval.errors import Fault
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import SandboxSpec
from vercel_eval.spec.templates.rendering import render_env
from vercel_eval.trial import reuse
from vercel_eval.trial.context import Trial
from vercel_eval.trial.recording import store_context
from vercel_eval.trial.services import Services
from vercel_eval.trial.wiring import connect_server, needs_proxy, open_outlets


async def deploy(trial: Trial) -> None:
    is_first_attempt = not trial.result.attempts
    if is_first_attempt:
        trial.run.undeployed[trial.spec.name] -= 1
    try:
        async with anyio.create_task_group() as tasks:
            for spec in trial.spec.sandboxes.values():
                tasks.start_soon(_deploy_sandbox, trial, spec)
            for server in trial.spec.servers.values():
                tasks.start_soon(connect_server, trial, server)
    finally:
        store_context(trial)


async def _deploy_sandbox(trial: Trial, spec: SandboxSpec) -> None:
    if await reuse.take(trial, spec):
        return
    sandbox = await _create(trial, spec)
    services = Services(spec, sandbox, trial.run.folder, trial.path("logs"), trial.run.tasks)
    trial.deployed[spec.name] = services
    agent = trial.spec.agent
    if agent.a2a and agent.sandbox == spec.name:
        services.give_to_agent(agent.a2a, plays=kind_of(trial.spec.player).is_service)
    await sandbox.enter(spec.workdir)
    await open_outlets(trial, spec, services.outlets)
    await services.choose_ports()
    sandbox.env = trial.env_of(spec, services.ports)
    trial.switchboard.add(services)
    await services.start(trial.scope, after_seed=False)
    await reuse.remember(trial, spec)


async def _create(trial: Trial, spec: SandboxSpec) -> Sandbox:
    resources = trial.run.resources
    name = resources.reserve(spec.name, trial.result.id)
    trial.names[spec.name] = name
    limits = deadlines(trial.spec)
    request = Request(
        name,
        tags=spec.tags,
        snapshot=trial.snapshots.get(spec.name),
        size=spec.size,
        network="none" if needs_proxy(trial.run.backend, spec) else spec.network,
        broker={host: render_env(headers, trial.scope) for host, headers in spec.broker.items()},
        lifetime=sum(seconds for phase, seconds in limits.items() if phase != "build"),
    )
    try:
        return await resources.create(spec.name, request, "deploy")
    except Fault as fault:
        raise Fault(str(fault), at=spec.at) from None
