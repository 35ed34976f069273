"""Finds triggers and checks that need a tool which the agent lacks, and clashes of bare names.

Only the tools of mocks and the built-in tools are known before any server runs.
A trial checks the others.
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
    names_one_tool,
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


def calls_that_cannot_succeed(task: Task) -> Iterator[Problem]:
    """The checks that would fail every agent, as they demand a call of a tool that it lacks."""
    for check in task.all_checks:
        for pattern in () if check.when else check.test.needs.successful_tools:
            if _is_withheld(task, pattern):
                message = f"no call of `{pattern}` can succeed, as `agent.tools` does not offer it"
                hint = "offer it, count attempts with `outcome: any`, or skip the check with `when`"
                yield Problem(check.at, message, hint)


def _is_withheld(task: Task, pattern: str) -> bool:
    """Whether `pattern` names tools of a mock, and neither side has any of them."""
    if pattern.partition(".")[0] not in task.mocks:
        return False
    named = [tool for tool in _known_tools(task) if matches_tool(pattern, tool)]
    sides = (task.agent.tools, task.agent.user_tools)
    return bool(named) and not any(is_allowed(tool, side) for tool in named for side in sides)


def triggers_on_built_in_tools(task: Task) -> Iterator[tuple[Trigger, str]]:
    """Each trigger with each of the agent's built-in tools that it names."""
    offered = [tool for tool in BUILT_IN_TOOL_NAMES if _is_offered(task, tool)]
    for trigger in task.triggers:
        yield from ((trigger, tool) for tool in offered if matches_tool(trigger.call, tool))


def _why_it_never_fires(task: Task, trigger: Trigger) -> str | None:
    named = [tool for tool in _known_tools(task) if matches_tool(trigger.call, tool)]
    offered = [tool for tool in named if _is_offered(task, tool)]
    asked = _servers_named(task, trigger.call)
    # An unknown service was already reported when the trigger was read.
    is_reported = not (named or asked) and WILDCARDS.isdisjoint(trigger.call.partition(".")[0])
    if _may_be_served(task, trigger.call) or is_reported:
        return None
    if not offered:
        return f"`{trigger.call}` is not among the agent's tools"
    if not trigger.where:
        return None
    from vercel_eval.checks.matching.trigger_calls import why_it_never_fires_as_written

    return why_it_never_fires_as_written(trigger, offered, task.mocks)


def _servers_named(task: Task, pattern: str) -> list[str]:
    servers = [*task.servers, *(service.name for _, service in task.services)]
    return [name for name in servers if may_offer_service(name, [pattern])]


def _may_be_served(task: Task, pattern: str) -> bool:
    """Whether a server may turn out to offer the agent a tool that `pattern` matches."""
    asked = _servers_named(task, pattern)
    if names_one_tool(pattern):
        return bool(asked) and _is_offered(task, pattern)
    return any(may_offer_service(name, task.agent.tools) for name in asked)


def _known_tools(task: Task) -> list[str]:
    mocked = [f"{name}.{tool}" for name, mock in task.mocks.items() for tool in mock.tools]
    return [*mocked, *BUILT_IN_TOOL_NAMES]


def _is_offered(task: Task, tool: str) -> bool:
    agent = task.agent
    service = tool.partition(".")[0]
    if service in BUILT_IN_TOOLS and service not in agent.built_in_tools:
        return False
    return is_allowed(tool, agent.tools) and not is_users_tool(tool, agent.user_tools)
