"""Tools, and the gateway that offers them to an agent and records its calls. Nothing here imports `mcp`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Protocol

import anyio

from vercel_eval.records.transcript import Call, Transcript
from vercel_eval.text import suggest


@dataclass(frozen=True)
class Tool:
    name: str  # service.tool
    definition: Mapping[str, Any]  # as MCP lists it: description, inputSchema and so on
    private: bool = False  # for the runner's own steps: no pattern offers it to an agent


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
    data: Any = None  # structured content
    content: Sequence[Mapping[str, Any]] = field(default=())  # MCP content blocks, where a server sent any


class Server(Protocol):
    tools: Sequence[Tool]

    async def call(self, tool: str, args: Mapping[str, Any]) -> ToolResult:
        """A tool's failure, or the server's death, is a result. Only a lost sandbox raises."""


def showing(patterns: Collection[str]) -> list[str]:
    """The patterns that offer tools. Those that only hide some offer all the rest."""
    return [each for each in patterns if not each.startswith("!")] or (["*"] if patterns else [])


def allowed(name: str, patterns: Collection[str]) -> bool:
    hiding = [each[1:] for each in patterns if each.startswith("!")]
    return any(names(each, name) for each in showing(patterns)) and not any(names(each, name) for each in hiding)


def names(pattern: str, tool: str) -> bool:
    """A service's name alone stands for all its tools."""
    return fnmatchcase(tool, pattern) or pattern == tool.partition(".")[0]


async def call_tool(
    servers: Mapping[str, Server], tool: str, args: Mapping[str, Any], timeout: float | None
) -> ToolResult:
    """The runner's own way to any tool, unrecorded."""
    server = servers.get(tool.partition(".")[0])
    known = [each.name for each in server.tools] if server else []
    if server is None or tool not in known:
        return ToolResult(f"there is no tool `{tool}`; {suggest(tool, known)}", is_error=True)
    with anyio.move_on_after(timeout):
        return await server.call(tool, args)
    return ToolResult(f"`{tool}` timed out after {timeout:g}s", is_error=True)


class Gateway:
    def __init__(self, servers: Mapping[str, Server], patterns: Sequence[str], transcript: Transcript) -> None:
        self._servers, self._transcript = servers, transcript
        self.tools = {
            tool.name: tool
            for server in servers.values()
            for tool in server.tools
            if not tool.private and allowed(tool.name, patterns)
        }

    async def call(
        self, tool: str, args: Mapping[str, Any], timeout: float | None = None, *, spell: Callable[[str], str] = str
    ) -> ToolResult:
        """`spell` gives a tool's name as the caller knows it."""
        call = self._transcript.attempt(Call(tool, dict(args)))
        if tool in self.tools:
            result = await call_tool(self._servers, tool, args, timeout)
        else:  # a hidden tool and a missing one look the same
            name, known = spell(tool), [spell(each) for each in self.tools]
            result = ToolResult(f"there is no tool `{name}`; {suggest(name, known)}", is_error=True)
        call.finish(result.text, ok=not result.is_error)
        return result
