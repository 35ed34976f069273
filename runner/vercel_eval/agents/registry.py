"""Agents by kind, with what must be known of each before a run starts."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from vercel_eval.agents.protocol import Agent
from vercel_eval.errors import Refusal
from vercel_eval.plugins import find
from vercel_eval.spec.model import AgentSpec, Model
from vercel_eval.spec.player import Player


@dataclass(frozen=True, kw_only=True)
class AgentKind:
    """What the runner must know of a kind of agent. The defaults apply to plug-ins."""

    function: str = ""  # `module:name`, so that the agent is imported only when used
    key: str | None = None  # the key under `agent` that this kind requires
    takes_model: bool = True  # `--agent KIND:MODEL` is allowed
    calls_model: bool = False  # the runner itself calls `agent.model`
    converses: bool = True  # the agent may ask the user for a reply
    ignores_system: bool = False  # the agent reads prompts, but is not given `agent.system`
    is_scripted: bool = False  # the agent makes no choices, so it is shown no tools
    is_service: bool = False  # the agent is the service that `agent.a2a` names
    # Tells whether the agent can run commands of its own choice.
    has_shell: Callable[[AgentSpec], bool] = lambda agent: True

    @property
    def is_plug_in(self) -> bool:
        return not self.function

    def model_of(self, agent: AgentSpec) -> Model | None:
        """Return the model that the runner calls for the agent, or relays its requests to."""
        if self.key == "command":
            return agent.command.model if agent.command else None
        return agent.model if self.calls_model else None


_BUILT_IN = {
    "plan": AgentKind(
        function="vercel_eval.agents.plan:plan",
        key="plan",
        is_scripted=True,
        takes_model=False,
        has_shell=lambda agent: False,
    ),
    "nop": AgentKind(
        function="vercel_eval.agents.plan:nop",
        takes_model=False,
        converses=False,
        is_scripted=True,
        has_shell=lambda agent: False,
    ),
    "command": AgentKind(
        function="vercel_eval.agents.command:command",
        key="command",
    ),
    "model": AgentKind(
        function="vercel_eval.agents.model:model",
        key="model",
        calls_model=True,
        has_shell=lambda agent: bool(agent.built_in_tools),
    ),
    "a2a": AgentKind(
        function="vercel_eval.agents.a2a:a2a",
        key="a2a",
        takes_model=False,
        is_service=True,
        ignores_system=True,
    ),
}
_FUNCTIONS = {name: kind.function for name, kind in _BUILT_IN.items()}


def kind_of(player: Player) -> AgentKind:
    return _BUILT_IN.get(player.kind, AgentKind())


def find_agent(player: Player, others: Collection[str] = ()) -> Agent:
    """Return the agent's function, or raise `Refusal`, which may suggest a name from `others`."""
    if player.model is not None and not kind_of(player).takes_model:
        raise Refusal(f"--agent {player.name}: `{player.kind}` takes nothing after its name")
    agent: Agent = find("agent", player.kind, _FUNCTIONS, also_known=others)
    return agent
