"""Starts the services of one sandbox in order, and knows whether they are still up."""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from vercel_eval.errors import Fault, Location
from vercel_eval.gateway.tools import Server, call_tool
from vercel_eval.records.folder import Log, RunFolder
from vercel_eval.sandbox.channels import Process
from vercel_eval.sandbox.link import Declined, Lost
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import SandboxSpec, Service
from vercel_eval.spec.templates import render_command, render_env
from vercel_eval.steps import Stage, arguments, perform
from vercel_eval.text import clip

if TYPE_CHECKING:
    from vercel_eval.gateway.upstream import Upstream

SETTLE = 0.5  # how long a service with no sign of readiness must stay up to count as started


class Services:
    def __init__(self, spec: SandboxSpec, sandbox: Sandbox, folder: RunFolder, logs: str, tasks: TaskGroup) -> None:
        self.spec, self.sandbox = spec, sandbox
        self.ports: dict[str, int] = {}
        self.servers: dict[str, Server] = {}
        self._folder, self._log_folder, self._tasks = folder, logs, tasks
        self._processes: dict[str, Process] = {}
        self._logs: dict[str, Log] = {}
        self._ready = {name: anyio.Event() for name in spec.services}
        self._waiting_for: dict[str, str] = {}
        self._lasting: set[str] | None = None
        self._connections: dict[Upstream, anyio.CancelScope] = {}
        self._agent: str | None = None
        self._agent_plays = False

    def give_to_agent(self, service: str, *, plays: bool) -> None:
        """This service is the A2A agent. It ends with the run phase, and never starts if another agent plays."""
        self._agent, self._agent_plays = service, plays

    async def choose_ports(self) -> None:
        if self.spec.services:
            try:
                answer = await self.sandbox.link.ask(
                    "ports", ports=[each.port or 0 for each in self.spec.services.values()]
                )
            except Declined as error:
                raise Fault(f"sandbox `{self.spec.name}` cannot have {error}", at=self.spec.at) from None
            self.ports = dict(zip(self.spec.services, answer["ports"], strict=True))

    async def start(self, scope: Mapping[str, Any], *, after_seed: bool) -> None:
        async with anyio.create_task_group() as tasks:
            for service in self.spec.services.values():
                if ("seed" in self.spec.waits_for(service.name)) == after_seed:
                    tasks.start_soon(self._start, service, scope)

    def log_name(self, service: str) -> str:
        return f"{self._log_folder}/service.{self.spec.name}.{service}.log"

    def _default_env(self, service: Service) -> dict[str, str]:
        port = str(self.ports[service.name])
        if service.protocol == "agentenv":  # left alone, it would offer its data routes on every interface
            return {"PORT": port, "MCP_HOST": "127.0.0.1", "MCP_PORT": port, "ENVIRONMENT_NAME": service.name}
        if service.name == self._agent:  # AgentEnv's agents, too, would listen on every interface
            return {"PORT": port, "A2A_HOST": "127.0.0.1", "A2A_PORT": port}
        return {"PORT": port}

    async def _start(self, service: Service, scope: Mapping[str, Any]) -> None:
        for earlier in set(service.after) - {"seed"}:
            await self._ready[earlier].wait()
        is_agent = service.name == self._agent
        if is_agent and not self._agent_plays:  # it may well need a key that this run does not have
            self._ready[service.name].set()
            return
        log = self._logs[service.name] = self._folder.log(self.log_name(service.name))
        process = self._processes[service.name] = self.sandbox.start(
            render_command(service.run, scope),
            env={**self._default_env(service), **render_env(service.env, scope)},
            group="agent" if is_agent else "service",
            user=service.user,
            raw=service.mcp == "stdio",
            listener=log,
        )
        if not (service.ready or service.mcp or service.port or is_agent):
            with anyio.move_on_after(SETTLE):
                await process.wait()
            problem = f"exited with {process.exit_code}" if process.exit_code else None
        else:
            problem = await self._await_ready(service, process, scope)
        if problem:
            said = clip((await process.peek()).stderr.strip().rpartition("\n")[2], 300)
            message = f"service `{service.name}` {problem}" + (
                f": {said}" if said and process.exit_code is not None else ""
            )
            raise Fault(message, at=service.at, logs=[self.log_name(service.name)])
        self._folder.event(
            "service.ready", sandbox=self.sandbox.id, service=service.name, port=self.ports[service.name]
        )
        self._ready[service.name].set()

    async def _await_ready(self, service: Service, process: Process, scope: Mapping[str, Any]) -> str | None:
        """What went wrong, if anything."""
        problem: str | None = ""

        async def watch() -> None:
            # A launcher may exit with 0 and leave its daemon running, which `ready` can still find.
            if (await process.wait()).exit_code or service.mcp == "stdio":
                race.cancel_scope.cancel()

        with anyio.move_on_after(service.timeout):
            async with anyio.create_task_group() as race:
                race.start_soon(watch)
                try:
                    await self._become_ready(service, process, scope)
                    problem = None
                except Lost:
                    raise
                except Fault as fault:
                    problem = f"is not usable: {fault}"
                    await anyio.sleep(SETTLE)  # if it has died, that is the better explanation
                race.cancel_scope.cancel()
        if problem is not None and process.exit_code is not None:
            return f"exited with {process.exit_code} before it was ready"
        return (
            f"was not ready within {service.timeout:g}s: {self._waiting_for.get(service.name)}"
            if problem == ""
            else problem
        )

    async def _become_ready(self, service: Service, process: Process, scope: Mapping[str, Any]) -> None:
        asks_itself = service.ready is not None and service.ready.kind == "call"
        if service.mcp:  # slow to import, so it happens while the server starts
            await run_sync(importlib.import_module, "vercel_eval.gateway.upstream")
        if service.ready and not asks_itself:
            await self._repeat(service, scope, port=False)
        if service.mcp != "stdio" and (service.mcp or not service.ready):
            await self._repeat(service, scope, port=True)
        if service.mcp:
            asked = "the request for its card, or the MCP handshake" if service.protocol else "the MCP handshake"
            self._waiting_for[service.name] = f"it did not answer {asked}"
            await self._connect(service, process)
        if asks_itself:
            await self._repeat(service, scope, port=False)

    async def _repeat(self, service: Service, scope: Mapping[str, Any], *, port: bool) -> None:
        stage = Stage({self.spec.name: self.sandbox}, lambda *call: call_tool(self.servers, *call))
        self._waiting_for[service.name] = "its `ready` step did not finish"
        delay = 0.02
        while True:
            if port or not service.ready:
                try:
                    return await (await self.sandbox.dial(self.ports[service.name])).aclose()
                except Declined as error:
                    self._waiting_for[service.name] = str(error)
            elif failure := (await perform(service.ready, arguments(service.ready, scope), stage)).failure:
                self._waiting_for[service.name] = f"in `ready`, {failure}"
            else:
                return None
            await anyio.sleep(delay)
            delay = min(delay * 1.4, 0.5)

    async def _connect(self, service: Service, process: Process) -> None:
        from vercel_eval.gateway.agentenv import Environment, mcp_path
        from vercel_eval.gateway.upstream import Upstream, over_http, over_stdio

        port, agentenv = self.ports[service.name], service.protocol == "agentenv"
        if service.mcp == "stdio":
            transport = over_stdio(process.pipe, lambda line: self._logs[service.name](1, line))
        else:
            path = await mcp_path(self.sandbox, port) if agentenv else str(service.mcp)
            transport = over_http(self.sandbox, port, path)
        upstream = Upstream(service.name, self.sandbox)
        self._connections[upstream] = anyio.CancelScope()
        await self._tasks.start(upstream.hold, transport, self._connections[upstream])
        self.servers[service.name] = Environment(service.name, self.sandbox, port, upstream) if agentenv else upstream

    async def down(self, *, agent_too: bool = False) -> dict[str, tuple[str, Location]]:
        """The services that have ended when they should not have, each with what happened."""
        if not self._processes:
            return {}
        await self.sandbox.link.ask("ping")  # news of an exit travels ahead of the answer
        if self._lasting is None:  # asked first at the end of seed, when launchers and one-off jobs have ended
            shown = (name for name, each in self.spec.services.items() if each.ready or each.mcp or each.port)
            self._lasting = {
                name for name in shown if name in self._processes and self._processes[name].exit_code is None
            }
        return {
            name: (f"service `{name}` exited with {process.exit_code}", self.spec.services[name].at)
            for name, process in self._processes.items()
            if agent_too or name != self._agent
            if process.exit_code is not None
            if process.exit_code or name in self._lasting or self.spec.services[name].mcp == "stdio"
        }

    @property
    def busy(self) -> bool:
        """Whether a server may still be working on a call."""
        return any(upstream.unanswered for upstream in self._connections)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.cancel()
        for name, process in self._processes.items():
            process.flush()
            self._logs[name].close()
