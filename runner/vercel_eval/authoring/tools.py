"""Lists the tools that an agent gets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct

from vercel_eval.agents.protocol import Agent, Assignment
from vercel_eval.checks.kinds.response import ResponseCheck
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import wire_name
from vercel_eval.spec.model import Check, Spec, Trigger
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.tool_patterns import matches_tool
from vercel_eval.text import as_text, brief, plural
from vercel_eval.trial.context import Trial, TrialHooks


class ListedTrigger(Struct, frozen=True, kw_only=True):
    number: int
    effects: tuple[str, ...]
    nth: int | None
    where: list[str]  # the arguments that it has conditions on


class ListedTool(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    input_schema: JsonObject
    offered_as: str  # the name that a model or a program gets
    triggers: list[ListedTrigger]


class ToolListing(Struct, frozen=True, kw_only=True):
    """What `tools --json` prints."""

    tools: list[ListedTool]
    hidden: list[str]  # the servers' tools that neither the agent nor the user gets
    user_tools: list[ListedTool]


class ToolListingHooks(TrialHooks):
    """Lists the tools in place of running an agent."""

    should_grade = False

    def __init__(self) -> None:
        self.listing: ToolListing | None = None

    async def run_agent(self, trial: Trial, agent: Agent, assignment: Assignment) -> None:
        self.listing = await list_tools(trial, assignment)


def without_scoring(spec: Spec) -> Spec:
    """`spec` with a placeholder check, so that no judge needs a key and no plan is played."""
    unused = ResponseCheck(turn="last", matchers=Matchers())
    return replace(spec, checks=(Check(at=spec.at, name="none", weight=1, test=unused),), verify=())


async def list_tools(trial: Trial, assignment: Assignment) -> ToolListing:
    triggers = [it for it in trial.spec.triggers if condition_holds(it.when, trial.scope)]
    tools = await _offered_by(assignment.gateway, triggers)
    user_tools = await _offered_by(assignment.user_gateway) if assignment.user_gateway else []
    offered = {tool.name for tool in (*tools, *user_tools)}
    served = [tool.name for server in trial.servers.values() for tool in server.tools]
    hidden = [name for name in served if name not in offered]
    listing = ToolListing(tools=tools, hidden=hidden, user_tools=user_tools)
    return trial.run.folder.redactor.value(listing)


async def _offered_by(gateway: Gateway, triggers: Sequence[Trigger] = ()) -> list[ListedTool]:
    await gateway.refresh()
    offered = {tool.name: tool for tool in gateway.tools.values()}
    served_tools = gateway.served_tools
    return [
        ListedTool(
            name=name,
            triggers=_triggers_of(name, triggers) if name in served_tools else [],
            offered_as=gateway.offered_name(name),
            description=tool.definition.get("description") or "",
            input_schema=tool.definition.get("inputSchema") or {},
        )
        for name, tool in offered.items()
    ]


def _triggers_of(tool: str, triggers: Sequence[Trigger]) -> list[ListedTrigger]:
    return [
        ListedTrigger(number=it.number, effects=it.effects, nth=it.nth, where=list(it.where))
        for it in triggers
        if matches_tool(it.call, tool)
    ]


def format_listing(listing: ToolListing) -> Iterator[str]:
    """The lines that `tools` prints."""
    yield from _tool_lines(listing.tools)
    yield f"The agent gets {plural(len(listing.tools), 'tool')}."
    if listing.user_tools:
        yield ""
        yield from _tool_lines(listing.user_tools)
        yield f"The user gets {plural(len(listing.user_tools), 'tool')}, which the agent does not."
    if listing.hidden:
        yield f"Hidden from {'both' if listing.user_tools else 'it'}: {', '.join(listing.hidden)}"


def _tool_lines(tools: Sequence[ListedTool]) -> Iterator[str]:
    for tool in tools:
        is_bare = tool.offered_as != wire_name(tool.name)
        yield f"{tool.name}, offered as {tool.offered_as}" if is_bare else tool.name
        yield from (f"  {line.strip()}" for line in tool.description.splitlines() if line.strip())
        yield from _arguments(tool.input_schema, tool.input_schema, depth=1)
        yield from map(_trigger_line, tool.triggers)
        yield ""


def _trigger_line(trigger: ListedTrigger) -> str:
    calls = f"call {trigger.nth}" if trigger.nth else "each call"
    fitting = f" with a fitting {' and '.join(trigger.where)}" if trigger.where else ""
    return f"  trigger {trigger.number}, on {calls}{fitting}: {', '.join(trigger.effects)}"


def _arguments(schema: Json, root: JsonObject, depth: int) -> Iterator[str]:
    schema = _resolved(schema, root)
    if "items" in schema:
        schema = _resolved(schema["items"], root)
    properties = schema.get("properties")
    # The depth is limited because a schema may refer to itself.
    if not isinstance(properties, dict) or depth > 3:
        return
    required: Sequence[str] = schema.get("required") or ()
    for name, written in properties.items():
        each = _resolved(written, root)
        words = [_type(each, root), *(() if name in required else ["optional"])]
        if "default" in each:
            words.append(f"default {as_text(each['default']) or brief('')}")
        about = " ".join(str(each.get("description") or "").split())
        yield f"{'  ' * depth}- {name} ({', '.join(words)}){about and ': '}{about}"
        yield from _arguments(each, root, depth + 1)


def _resolved(schema: Json, root: JsonObject) -> JsonObject:
    if not isinstance(schema, dict):
        return {}
    name = str(schema.get("$ref", "")).removeprefix("#/$defs/")
    target = (root.get("$defs") or {}).get(name)
    return target | schema if isinstance(target, dict) else schema


def _type(schema: JsonObject, root: JsonObject) -> str:
    choices = schema.get("enum") or [
        _resolved(each, root).get("type", "any") for each in schema.get("anyOf") or [schema]
    ]
    if choices == ["array"]:
        return f"array of {_resolved(schema.get('items'), root).get('type', 'any')}"
    return " | ".join(map(as_text, choices))
