"""Checks a `calls` check's entries against the tools, so that none holds or fails by accident."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from vercel_eval.checks.matching.call_patterns import CallPattern, lacking_arguments, names_of
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.gateway.resources import RESOURCE_TOOL_NAMES
from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOLS, WILDCARDS, matches_tool
from vercel_eval.text import suggest
from vercel_eval.workers.offload import pause_time_slice

if TYPE_CHECKING:
    from vercel_eval.checks.matching.tool_schemas import ToolSchema


def _has_conditions(pattern: CallPattern) -> bool:
    return bool(pattern["args"] or pattern.get("where"))


def why_no_call_is_seen(pattern: CallPattern, tools: KnownTools) -> str | None:
    """Why the record can hold no call of the pattern's tool, if that is certain."""
    tool = pattern["tool"]
    service, _, name = tool.partition(".")
    if service in tools.unrecorded_services:
        return (
            f"`{tool}` can match no call, since what this agent does with its own tools is not "
            "recorded. Give the program a `model`, so that it uses the relay, or check the state"
        )
    names_one_tool = name and WILDCARDS.isdisjoint(name) and name not in RESOURCE_TOOL_NAMES
    if names_one_tool and service in tools.fixed_services and tool not in tools.schemas:
        known = [each for each in tools.schemas if matches_tool(service, each)]
        return f"there is no tool `{tool}`; {suggest(tool, known)}"
    return None


def tools_for(patterns: Sequence[CallPattern], tools: KnownTools) -> KnownTools:
    """The tools, built-in ones too, on whose arguments one of `patterns` has conditions."""
    named = [each["tool"] for each in patterns if _has_conditions(each)]
    if not named:
        return KnownTools()
    from vercel_eval.gateway.builtin.tools import built_in_schemas  # slow to import

    known = (built_in_schemas() | tools.schemas).items()
    schemas = {tool: each for tool, each in known if any(matches_tool(it, tool) for it in named)}
    return KnownTools(schemas=schemas, fixed_services=tools.fixed_services)


def _tool_schema(schema: JsonObject) -> "ToolSchema":
    with pause_time_slice():
        from vercel_eval.checks.matching.tool_schemas import ToolSchema

    return ToolSchema(schema)


class ToolArguments:
    """What the tools' schemas say about arguments. Use it through `compute`."""

    def __init__(self, known: KnownTools) -> None:
        self._tools = {name: _tool_schema(schema) for name, schema in known.schemas.items()}
        self._fixed_services = {*known.fixed_services, *BUILT_IN_TOOLS}

    def may_name_others(self, pattern: CallPattern) -> bool:
        """Whether the pattern has a `*` over tools whose list can depend on the agent."""
        tool = pattern["tool"]
        services = {name.partition(".")[0] for name in self._tools if matches_tool(tool, name)}
        return tool not in self._tools and not services <= self._fixed_services

    def why_no_call_fits(self, pattern: CallPattern, *, loosely: bool) -> str | None:
        """Why the pattern's arguments fit none of the tools that it names."""
        named = [name for name in self._tools if matches_tool(pattern["tool"], name)]
        if not (named and _has_conditions(pattern)):
            return None
        args, where = pattern["args"], pattern.get("where", {})
        reasons = {it: self._tools[it].rules_out(args, where, loosely=loosely) for it in named}
        misplaced = [self._tools[name].misplaced_matchers(args) for name in named]
        # Without a declared type, an `includes` entry may mean the mapping. A wrong one fails
        # every trial, so its author notices.
        if all(misplaced) and (loosely or all(reasons.values())):
            return (
                f"`args` takes exact values, and `{misplaced[0]}` of `{pattern['tool']}` is not "
                "declared as a mapping. Put its matchers under `where`"
            )
        if not all(reasons.values()):
            return None
        tool = max(named, key=lambda name: self._tools[name].known_among([*args, *where]))
        reason = f"`{tool}` {reasons[tool]}"
        return reason if len(named) == 1 else f"no tool of `{pattern['tool']}` fits, as {reason}"

    def with_defaults(self, call: Call) -> Call:
        """`call` as its tool takes it, with the declared value of each argument that it omits."""
        args = call.args
        for name in reversed(names_of(call)):
            if name in self._tools:
                args = args | {
                    key: value
                    for key, value in self._tools[name].defaults.items()
                    if key not in args
                }
        return replace(call, args=args)

    def doubts(
        self, patterns: Sequence[CallPattern], made: Sequence[Call], *, loosely: bool
    ) -> Iterator[str]:
        """Why it is unknown whether a call of a program's own tool fits one of `patterns`."""
        for call in made:
            if not (call.own_name and call.ok and call.tool in self._tools):
                continue
            for pattern in patterns:
                lacking = lacking_arguments(pattern, call, loosely=loosely)
                if lacking and set(lacking) <= set(self._tools[call.tool].required):
                    yield (
                        f"the program's tool `{call.own_name}` counts as `{call.tool}`, but gives "
                        f"no `{lacking[0]}` to match. Name that argument in the tool's rule under "
                        "`command.tools`, or check the state"
                    )


def why_call_is_invalid(schema: JsonObject, args: JsonObject, others: Sequence[str]) -> str | None:
    """Why a tool takes no call with `args` and with any values for the arguments `others`."""
    tool = _tool_schema(schema)
    lacking = [name for name in tool.required if name not in args and name not in others]
    mistake = tool.rules_out(args, dict.fromkeys(others, Matchers()), loosely=True)
    return mistake or (f"needs the argument `{lacking[0]}`" if lacking else None)
