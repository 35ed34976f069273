"""The deploy phase: creates and connects the sandboxes, and starts their services."""

from functools import partial

import anyio

from vercel_eval.agents.registry import kind_of
from vercel_eval.backends.protocol import Backend, Request
from vercel_eval.backends.registry import capabilities
from vercel_eval.errors import Fault
from vercel_eval.gateway.mocks.server import MockServer
from vercel_eval.network.egress import Egress
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import RemoteServer, SandboxSpec
from vercel_eval.spec.templates.rendering import render_env, render_text
from vercel_eval.timeouts import pausable_timeout
from vercel_eval.trial.context import Trial
from vercel_eval.trial.recording import store_context
from vercel_eval.trial.sandboxes import reuse
from vercel_eval.trial.sandboxes.services import SandboxServices
from vercel_eval.trial.tool_notices import warn_of_missing_key


async def deploy(trial: Trial) -> None:
    is_first_attempt = not trial.result.attempts
    if is_first_attempt:
        trial.run.trials_awaiting_deploy[trial.spec.name] -= 1
    for name, mock in trial.spec.mocks.items():
        trial.mocks[name] = MockServer(name, mock, trial.scope, partial(warn_of_missing_key, trial))
    try:
        async with anyio.create_task_group() as tasks:
            for spec in trial.spec.used_sandboxes.values():
                tasks.start_soon(_deploy_sandbox, trial, spec)
            for server in trial.spec.servers.values():
                tasks.start_soon(_connect_remote_server, trial, server)
    finally:
        store_context(trial)


async def _deploy_sandbox(trial: Trial, spec: SandboxSpec) -> None:
    if await reuse.try_reuse(trial, spec):
        return
    sandbox = await _create(trial, spec)
    services = SandboxServices(spec, sandbox, trial.run.folder, trial.path("logs"), trial.run.tasks)
    trial.deployed[spec.name] = services
    agent = trial.spec.agent
    if agent.a2a and agent.sandbox == spec.name:
        services.mark_as_agent(agent.a2a, should_start=kind_of(trial.spec.player).is_service)
    sandbox.has_reach = bool(spec.reach)
    await sandbox.set_workdir(spec.workdir)
    await _open_egress(trial, spec, services.egress)
    await services.choose_ports()
    sandbox.env = trial.env_of(spec, services.ports)
    trial.router.add(services)
    await services.start(trial.scope, after_seed=False)
    await reuse.record_initial_state(trial, spec)


async def _create(trial: Trial, spec: SandboxSpec) -> Sandbox:
    resources = trial.run.resources
    name = resources.reserve(spec.name, trial.result.id)
    trial.sandbox_ids[spec.name] = name
    limits = deadlines(trial.spec)
    request = Request(
        name,
        tags=spec.tags,
        snapshot=trial.start_snapshots.get(spec.name),
        size=spec.size,
        network="none" if _needs_proxy(trial.run.backend, spec) else spec.network,
        broker={host: render_env(headers, trial.scope) for host, headers in spec.broker.items()},
        lifetime=sum(seconds for phase, seconds in limits.items() if phase != "build"),
    )
    try:
        return await resources.create(spec.name, request, "deploy")
    except Fault as fault:
        raise Fault(str(fault), at=spec.at) from None


def _needs_proxy(backend: Backend, sandbox: SandboxSpec) -> bool:
    has_list = isinstance(sandbox.network, tuple)
    return has_list and capabilities(backend.settings["name"]).needs_proxy


async def _open_egress(trial: Trial, spec: SandboxSpec, egress: Egress) -> None:
    """Open the sandbox's ways out: its `reach` routes, and the proxy for its listed hosts."""
    backend = trial.run.backend
    egress.set_router(trial.router)
    try:
        if spec.reach:
            reached = trial.spec.reached_by(spec)
            on_host = _sandboxes_on_host_loopback(trial)
            await egress.open_routes(
                reached, on_same_loopback=on_host if spec.name in on_host else ()
            )
            # Without isolation, the hosts file is the machine's own.
            if backend.isolation != "none":
                await egress.open_hostnames(reached)
        if _needs_proxy(backend, spec):
            await egress.open_proxy()
    except Fault as fault:
        raise Fault(str(fault), at=spec.at) from None


def _sandboxes_on_host_loopback(trial: Trial) -> set[str]:
    backend = trial.run.backend
    if not capabilities(backend.settings["name"]).shares_loopback:
        return set()
    return {
        name
        for name, sandbox in trial.spec.sandboxes.items()
        if backend.isolation == "none" or sandbox.network == "all"
    }


async def _connect_remote_server(trial: Trial, server: RemoteServer) -> None:
    """Connect to a remote server until the trial's cleanup."""
    from vercel_eval.gateway.client.remote import remote_server  # `mcp` is slow to import

    connection = anyio.CancelScope()
    trial.exit_stack.callback(connection.cancel)
    url = render_text(server.url, trial.scope)
    try:
        headers = render_env(server.headers, trial.scope)
        upstream = remote_server(server.name, url, headers, shared_state=server.shared_state)
        with pausable_timeout(server.timeout):
            await trial.run.tasks.start(upstream.keep_connected, connection)
            trial.remote_servers[server.name] = upstream
            # The next trial must not start before the server has been told of this session's end.
            trial.exit_stack.push_async_callback(upstream.disconnect, connection)
            return
    except Fault as fault:
        raise Fault(str(fault), at=server.at) from None
    message = f"server `{server.name}` did not list its tools within {server.timeout:g}s"
    raise Fault(message, at=server.at)
