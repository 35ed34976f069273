"""Starts the services of one sandbox in order, waits until they are ready, and tracks them."""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from vercel_eval.errors import Fault, Location
from vercel_eval.gateway.functions.client import FunctionsClient, server_command
from vercel_eval.gateway.interface import ToolServer
from vercel_eval.network.egress import Egress
from vercel_eval.records.store.folder import STDOUT, Log, RunFolder
from vercel_eval.records.types.events import ServiceReady
from vercel_eval.sandbox.channels import Process
from vercel_eval.sandbox.link import OperationFailed, SandboxLost
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.host.functions import is_package
from vercel_eval.spec.model import SandboxSpec, Service, Step
from vercel_eval.spec.templates.rendering import render_command, render_env
from vercel_eval.steps import Scope, StepContext, files_to_upload, perform_step, render_arguments
from vercel_eval.text import clip
from vercel_eval.timeouts import pausable_timeout

if TYPE_CHECKING:
    from vercel_eval.gateway.client.connection import Transport
    from vercel_eval.gateway.client.mcp_client import McpClient

# A service with no readiness signal counts as started if it stays up this long.
_SETTLE_SECONDS = 0.5
# Readiness is polled quickly at first, since most services start at once, and then less often.
_FIRST_RETRY_SECONDS = 0.02
_LONGEST_RETRY_SECONDS = 0.5


class DeadService(NamedTuple):
    name: str
    message: str
    at: Location
    log: str


class SandboxServices:
    """One deployed sandbox, with its services' processes, ports and MCP connections."""

    def __init__(
        self, spec: SandboxSpec, sandbox: Sandbox, folder: RunFolder, logs: str, tasks: TaskGroup
    ) -> None:
        self.spec = spec
        self.sandbox = sandbox
        self.ports: dict[str, int] = {}
        self.servers: dict[str, ToolServer] = {}
        self.egress = Egress(spec, sandbox, tasks)
        self._folder = folder
        self._log_folder = logs
        self._tasks = tasks
        self._processes: dict[str, Process] = {}
        self._logs: dict[str, Log] = {}
        self._ready = {name: anyio.Event() for name in spec.services}
        self._connections: dict[McpClient, anyio.CancelScope] = {}
        # The services that count as dead even if they exit with 0.
        self._must_stay_up: set[str] | None = None
        self._agent_service: str | None = None
        self._should_start_agent = False

    def mark_as_agent(self, service: str, *, should_start: bool) -> None:
        """Mark `service` as the A2A agent, whose processes end with the run phase."""
        self._agent_service = service
        self._should_start_agent = should_start

    async def choose_ports(self) -> None:
        """Give each service its fixed port, or else a free one."""
        if not self.spec.services:
            return
        wanted = [service.port or 0 for service in self.spec.services.values()]
        try:
            answer = await self.sandbox.link.ask("ports", ports=wanted)
        except OperationFailed as error:
            message = f"sandbox `{self.spec.name}` cannot use {error}"
            raise Fault(message, at=self.spec.at) from None
        self.ports = dict(zip(self.spec.services, answer["ports"], strict=True))

    async def start(self, scope: Scope, *, after_seed: bool) -> None:
        """Start the services due before seed, or those due after it, and wait until ready."""
        async with anyio.create_task_group() as tasks:
            for service in self.spec.services.values():
                waits_for_seed = "seed" in self.spec.waits_for(service.name)
                if waits_for_seed == after_seed:
                    tasks.start_soon(self._start_after_dependencies, service, scope)

    async def until_ready(self, service: str) -> None:
        await self._ready[service].wait()

    def log_name(self, service: str) -> str:
        return f"{self._log_folder}/service.{self.spec.name}.{service}.log"

    async def find_dead(self, *, include_agent: bool = False) -> list[DeadService]:
        """The services that have ended when they should not have."""
        if not self._processes:
            return []
        await self.sandbox.ping()  # any exit is reported before the ping's answer arrives
        if self._must_stay_up is None:
            # The first call is at the end of seed, when launchers and one-off jobs have ended.
            self._must_stay_up = {
                name
                for name, process in self._processes.items()
                if self.spec.services[name].shows_readiness and process.exit_code is None
            }
        found = []
        for name, process in self._processes.items():
            service = self.spec.services[name]
            if process.exit_code is None or (name == self._agent_service and not include_agent):
                continue
            if process.exit_code or name in self._must_stay_up or service.mcp == "stdio":
                message = f"service `{name}` exited with {process.exit_code}"
                found.append(DeadService(name, message, service.at, self.log_name(name)))
        return found

    @property
    def has_unanswered_call(self) -> bool:
        """Whether a server may still be working on a call."""
        return any(client.unanswered_calls for client in self._connections) or any(
            isinstance(it, FunctionsClient) and it.has_unanswered_call
            for it in self.servers.values()
        )

    @property
    def has_lost_session(self) -> bool:
        """Whether a server has ended a session that may have held state."""
        return any(client.has_lost_session for client in self._connections)

    def close(self) -> None:
        self.egress.close()
        for connection in self._connections.values():
            connection.cancel()
        for name, process in self._processes.items():
            process.flush()
            self._logs[name].close()

    async def _start_after_dependencies(self, service: Service, scope: Scope) -> None:
        for earlier in set(service.after) - {"seed"}:
            await self._ready[earlier].wait()
        # The A2A service is started only if it is this trial's agent, since it may need a key that
        # this run does not have.
        if service.name != self._agent_service or self._should_start_agent:
            await self._start(service, scope)
        self._ready[service.name].set()

    async def _start(self, service: Service, scope: Scope) -> None:
        name = service.name
        log = self._folder.log(self.log_name(name))
        process = self.sandbox.start(
            server_command() if service.functions else render_command(service.run, scope),
            env=self._default_env(service) | render_env(service.env, scope),
            group="agent" if name == self._agent_service else "service",
            user=service.user,
            raw=service.mcp == "stdio",
            listener=log,
        )
        self._logs[name] = log
        self._processes[name] = process
        problem = await self._await_ready(service, process, scope)
        if problem:
            last_line = (await process.peek()).stderr.strip().rpartition("\n")[2]
            if last_line and process.exit_code is not None:
                problem += f": {clip(last_line, 300)}"
            raise Fault(f"service `{name}` {problem}", at=service.at, logs=[self.log_name(name)])
        ready = ServiceReady(sandbox=self.sandbox.id, service=name, port=self.ports[name])
        self._folder.event(ready)

    def _default_env(self, service: Service) -> dict[str, str]:
        port = str(self.ports[service.name])
        env = {"PORT": port}
        # Unless told otherwise, AgentEnv's servers and agents listen on every interface.
        if service.protocol == "agentenv":
            env |= {"MCP_HOST": "127.0.0.1", "MCP_PORT": port, "ENVIRONMENT_NAME": service.name}
        elif service.name == self._agent_service:
            env |= {"A2A_HOST": "127.0.0.1", "A2A_PORT": port}
        return env

    async def _await_ready(self, service: Service, process: Process, scope: Scope) -> str | None:
        """Returns None once the service is ready, or else what kept it from being."""
        if not service.shows_readiness and service.name != self._agent_service:
            return await _early_exit(process)
        probe = _ReadinessProbe(
            service=service,
            process=process,
            sandbox=self.sandbox,
            port=self.ports[service.name],
            step_context=StepContext.for_runner({self.spec.name: self.sandbox}, self.servers),
            scope=scope,
            connect=partial(self._load if service.functions else self._connect, service, process),
        )
        return await probe.wait()

    async def _load(self, service: Service, process: Process) -> None:
        """Send the service its `functions`. A package gets a folder outside the workspace."""
        assert service.functions
        folder = None
        if is_package(service.functions):
            sandbox = self.sandbox.as_user(service.user)
            folder = await sandbox.make_scratch_folder()
            await sandbox.write(files_to_upload(service.functions, folder))
        client = FunctionsClient(service, self.sandbox, process, self.log_name(service.name))
        await client.load(folder)
        self.servers[service.name] = client

    async def _connect(self, service: Service, process: Process) -> None:
        # Imported here because `mcp` is slow to import, and a trial without servers never needs it.
        from vercel_eval.gateway.client.agentenv import AgentEnvClient, mcp_path
        from vercel_eval.gateway.client.http import sandbox_http_transport
        from vercel_eval.gateway.client.mcp_client import McpClient
        from vercel_eval.gateway.client.stdio import stdio_transport

        name = service.name
        port = self.ports[name]
        connect: Callable[[], Transport]
        if service.mcp == "stdio":
            connect = partial(stdio_transport, process.pipe, partial(self._logs[name], STDOUT))
            client = McpClient(name, self.sandbox.ping, connect, has_sessions=False)
        elif service.protocol == "agentenv":
            path = await mcp_path(self.sandbox, port)
            client = AgentEnvClient(
                name, self.sandbox, port, path, shared_state=service.shared_state
            )
        else:
            connect = partial(sandbox_http_transport, self.sandbox, port, str(service.mcp))
            client = McpClient(
                name,
                self.sandbox.ping,
                connect,
                has_sessions=True,
                shared_state=service.shared_state,
            )
        self._connections[client] = anyio.CancelScope()
        await self._tasks.start(client.keep_connected, self._connections[client])
        self.servers[name] = client


async def _early_exit(process: Process) -> str | None:
    """For a service with no readiness signal: say how it failed at once, or None if it did not."""
    with anyio.move_on_after(_SETTLE_SECONDS):
        await process.wait()
    return f"exited with {process.exit_code}" if process.exit_code else None


@dataclass(kw_only=True)
class _ReadinessProbe:
    """Waits for one service's `ready` step, port and MCP handshake, whichever of them it has."""

    service: Service
    process: Process
    sandbox: Sandbox
    port: int
    step_context: StepContext  # for the service's `ready` step
    scope: Scope
    connect: Callable[[], Awaitable[None]]  # makes the MCP connection
    _waiting_for: str | None = None  # the explanation if time runs out now

    async def wait(self) -> str | None:
        """Returns None once the service is ready, or else what kept it from being."""
        ready = False
        unusable = None
        with pausable_timeout(self.service.timeout):
            async with anyio.create_task_group() as race:
                race.start_soon(self._cancel_on_exit, race.cancel_scope)
                try:
                    await self._become_ready()
                    ready = True
                except SandboxLost:
                    raise
                except Fault as fault:
                    unusable = f"is not usable: {fault}"
                    # If the service exits meanwhile, its exit is the better explanation.
                    await anyio.sleep(_SETTLE_SECONDS)
                race.cancel_scope.cancel()
        if ready:
            return None
        if self.process.exit_code is not None:
            return f"exited with {self.process.exit_code} before it was ready"
        return unusable or f"was not ready within {self.service.timeout:g}s: {self._waiting_for}"

    async def _cancel_on_exit(self, waiting: anyio.CancelScope) -> None:
        output = await self.process.wait()
        # A launcher may exit with 0 and leave its daemon running, which can still become ready.
        if output.exit_code or self.service.mcp == "stdio":
            waiting.cancel()

    async def _become_ready(self) -> None:
        service = self.service
        step = service.ready
        # `mcp` is slow to import, so the import overlaps the server's start.
        if service.mcp and not service.functions:
            await run_sync(importlib.import_module, "vercel_eval.gateway.client.mcp_client")
        if step and step.kind != "call":
            await self._await_step(step)
        if service.mcp != "stdio" and (service.mcp or not step):
            await self._retry(self._try_port)
        if service.mcp:
            asked = "the MCP handshake"
            if service.protocol:
                asked = "the request for its card, or the MCP handshake"
            self._waiting_for = f"it did not answer {asked}"
            if service.functions:
                self._waiting_for = f"the import of {service.functions.written} did not finish"
            await self.connect()
        if step and step.kind == "call":  # last, since the step may call this very service
            await self._await_step(step)

    async def _await_step(self, step: Step) -> None:
        async def try_step() -> str | None:
            result = await perform_step(step, render_arguments(step, self.scope), self.step_context)
            return result.failure and f"in `ready`, {result.failure}"

        await self._retry(try_step)

    async def _try_port(self) -> str | None:
        try:
            connection = await self.sandbox.dial(self.port)
        except OperationFailed as error:
            return str(error)
        await connection.aclose()
        return None

    async def _retry(self, attempt: Callable[[], Awaitable[str | None]]) -> None:
        """Repeat `attempt`, which returns what is not ready yet, until it returns None."""
        self._waiting_for = "its `ready` step did not finish"
        pause = _FIRST_RETRY_SECONDS
        while True:
            problem = await attempt()
            if not problem:
                return
            self._waiting_for = problem
            await anyio.sleep(pause)
            pause = min(pause * 1.4, _LONGEST_RETRY_SECONDS)
