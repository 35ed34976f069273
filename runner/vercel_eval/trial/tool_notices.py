"""Notices about the agent's tools, which only a running server can give cause for."""

from contextlib import suppress

import anyio

from vercel_eval.errors import Fault, Location
from vercel_eval.gateway.interface import McpServer, ToolServer
from vercel_eval.gateway.patterns import is_allowed, matches_tool
from vercel_eval.gateway.resources import RESOURCE_TOOL_NAMES
from vercel_eval.trial.context import Trial

_INQUIRY_SECONDS = 3


def warn_of_unknown_tools(trial: Trial, *, changing: bool) -> None:
    """A misspelt tool would hide nothing in `tools`, and forbid nothing in `excludes`.

    `changing` picks the servers that may add tools, which are looked at after the agent's work.
    """
    servers = trial.servers

    def point_out(pattern: str, at: Location) -> None:
        service, _, name = pattern.partition(".")
        server = servers.get(service)
        if server is None or _may_change(server) != changing or name in RESOURCE_TOOL_NAMES:
            return
        if not any(matches_tool(pattern, tool.name) for tool in server.tools if not tool.private):
            trial.run.folder.notice(f"{at}: `{pattern}` matches no tool")

    for pattern in trial.spec.agent.tools:
        point_out(pattern.removeprefix("!"), trial.spec.agent.at)
    for check in trial.spec.all_checks:
        for pattern in check.test.needs.tools:
            point_out(pattern, check.at)


async def warn_of_withheld_tools(trial: Trial) -> None:
    """Ask each server, once in a run, what else it would offer a client that can answer more."""
    spec = trial.spec
    for name, server in trial.servers.items():
        if isinstance(server, McpServer) and server.refused:
            trial.run.folder.notice(
                f"`{name}` refused a second handshake, so it does not know that the agent offers "
                f"{', '.join(server.refused)}. Any tools that depend on that are withheld"
            )
    for services in trial.deployed.values():
        if services.spec.reset and trial.run.undeployed[spec.name]:
            continue  # another trial may get these servers
        for name, server in services.servers.items():
            key = (spec.name, spec.player.name, name)
            if isinstance(server, McpServer) and key not in trial.run.asked_for_withheld:
                trial.run.asked_for_withheld.add(key)
                with anyio.move_on_after(_INQUIRY_SECONDS), suppress(Fault):
                    await _point_out_withheld(trial, server)


async def _point_out_withheld(trial: Trial, server: McpServer) -> None:
    withheld = [
        tool for tool in await server.withheld() if is_allowed(tool, trial.spec.agent.tools)
    ]
    if withheld:
        listed = ", ".join(f"`{tool}`" for tool in withheld)
        trial.run.folder.notice(
            f"withheld from agent `{trial.spec.player.name}`: {listed}. The server offers them "
            "only to a client with roots, sampling or elicitation that this agent does not offer"
        )


def _may_change(server: ToolServer) -> bool:
    if not isinstance(server, McpServer):
        return False
    return bool(server.capabilities.get("tools", {}).get("listChanged"))
