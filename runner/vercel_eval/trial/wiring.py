"""Opens a trial's ways out: each sandbox's outlets, and the connections to remote servers."""

import anyio

from vercel_eval.backends.protocol import Backend
from vercel_eval.backends.registry import capabilities
from vercel_eval.errors import Fault
from vercel_eval.network.outlets import Outlets
from vercel_eval.spec.model import RemoteServer, SandboxSpec
from vercel_eval.spec.templates.rendering import render_env, render_text
from vercel_eval.stalls import pausable_timeout
from vercel_eval.trial.context import Trial


def needs_proxy(backend: Backend, sandbox: SandboxSpec) -> bool:
    has_list = isinstance(sandbox.network, tuple)
    return has_list and capabilities(backend.settings["name"]).needs_proxy


async def open_outlets(trial: Trial, spec: SandboxSpec, outlets: Outlets) -> None:
    backend = trial.run.backend
    outlets.plug_into(trial.switchboard)
    try:
        if spec.reach:
            reached = trial.spec.reached_by(spec)
            on_host = _on_the_hosts_loopback(trial)
            await outlets.open_routes(
                reached, on_same_loopback=on_host if spec.name in on_host else ()
            )
            if backend.isolation != "none":  # or the hosts file would be the machine's own
                await outlets.open_names(reached)
        if needs_proxy(backend, spec):
            await outlets.open_proxy()
    except Fault as fault:
        raise Fault(str(fault), at=spec.at) from None


def _on_the_hosts_loopback(trial: Trial) -> set[str]:
    backend = trial.run.backend
    if not capabilities(backend.settings["name"]).shares_loopback:
        return set()
    return {
        name
        for name, sandbox in trial.spec.sandboxes.items()
        if backend.isolation == "none" or sandbox.network == "all"
    }


async def connect_server(trial: Trial, server: RemoteServer) -> None:
    """Connect to a remote server until the trial's cleanup."""
    from vercel_eval.gateway.remote import remote_server  # `mcp` is slow to import

    connection = anyio.CancelScope()
    trial.held.callback(connection.cancel)
    url = render_text(server.url, trial.scope)
    try:
        upstream = remote_server(server.name, url, render_env(server.headers, trial.scope))
        with pausable_timeout(server.timeout):
            await trial.run.tasks.start(upstream.hold, connection)
            trial.remote_servers[server.name] = upstream
            return
    except Fault as fault:
        raise Fault(str(fault), at=server.at) from None
    message = f"server `{server.name}` did not list its tools within {server.timeout:g}s"
    raise Fault(message, at=server.at)
