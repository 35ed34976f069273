"""The gateway, which offers tools to an agent and records its calls.

Nothing here imports `mcp`, which is slow to load.
"""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence

import anyio

from vercel_eval.gateway.interface import (
    Interceptor,
    McpServer,
    ProgressCallback,
    Tool,
    ToolResult,
    ToolServer,
)
from vercel_eval.gateway.resources import ResourceProxy, ResourceTool, resource_tools
from vercel_eval.json_types import Json
from vercel_eval.records.types.transcript import Call, Caller, Transcript, dotted_name, wire_name
from vercel_eval.spec.tool_patterns import bare_name, is_allowed, is_users_tool
from vercel_eval.text import MAX_JSON_DEPTH, clip, suggest
from vercel_eval.timeouts import stall_tolerant_timeout

MAX_CALLS_AT_ONCE = 64  # bounds the load on the servers; further calls wait
MAX_RECORDED = 256 * 2**20  # one agent's arguments and results all stay in memory
MAX_ARGUMENTS = 64 * 2**20  # bounds the memory that the arguments of one call take
MAX_DIGITS = 4000  # Python refuses to write an integer that is much longer
_LARGE_ARGUMENTS = 2**20  # an agent that sends more may itself have made the reply too long
_TOO_LARGE = 10**MAX_DIGITS
_VALUE_BYTES = 64  # about what any value takes in memory, apart from its text
_MAX_NAME = 1000  # an unknown tool's name is recorded, and the agent could make it any length


async def call_tool(
    servers: Mapping[str, ToolServer],
    tool: str,
    args: Mapping[str, Json],
    timeout: float | None,
    progress: ProgressCallback | None = None,
) -> ToolResult:
    """Call any tool, even a private one, without recording the call."""
    server = servers.get(tool.partition(".")[0])
    with stall_tolerant_timeout(timeout):
        if isinstance(server, McpServer) and tool not in _names_of(server):
            await server.refresh()
        if server is None or tool not in _names_of(server):
            return _unknown_tool(tool, _names_of(server))
        if isinstance(server, McpServer):
            return await server.call(tool, args, progress)
        return await server.call(tool, args)
    return timed_out(tool, timeout)


def _names_of(server: ToolServer | None) -> list[str]:
    return [tool.name for tool in server.tools] if server else []


def _unknown_tool(tool: str, known: Sequence[str]) -> ToolResult:
    return ToolResult(f"there is no tool `{tool}`; {suggest(tool, known)}", is_error=True)


def timed_out(tool: str, timeout: float | None) -> ToolResult:
    return ToolResult(f"`{tool}` timed out after {timeout:g}s", is_error=True)


class Gateway:
    """Offers an agent what its patterns allow, and records every call that it tries."""

    def __init__(
        self,
        servers: Mapping[str, ToolServer],
        patterns: Sequence[str],
        transcript: Transcript,
        *,
        resources: Sequence[str] = (),
        prompts: Sequence[str] = (),
        bare_names: bool = False,
        user_patterns: Sequence[str] = (),
        by: Caller = "agent",
        interceptor: Interceptor | None = None,
    ) -> None:
        self._servers = servers
        self._patterns = patterns
        self._user_patterns = user_patterns
        self._by = by
        self._interceptor = interceptor
        self._has_bare_names = bare_names
        self._bare_name_owners: dict[str, str] = {}
        self.transcript = transcript
        self._call_slots = anyio.Semaphore(MAX_CALLS_AT_ONCE)
        self._recorded_bytes = 0
        self.mcp_servers = {
            name: server
            for name, server in servers.items()
            if isinstance(server, McpServer) and not self._serves_only_the_user(server)
        }
        for server in self.mcp_servers.values():
            server.reset_for_trial()
        self.resources = ResourceProxy(self.mcp_servers, resources, prompts)
        for tool in self.served_tools:
            self.offered_name(tool)  # so that no tool that comes later takes the name

    @property
    def served_tools(self) -> dict[str, Tool]:
        """The servers' own tools that are offered at this moment, by their full names."""
        return {
            tool.name: self._interceptor.offered(tool) if self._interceptor else tool
            for server in self._servers.values()
            for tool in server.tools
            if not tool.private and self._allows(tool.name)
        }

    @property
    def tools(self) -> dict[str, Tool]:
        """`served_tools`, plus the tools that give resources and prompts to plans and models.

        The keys are names that `call` takes: the bare ones, under `tool_names: bare`.
        """
        tools = [*self.served_tools.values(), *(it.tool for it in self._resource_tools().values())]
        return {self._bare_name(tool.name) or tool.name: tool for tool in tools}

    def offered_name(self, tool: str) -> str:
        """The name under which a model or an MCP client gets `service.tool`."""
        return self._bare_name(tool) or wire_name(tool)

    def full_name(self, name: str) -> str:
        """The `service.tool` that a model or an MCP client means by `name`, even a hidden one."""
        if self._has_bare_names:
            every = [tool.name for server in self._servers.values() for tool in server.tools]
            meant = [tool for tool in every if bare_name(tool) == name]
            if meant:
                return next((tool for tool in meant if self._bare_name(tool)), meant[0])
        for service in sorted(self._servers, key=len, reverse=True):  # a service may have `__`
            if name.startswith(f"{service}__"):
                return f"{service}.{name.removeprefix(f'{service}__')}"
        return dotted_name(name)

    def _bare_name(self, tool: str) -> str:
        """Empty if `tool` keeps its prefix, as one does whose bare name an earlier tool has."""
        if not (self._has_bare_names and self._offers(tool)):
            return ""
        name = bare_name(tool)
        return name if self._bare_name_owners.setdefault(name, tool) == tool else ""

    @property
    def visible_servers(self) -> dict[str, McpServer]:
        """The MCP servers that have at least one tool in `tools`."""
        with_tools = {tool.name.partition(".")[0] for tool in self.tools.values()}
        return {name: each for name, each in self.mcp_servers.items() if name in with_tools}

    @property
    def instructions(self) -> str:
        """The instructions of the visible servers, each under the server's name."""
        return "\n\n".join(
            f"Instructions of the MCP server `{name}`{self._naming_of(name)}:\n\n"
            f"{server.instructions}"
            for name, server in self.visible_servers.items()
            if server.instructions
        )

    def _naming_of(self, service: str) -> str:
        if self._has_bare_names:
            return ""
        return f", whose tools' names start with `{wire_name(service + '.')}`"

    async def refresh(self) -> None:
        """Bring `tools` up to date with changes whose announcement may still be on its way."""
        for server in self.mcp_servers.values():
            await server.refresh()

    async def call(
        self,
        tool: str,
        args: Mapping[str, Json],
        timeout: float | None = None,
        *,
        progress: ProgressCallback | None = None,
    ) -> ToolResult:
        """Call a tool, by its full name or by its key in `tools`, and record the call."""
        if not self._offers(tool):
            tool = clip(tool, _MAX_NAME)
        if self._has_bare_names and tool.partition(".")[0] not in self._servers:
            return await self.call_as_offered(tool, args, timeout, progress=progress)
        return await self._call(
            tool,
            args,
            timeout,
            progress,
            lambda: _unknown_tool(tool, [each.name for each in self.tools.values()]),
        )

    async def call_as_offered(
        self,
        name: str,
        args: Mapping[str, Json],
        timeout: float | None = None,
        *,
        progress: ProgressCallback | None = None,
    ) -> ToolResult:
        """As `call`, for a caller that knows a tool only by its `offered_name`."""
        if not self._offers(self.full_name(name)):
            name = clip(name, _MAX_NAME)
            if self._has_bare_names:  # a bare name does not say which server to ask later
                await self.refresh()
        tool = self.full_name(name)

        def unknown() -> ToolResult:
            return _unknown_tool(name, [self.offered_name(it.name) for it in self.tools.values()])

        if self._has_bare_names and self.offered_name(tool) != name:
            return self.refuse(name, tool, args, unknown().text)
        return await self._call(tool, args, timeout, progress, unknown)

    async def _call(
        self,
        tool: str,
        args: Mapping[str, Json],
        timeout: float | None,
        progress: ProgressCallback | None,
        unknown: Callable[[], ToolResult],
    ) -> ToolResult:
        async def forward(seconds: float | None) -> ToolResult:
            # The tool may have gone during a trigger's delay, and `call_tool` suggests hidden ones.
            if not self._offers(tool):
                return unknown()
            return await call_tool(self._servers, tool, args, seconds, progress)

        async def attempt(call: Call) -> ToolResult:
            if not self._offers(tool):
                await self.refresh()
            if self._interceptor and tool in self.served_tools:
                return await self._interceptor.call(call, timeout, forward)
            if self._offers(tool):
                return await forward(timeout)
            resource_tool = self._resource_tools().get(tool)
            if resource_tool is None:  # a hidden tool and a missing one look the same
                return unknown()
            with stall_tolerant_timeout(timeout):
                return await resource_tool.call(args)
            return timed_out(tool, timeout)

        return await self.record(tool, args, attempt)

    def refuse(self, name: str, tool: str, args: Mapping[str, Json], why: str) -> ToolResult:
        """Record an attempt at `tool`, which the agent called `name`, without making the call."""
        try:
            self._count_arguments(args)
        except UnusableArguments:
            args = {}
        call = Call(tool, dict(args), bare_name=name if self._has_bare_names else "", by=self._by)
        call.is_undelivered = self._offers(tool) or tool in self._resource_tools()
        self.transcript.add_call(call).finish(why, ok=False)
        return ToolResult(why, is_error=True)

    async def record(
        self, tool: str, args: Mapping[str, Json], attempt: Callable[[Call], Awaitable[ToolResult]]
    ) -> ToolResult:
        """Run `attempt` once a slot is free, and record it as a call of `tool`."""
        try:
            self._count_arguments(args)
        except UnusableArguments as refusal:
            return self.refuse(self.offered_name(tool), tool, {}, str(refusal))
        call = self.transcript.add_call(
            Call(tool, dict(args), bare_name=self._bare_name(tool), by=self._by)
        )
        async with self._call_slots:
            result = await attempt(call)
        call.finish(result.text, ok=not result.is_error)
        call.images = self.transcript.images.add(result.content)
        self._recorded_bytes += len(call.text)
        self.resources.allow_linked(tool.partition(".")[0], result.content)
        return result

    def _allows(self, name: str) -> bool:
        return is_allowed(name, self._patterns) and not is_users_tool(name, self._user_patterns)

    def _serves_only_the_user(self, server: ToolServer) -> bool:
        """The agent gets nothing of such a server: no resource, prompt or instructions either."""
        are_users = [is_users_tool(tool.name, self._user_patterns) for tool in server.tools]
        return any(are_users) and not any(self._allows(tool.name) for tool in server.tools)

    def _offers(self, name: str) -> bool:
        server = self._servers.get(name.partition(".")[0])
        if server is None or not self._allows(name):
            return False
        return any(tool.name == name and not tool.private for tool in server.tools)

    def _resource_tools(self) -> dict[str, ResourceTool]:
        return {
            resource_tool.tool.name: resource_tool
            for resource_tool in resource_tools(self.resources)
        }

    def _count_arguments(self, args: Mapping[str, Json]) -> None:
        """Count `args` against `MAX_RECORDED`, or raise `UnusableArguments`."""
        size = measure_arguments(args)
        if self._recorded_bytes + size > MAX_RECORDED:
            raise UnusableArguments(
                f"the calls of this trial are past the limit of {MAX_RECORDED // 2**20} MiB in all"
            )
        self._recorded_bytes += size


class UnusableArguments(Exception):
    """A call's arguments cannot be passed on or recorded. The message is for the agent."""


def measure_arguments(args: Mapping[str, Json]) -> int:
    """Return about how many bytes of memory `args` takes. Raises `UnusableArguments`."""
    size = 0
    depth = 0
    level: list[Json] = [args]
    while level:
        depth += 1
        size += len(level) * _VALUE_BYTES
        inner: list[Json] = []
        for value in level:
            if size > MAX_ARGUMENTS:
                break
            if isinstance(value, str):
                size += len(value)
            elif isinstance(value, Mapping | list | tuple):
                if depth > MAX_JSON_DEPTH:
                    raise UnusableArguments(
                        f"the arguments are nested deeper than the limit of {MAX_JSON_DEPTH} levels"
                    )
                inner.extend(value)
                if isinstance(value, Mapping):
                    inner.extend(value.values())
            else:
                _check_number(value)
        if size > MAX_ARGUMENTS:
            raise UnusableArguments(
                f"the arguments are past the limit of {MAX_ARGUMENTS // 2**20} MiB"
            )
        level = inner
    return size


def has_small_arguments(args: Mapping[str, Json]) -> bool:
    try:
        return measure_arguments(args) < _LARGE_ARGUMENTS
    except UnusableArguments:
        return False


def _check_number(value: Json) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise UnusableArguments(f"the arguments hold {value}, which is not a finite number")
    if isinstance(value, int) and abs(value) >= _TOO_LARGE:
        raise UnusableArguments(
            f"the arguments hold a number past the limit of {MAX_DIGITS:,} digits"
        )
