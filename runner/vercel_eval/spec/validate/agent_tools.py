"""Finds the triggers that can never fire, and clashes of bare names, before any server runs.

Only the tools of mocks and the built-in tools are known by then. A trial checks the others.
"""

from collections.abc import Iterator

from vercel_eval.errors import Problem
from vercel_eval.spec.model import Task, Trigger
from vercel_eval.spec.tool_patterns import (
    BUILT_IN_TOOL_NAMES,
    BUILT_IN_TOOLS,
    WILDCARDS,
    bare_name_clash,
    is_allowed,
    is_users_tool,
    matches_tool,
    may_offer_service,
)

_TURN_IT_OFF = "mend it, or turn it off for such a case with `when`"


def bare_name_clashes(task: Task) -> Iterator[Problem]:
    agent = task.agent
    if agent.tool_names != "bare":
        return
    users = [tool for tool in _known_tools(task) if is_users_tool(tool, agent.user_tools)]
    agents = [tool for tool in _known_tools(task) if _is_offered(task, tool)]
    for key, tools in [("agent.tools", agents), ("agent.user.tools", users)]:
        if clash := bare_name_clash(tools):
            yield Problem(agent.at, clash, f"hide one of them in `{key}`")


def triggers_that_never_fire(task: Task) -> Iterator[Problem]:
    for trigger in task.triggers:
        why = None if trigger.when else _why_it_never_fires(task, trigger)
        if why:
            yield Problem(trigger.at, f"this trigger can never fire: {why}", _TURN_IT_OFF)


def triggers_on_built_in_tools(task: Task) -> Iterator[tuple[Trigger, str]]:
    """Each trigger with each of the agent's built-in tools that it names."""
    offered = [tool for tool in BUILT_IN_TOOL_NAMES if _is_offered(task, tool)]
    for trigger in task.triggers:
        yield from ((trigger, tool) for tool in offered if matches_tool(trigger.call, tool))


def _why_it_never_fires(task: Task, trigger: Trigger) -> str | None:
    servers = [*task.servers, *(service.name for _, service in task.services)]
    named = [tool for tool in _known_tools(task) if matches_tool(trigger.call, tool)]
    offered = [tool for tool in named if _is_offered(task, tool)]
    asked = [name for name in servers if may_offer_service(name, [trigger.call])]
    if "." in trigger.call and WILDCARDS.isdisjoint(trigger.call):
        may_be_served = bool(asked) and _is_offered(task, trigger.call)
    else:
        may_be_served = any(may_offer_service(name, task.agent.tools) for name in asked)
    # A name that means nothing at all has been reported where it stands.
    is_reported = not (named or asked) and WILDCARDS.isdisjoint(trigger.call.partition(".")[0])
    if may_be_served or is_reported:
        return None
    if not offered:
        return f"`{trigger.call}` is not among the agent's tools"
    if not trigger.where:
        return None
    from vercel_eval.checks.matching.trigger_calls import why_it_never_fires_as_written

    return why_it_never_fires_as_written(trigger, offered, task.mocks)


def _known_tools(task: Task) -> list[str]:
    mocked = [f"{name}.{tool}" for name, mock in task.mocks.items() for tool in mock.tools]
    return [*mocked, *BUILT_IN_TOOL_NAMES]


def _is_offered(task: Task, tool: str) -> bool:
    agent = task.agent
    service = tool.partition(".")[0]
    if service in BUILT_IN_TOOLS and service not in agent.built_in_tools:
        return False
    return is_allowed(tool, agent.tools) and not is_users_tool(tool, agent.user_tools)
