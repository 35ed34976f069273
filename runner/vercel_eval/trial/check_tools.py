"""Gives checks what they need of a trial's tools: their schemas, and a way to call them."""

from collections.abc import Mapping

from vercel_eval.agents.registry import kind_of
from vercel_eval.errors import Fault
from vercel_eval.gateway.interface import McpServer, StateInDoubt, ToolResult, ToolServer
from vercel_eval.gateway.tools import call_tool, timed_out
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOLS, OWN_TOOLS
from vercel_eval.text import suggest
from vercel_eval.timeouts import stall_tolerant_timeout
from vercel_eval.trial.context import Trial

_DATA_KEYWORDS = ("default", "const", "enum")


def known_tools(trial: Trial) -> KnownTools:
    servers = trial.servers
    schemas = {
        tool.name: tool.definition.get("inputSchema") or {}
        for server in servers.values()
        for tool in server.tools
        if not tool.private
    }
    schemas |= {f"{OWN_TOOLS}.{name}": it for name, it in trial.transcript.own_tools.items()}
    return KnownTools(
        schemas={name: _without_prose(schema) for name, schema in schemas.items()},
        fixed_services=[name for name, it in servers.items() if not can_change_its_tools(it)],
        unrecorded_services=_unrecorded_services(trial),
    )


def can_change_its_tools(server: ToolServer) -> bool:
    if not isinstance(server, McpServer):
        return False
    return bool(server.capabilities.get("tools", {}).get("listChanged"))


def _without_prose(schema: Json) -> Json:
    """Every trial stores the schemas, and descriptions are most of their size."""
    if isinstance(schema, list):
        return list(map(_without_prose, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: value if key in _DATA_KEYWORDS else _without_prose(value)
        for key, value in schema.items()
        if not (key in ("description", "title") and isinstance(value, str))
    }


def _unrecorded_services(trial: Trial) -> list[str]:
    """Only the relay sees a program's own tools, and only the gateway sees the built-in ones."""
    agent, kind = trial.spec.agent, kind_of(trial.spec.player)
    if kind.key not in ("command", "a2a") or kind.model_of(agent):
        return []
    return [OWN_TOOLS, *(name for name in BUILT_IN_TOOLS if name not in agent.built_in_tools)]


async def call_for_check(
    trial: Trial, tool: str, args: Mapping[str, Json], timeout: float
) -> ToolResult:
    """Call any tool, without recording the call. Raises `Fault` where the agent is not to blame.

    A tool's error, and a service that is dead or hangs, give an error result: the agent has had
    access to the service, and may have chosen the arguments.
    """
    service = tool.partition(".")[0]
    server = trial.servers[service]
    faults = server.faults if isinstance(server, McpServer) else []
    earlier_faults = len(faults)
    result = None
    with stall_tolerant_timeout(timeout):
        result = await call_tool(trial.servers, tool, args, None)
    names = [each.name for each in server.tools]
    if result and result.is_error and tool not in names:
        raise Fault(f"there is no tool `{tool}`; {suggest(tool, names)}")
    if result is None and service in trial.remote_servers:
        raise Fault(f"the remote server did not answer `{tool}` within {timeout:g}s")
    result = result or timed_out(tool, timeout)
    if result.is_error and faults[earlier_faults:]:
        raise Fault(faults[earlier_faults])
    await _require_state_kept(server, tool, dict(args), result)
    return result


async def _require_state_kept(
    server: ToolServer, tool: str, args: JsonObject, result: ToolResult
) -> None:
    if isinstance(server, McpServer):
        try:
            await server.confirm_state(tool, args, None if result.is_error else result.text)
        except StateInDoubt as doubt:
            raise Fault(f"`{tool}` may not see the agent's work: {doubt}") from None
