"""The tools that a bare model or a simulated user is offered, under names that providers accept."""

import re
from collections.abc import Callable, Iterable

from pydantic_ai.tools import ToolDefinition

from vercel_eval.gateway.interface import Tool
from vercel_eval.gateway.tools import Gateway
from vercel_eval.models.history import MAX_TOOL_NAME
from vercel_eval.records.types.transcript import wire_name
from vercel_eval.text import digest

_HASH_LENGTH = 8  # hex digits; enough to keep one trial's tools apart


class OfferedTools:
    """A gateway's tools, as of the last `refresh`. There are none before the first.

    The definitions stay the same objects until the tools change, so a `Client` adapts them once.
    """

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.by_name: dict[str, Tool] = {}
        self.definitions: list[ToolDefinition] = []
        self.has_changed = False  # in the last `refresh`

    async def refresh(self) -> None:
        """Call this before each request, since any call may have changed which tools there are."""
        await self._gateway.refresh()
        current = by_wire_name(self._gateway.tools.values(), self._gateway.offered_name)
        self.has_changed = list(current.items()) != list(self.by_name.items())
        self.by_name = current
        if self.has_changed:
            self.definitions = [_definition(name, tool) for name, tool in current.items()]


def by_wire_name(
    tools: Iterable[Tool], offered_name: Callable[[str], str] = wire_name
) -> dict[str, Tool]:
    """Return the tools by names that providers accept: up to 64 letters, digits, `_` and `-`.

    A name that must change ends in a hash, which keeps it apart from the others.
    """
    named: dict[str, Tool] = {}
    for tool in tools:
        name = offered_name(tool.name)
        safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if name in named or name != safe or not 0 < len(name) <= MAX_TOOL_NAME:
            suffix = "_" + digest(tool.name)[:_HASH_LENGTH]
            name = safe[: MAX_TOOL_NAME - len(suffix)] + suffix
        named[name] = tool
    return named


def _definition(name: str, tool: Tool) -> ToolDefinition:
    return ToolDefinition(
        name=name,
        description=tool.definition.get("description"),
        parameters_json_schema=dict(tool.definition.get("inputSchema") or {"type": "object"}),
        strict=False,  # strict mode rewrites a schema
    )
