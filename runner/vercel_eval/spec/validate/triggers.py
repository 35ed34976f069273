"""Finds the triggers that can never fire, and clashes of bare names, before any server runs."""

from collections.abc import Iterator

from vercel_eval.errors import Problem
from vercel_eval.spec.model import Task
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOLS, WILDCARDS, is_allowed, may_offer_service


def triggers_on_hidden_tools(task: Task) -> Iterator[Problem]:
    for trigger in task.triggers:
        service, _, name = trigger.call.partition(".")
        if trigger.when is not None or not service or not WILDCARDS.isdisjoint(service):
            continue
        if not _may_be_offered(task, service, name):
            message = f"this trigger can never fire: the agent does not have `{trigger.call}`"
            hint = "list it in `agent.tools`, or turn the trigger off with `when`"
            yield Problem(trigger.at, message, hint)


def _may_be_offered(task: Task, service: str, name: str) -> bool:
    agent = task.agent
    if service in BUILT_IN_TOOLS and service not in agent.built_in_tools:
        return False
    if name and WILDCARDS.isdisjoint(name):
        return is_allowed(f"{service}.{name}", agent.tools)
    return may_offer_service(service, agent.tools)
