"""Sets up the gateway of a trial's agent."""

from collections.abc import Mapping

from vercel_eval.errors import Fault
from vercel_eval.gateway.interface import ToolServer
from vercel_eval.gateway.tools import Gateway
from vercel_eval.spec.tool_patterns import bare_name_clash
from vercel_eval.trial.context import Trial
from vercel_eval.trial.work.tracker import WorkTracker


async def agent_gateway(
    trial: Trial, servers: Mapping[str, ToolServer], work: WorkTracker
) -> Gateway:
    """Raises `Fault` if the spec cannot work with the tools that the servers turn out to have."""
    agent = trial.spec.agent
    gateway = Gateway(
        servers,
        agent.tools,
        trial.transcript,
        resources=agent.resources,
        prompts=agent.prompts,
        bare_names=agent.tool_names == "bare",
        user_patterns=agent.user_tools,
    )
    if agent.tool_names == "bare":
        await gateway.refresh()  # seed steps may have changed the tools
        if clash := bare_name_clash(gateway.served_tools):
            raise Fault(f"{clash}; hide one of them in `agent.tools`", at=agent.at)
    return gateway
