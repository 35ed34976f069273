"""Sets up the user of a trial's conversation, with a gateway of its own."""

from vercel_eval.agents.user import UserSide
from vercel_eval.errors import Fault
from vercel_eval.gateway.interface import Forward, Tool, ToolResult
from vercel_eval.gateway.tools import Gateway, timed_out
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.tool_patterns import bare_name_clash
from vercel_eval.trial.context import Trial
from vercel_eval.trial.sandboxes.services import DeadService


async def user_of(trial: Trial) -> UserSide | None:
    """The user of the trial's conversation, if it has one. No trigger acts on its calls."""
    agent = trial.spec.agent
    if agent.user is None:
        return None
    is_bare = agent.tool_names == "bare"
    gateway = Gateway(
        trial.servers if agent.user.tools else {},
        agent.user.tools,
        trial.transcript,
        bare_names=is_bare,
        by="user",
        interceptor=_ServiceFaultInterceptor(trial),
    )
    await gateway.refresh()  # seed steps may have changed the tools
    if is_bare and (clash := bare_name_clash(gateway.served_tools)):
        raise Fault(f"{clash}; hide one of them in `agent.user.tools`", at=agent.user.at)
    return UserSide(agent.user, trial.scope, gateway)


class _ServiceFaultInterceptor:
    """Keeps a service that dies or hangs during a user's call from failing the agent."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def offered(self, tool: Tool) -> Tool:
        return tool

    async def call(self, call: Call, timeout: float | None, forward: Forward) -> ToolResult:
        already_dead = await self._dead_services()
        was_busy = any(each.has_unanswered_call for each in self._trial.deployed.values())
        result = await forward(timeout)
        if timeout and result == timed_out(call.tool, timeout) and not was_busy:
            self._trial.server_faults.append(f"the user's call of {result.text}")
        for dead in await self._dead_services():
            if dead not in already_dead:
                call.finish(result.text, ok=not result.is_error)
                message = f"{dead.message} during the user's call of `{call.tool}`"
                raise Fault(message, at=dead.at, logs=[dead.log])
        return result

    async def _dead_services(self) -> list[DeadService]:
        return [dead for each in self._trial.deployed.values() for dead in await each.find_dead()]
