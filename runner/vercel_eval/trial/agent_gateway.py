"""Sets up the gateway of a trial's agent, with the spec's triggers."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import anyio

from vercel_eval.errors import Fault
from vercel_eval.gateway.interface import ToolServer
from vercel_eval.gateway.tools import Gateway
from vercel_eval.spec.model import Trigger
from vercel_eval.spec.tool_patterns import bare_name_clash, may_offer_service
from vercel_eval.trial.check_tools import can_change_its_tools
from vercel_eval.trial.context import Trial
from vercel_eval.trial.triggers.firing import ActiveTriggers, rendered_triggers
from vercel_eval.trial.triggers.then_steps import ThenSteps
from vercel_eval.trial.work.tracker import WorkTracker


@asynccontextmanager
async def active_triggers(trial: Trial, work: WorkTracker) -> AsyncIterator[ActiveTriggers]:
    """Yield the triggers for the agent. Leaving the block waits for their `then` steps."""
    rendered = await rendered_triggers(trial.spec.triggers, trial.scope)
    async with anyio.create_task_group() as tasks:
        triggers = ActiveTriggers(rendered, ThenSteps(trial, work, tasks))
        yield triggers
    for trigger in rendered:
        if _may_get_its_tool_later(trial, trigger) and trial.run.hooks.should_grade:
            await triggers.require_possible(trigger)


async def agent_gateway(
    trial: Trial, servers: Mapping[str, ToolServer], triggers: ActiveTriggers
) -> Gateway:
    """Raises `Fault` if the spec cannot work with the tools that the servers turn out to have."""
    agent = trial.spec.agent
    has_bare_names = agent.tool_names == "bare"
    gateway = Gateway(
        servers,
        agent.tools,
        trial.transcript,
        resources=agent.resources,
        prompts=agent.prompts,
        user_patterns=agent.user_tools,
        bare_names=has_bare_names,
        interceptor=triggers if triggers.triggers else None,
    )
    if not (has_bare_names or triggers.triggers):
        return gateway
    await gateway.refresh()  # seed steps may have changed the tools
    offered = gateway.served_tools
    if has_bare_names and (clash := bare_name_clash(offered)):
        raise Fault(f"{clash}; hide one of them in `agent.tools`", at=agent.at)
    for trigger in triggers.triggers:
        if trigger.call in offered or not _may_get_its_tool_later(trial, trigger):
            await triggers.require_possible(trigger)
    return gateway


def _may_get_its_tool_later(trial: Trial, trigger: Trigger) -> bool:
    return any(
        can_change_its_tools(server) and may_offer_service(name, [trigger.call])
        for name, server in trial.servers.items()
    )
