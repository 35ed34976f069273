"""Starts the services of one sandbox in order, and knows whether they are still up."""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from vercel_eval.errors import Fault, Location
from vercel_eval.gateway.interface import ToolServer
from vercel_eval.network.egress import Egress
from vercel_eval.records.store.folder import STDOUT, Log, RunFolder
from vercel_eval.records.types.events import ServiceReady
from vercel_eval.sandbox.channels import Process
from vercel_eval.sandbox.link import OperationFailed, SandboxLost
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import SandboxSpec, Service, Step
from vercel_eval.spec.templates.rendering import render_command, render_env
from vercel_eval.steps import Scope, StepContext, perform_step, render_arguments
from vercel_eval.text import clip
from vercel_eval.timeouts import pausable_timeout

if TYPE_CHECKING:
    from vercel_eval.gateway.client.connection import Transport
    from vercel_eval.gateway.client.mcp_client import McpClient


class DeadService(NamedTuple):
    name: str
    message: str
    at: Location
    log: str


class SandboxServices:
    def __init__(
        self, spec: SandboxSpec, sandbox: Sandbox, folder: RunFolder, logs: str, tasks: TaskGroup
    ) -> None:
        self.spec = spec
        self.sandbox = sandbox
        self.ports: dict[str, int] = {}
        self.servers: dict[str, ToolServer] = {}
        self.outlets = Egress(spec, sandbox, tasks)
        self._folder = folder
        self._log_folder = logs
        self._tasks = tasks
        self._processes: dict[str, Process] = {}
        self._logs: dict[str, Log] = {}
        self._ready = {name: anyio.Event() for name in spec.services}
        self._connections: dict[McpClient, anyio.CancelScope] = {}
        self._lasting: set[str] | None = None  # those that may not end, even with exit code 0
        self._agent: str | None = None
        self._agent_plays = False

    def give_to_agent(self, service: str, *, plays: bool) -> None:
        """Mark the A2A agent, which ends with the run phase and starts only if it `plays`."""
        self._agent = service
        self._agent_plays = plays

    async def choose_ports(self) -> None:
        """Give each service its fixed port, or else a free one."""
        if not self.spec.services:
            return
        wanted = [service.port or 0 for service in self.spec.services.values()]
        try:
            answer = await self.sandbox.link.ask("ports", ports=wanted)
        except OperationFailed as error:
            message = f"sandbox `{self.spec.name}` cannot have {error}"
            raise Fault(message, at=self.spec.at) from None
        self.ports = dict(zip(self.spec.services, answer["ports"], strict=True))

    async def start(self, scope: Scope, *, after_seed: bool) -> None:
        """Start the services that wait for seed, or those that do not, until all are ready."""
        async with anyio.create_task_group() as tasks:
            for service in self.spec.services.values():
                waits_for_seed = "seed" in self.spec.waits_for(service.name)
                if waits_for_seed == after_seed:
                    tasks.start_soon(self._start_in_turn, service, scope)

    async def until_ready(self, service: str) -> None:
        await self._ready[service].wait()

    def log_name(self, service: str) -> str:
        return f"{self._log_folder}/service.{self.spec.name}.{service}.log"

    async def dead(self, *, agent_too: bool = False) -> list[DeadService]:
        """The services that have ended when they should not have."""
        if not self._processes:
            return []
        await self.sandbox.ping()  # news of any exit arrives before the answer does
        if self._lasting is None:
            # The first call is at the end of seed, when launchers and one-off jobs have ended.
            self._lasting = {
                name
                for name, process in self._processes.items()
                if self.spec.services[name].shows_readiness and process.exit_code is None
            }
        found = []
        for name, process in self._processes.items():
            service = self.spec.services[name]
            if process.exit_code is None or (name == self._agent and not agent_too):
                continue
            if process.exit_code or name in self._lasting or service.mcp == "stdio":
                message = f"service `{name}` exited with {process.exit_code}"
                found.append(DeadService(name, message, service.at, self.log_name(name)))
        return found

    @property
    def busy(self) -> bool:
        """Whether a server may still be working on a call."""
        return any(upstream.unanswered for upstream in self._connections)

    def close(self) -> None:
        self.outlets.close()
        for connection in self._connections.values():
            connection.cancel()
        for name, process in self._processes.items():
            process.flush()
            self._logs[name].close()

    async def _start_in_turn(self, service: Service, scope: Scope) -> None:
        for earlier in set(service.after) - {"seed"}:
            await self._ready[earlier].wait()
        # An agent that does not play may well need a key that this run does not have.
        if service.name != self._agent or self._agent_plays:
            await self._start(service, scope)
        self._ready[service.name].set()

    async def _start(self, service: Service, scope: Scope) -> None:
        name = service.name
        log = self._folder.log(self.log_name(name))
        process = self.sandbox.start(
            render_command(service.run, scope),
            env=self._default_env(service) | render_env(service.env, scope),
            group="agent" if name == self._agent else "service",
            user=service.user,
            raw=service.mcp == "stdio",
            listener=log,
        )
        self._logs[name] = log
        self._processes[name] = process
        problem = await self._await_ready(service, process, scope)
        if problem:
            last_words = (await process.peek()).stderr.strip().rpartition("\n")[2]
            if last_words and process.exit_code is not None:
                problem += f": {clip(last_words, 300)}"
            raise Fault(f"service `{name}` {problem}", at=service.at, logs=[self.log_name(name)])
        ready = ServiceReady(sandbox=self.sandbox.id, service=name, port=self.ports[name])
        self._folder.event(ready)

    def _default_env(self, service: Service) -> dict[str, str]:
        port = str(self.ports[service.name])
        env = {"PORT": port}
        # Unless told otherwise, AgentEnv's servers and agents listen on every interface.
        if service.protocol == "agentenv":
            env |= {"MCP_HOST": "127.0.0.1", "MCP_PORT": port, "ENVIRONMENT_NAME": service.name}
        elif service.name == self._agent:
            env |= {"A2A_HOST": "127.0.0.1", "A2A_PORT": port}
        return env

    async def _await_ready(self, service: Service, process: Process, scope: Scope) -> str | None:
        """Returns None once the service is ready, or else what kept it from being."""
        if not service.shows_readiness and service.name != self._agent:
            return await stays_up(process)
        readiness = _ReadinessProbe(
            service=service,
            process=process,
            sandbox=self.sandbox,
            port=self.ports[service.name],
            stage=StepContext.for_runner({self.spec.name: self.sandbox}, self.servers),
            scope=scope,
            connect=partial(self._connect, service, process),
        )
        return await readiness.wait()

    async def _connect(self, service: Service, process: Process) -> None:
        # These bring in `mcp`, which a trial without servers need not wait for.
        from vercel_eval.gateway.client.agentenv import AgentEnvClient, mcp_path
        from vercel_eval.gateway.client.http import sandbox_http_transport
        from vercel_eval.gateway.client.mcp_client import McpClient
        from vercel_eval.gateway.client.stdio import stdio_transport

        name = service.name
        port = self.ports[name]
        connect: Callable[[], Transport]
        if service.mcp == "stdio":
            connect = partial(stdio_transport, process.pipe, partial(self._logs[name], STDOUT))
            upstream = McpClient(name, self.sandbox.ping, connect, has_sessions=False)
        elif service.protocol == "agentenv":
            upstream = AgentEnvClient(name, self.sandbox, port, await mcp_path(self.sandbox, port))
        else:
            connect = partial(sandbox_http_transport, self.sandbox, port, str(service.mcp))
            upstream = McpClient(name, self.sandbox.ping, connect, has_sessions=True)
        self._connections[upstream] = anyio.CancelScope()
        await self._tasks.start(upstream.hold, self._connections[upstream])
        self.servers[name] = upstream


SETTLE = 0.5  # how long a service with no sign of readiness must stay up to count as started
_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 0.5


async def stays_up(process: Process) -> str | None:
    """For a service that shows no readiness: how it failed at once, or None if it did not."""
    with anyio.move_on_after(SETTLE):
        await process.wait()
    return f"exited with {process.exit_code}" if process.exit_code else None


@dataclass(kw_only=True)
class _ReadinessProbe:
    service: Service
    process: Process
    sandbox: Sandbox
    port: int
    stage: StepContext  # for its `ready` step
    scope: Scope
    connect: Callable[[], Awaitable[None]]  # makes the MCP connection
    _waiting_for: str | None = None  # the explanation if time runs out now

    async def wait(self) -> str | None:
        """Returns None once the service is ready, or else what kept it from being."""
        ready = False
        unusable = None
        with pausable_timeout(self.service.timeout):
            async with anyio.create_task_group() as race:
                race.start_soon(self._cancel_on_death, race.cancel_scope)
                try:
                    await self._become_ready()
                    ready = True
                except SandboxLost:
                    raise
                except Fault as fault:
                    unusable = f"is not usable: {fault}"
                    await anyio.sleep(SETTLE)  # if it has died, that is the better explanation
                race.cancel_scope.cancel()
        if ready:
            return None
        if self.process.exit_code is not None:
            return f"exited with {self.process.exit_code} before it was ready"
        return unusable or f"was not ready within {self.service.timeout:g}s: {self._waiting_for}"

    async def _cancel_on_death(self, waiting: anyio.CancelScope) -> None:
        output = await self.process.wait()
        # A launcher may exit with 0 and leave its daemon running, which can still become ready.
        if output.exit_code or self.service.mcp == "stdio":
            waiting.cancel()

    async def _become_ready(self) -> None:
        service = self.service
        step = service.ready
        if service.mcp:  # slow to import, so that is done while the server starts
            await run_sync(importlib.import_module, "vercel_eval.gateway.client.mcp_client")
        if step and step.kind != "call":
            await self._await_step(step)
        if service.mcp != "stdio" and (service.mcp or not step):
            await self._until(self._try_port)
        if service.mcp:
            asked = "the MCP handshake"
            if service.protocol:
                asked = "the request for its card, or the MCP handshake"
            self._waiting_for = f"it did not answer {asked}"
            await self.connect()
        if step and step.kind == "call":  # it may call this very service, so it comes last
            await self._await_step(step)

    async def _await_step(self, step: Step) -> None:
        async def try_step() -> str | None:
            result = await perform_step(step, render_arguments(step, self.scope), self.stage)
            return result.failure and f"in `ready`, {result.failure}"

        await self._until(try_step)

    async def _try_port(self) -> str | None:
        try:
            connection = await self.sandbox.dial(self.port)
        except OperationFailed as error:
            return str(error)
        await connection.aclose()
        return None

    async def _until(self, attempt: Callable[[], Awaitable[str | None]]) -> None:
        """Repeat `attempt`, which returns what is still lacking, until nothing is."""
        self._waiting_for = "its `ready` step did not finish"
        pause = _FIRST_PAUSE
        while True:
            lacking = await attempt()
            if not lacking:
                return
            self._waiting_for = lacking
            await anyio.sleep(pause)
            pause = min(pause * 1.4, _LONGEST_PAUSE)
