"""Warnings about the agent's tools that cannot be given until the servers are running."""

from contextlib import suppress

import anyio

from vercel_eval.errors import Fault, Location
from vercel_eval.gateway.interface import McpServer
from vercel_eval.gateway.resources import RESOURCE_TOOL_NAMES
from vercel_eval.json_types import Json
from vercel_eval.spec.tool_patterns import is_allowed, matches_tool
from vercel_eval.text import brief
from vercel_eval.trial.check_tools import can_change_its_tools
from vercel_eval.trial.context import Trial

_ASK_SECONDS = 3  # short, since the answer only feeds a notice


def warn_of_unknown_tools(trial: Trial, *, dynamic_servers: bool) -> None:
    """Warn of each tool pattern in the spec that matches no tool, and so silently does nothing.

    A server that can add tools is checked after the agent's work, with `dynamic_servers` set. Every
    other server is checked after seed.
    """
    servers = trial.servers

    def warn_if_unknown(pattern: str, at: Location) -> None:
        service, _, name = pattern.partition(".")
        server = servers.get(service)
        if (
            server is None
            or can_change_its_tools(server) != dynamic_servers
            or name in RESOURCE_TOOL_NAMES
        ):
            return
        if not any(matches_tool(pattern, tool.name) for tool in server.tools if not tool.private):
            trial.run.folder.notice(f"{at}: `{pattern}` matches no tool")

    for pattern in (*trial.spec.agent.tools, *trial.spec.agent.user_tools):
        warn_if_unknown(pattern.removeprefix("!"), trial.spec.agent.at)
    for check in trial.spec.checks_and_metrics:
        for pattern in check.test.needs.tools:
            warn_if_unknown(pattern, check.at)


def warn_of_missing_key(trial: Trial, key: Json, at: Location) -> None:
    """Name the key that a mock's rule did not find. Each place is reported once in a run."""
    folder = trial.run.folder
    start = f"{at}: a call failed because the data has no key "
    if not any(notice.startswith(start) for notice in folder.notices):
        shown = brief(folder.redactor.value(key), 100)
        folder.notice(f"{start}{shown} there. The caller did not give that key, so check the rule")


async def warn_of_withheld_tools(trial: Trial) -> None:
    """Warn of tools that a server offers only to a client with capabilities that the agent lacks.

    Each server is asked once in a run.
    """
    spec = trial.spec
    for name, server in trial.servers.items():
        if isinstance(server, McpServer) and server.refused_capabilities:
            trial.run.folder.notice(
                f"`{name}` refused a second handshake, so it does not know that the agent offers "
                f"{', '.join(server.refused_capabilities)}. "
                "Any tools that depend on that are withheld"
            )
    for services in trial.deployed.values():
        if services.spec.reset and trial.run.trials_awaiting_deploy[spec.name]:
            continue  # another trial may get these servers
        for name, server in services.servers.items():
            key = (spec.name, spec.player.name, name)
            if isinstance(server, McpServer) and key not in trial.run.asked_for_withheld:
                trial.run.asked_for_withheld.add(key)
                with anyio.move_on_after(_ASK_SECONDS), suppress(Fault):
                    await _warn_of_withheld(trial, server)


async def _warn_of_withheld(trial: Trial, server: McpServer) -> None:
    withheld = [
        tool for tool in await server.withheld_tools() if is_allowed(tool, trial.spec.agent.tools)
    ]
    if withheld:
        listed = ", ".join(f"`{tool}`" for tool in withheld)
        trial.run.folder.notice(
            f"withheld from agent `{trial.spec.player.name}`: {listed}. The server offers them "
            "only to a client with roots, sampling or elicitation that this agent does not offer"
        )
