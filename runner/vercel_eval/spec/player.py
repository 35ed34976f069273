"""Who plays a task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from vercel_eval.spec.model import AgentSpec, NamedAgent


@dataclass(frozen=True)
class Player:
    """An agent as `--agent` names it, such as `plan` or `model:openai:gpt-5`."""

    kind: str  # a built-in agent or a plug-in
    model: str | None = None  # what follows the first colon, if there is one
    named: str | None = None  # the named agent or the preset, whose `kind` that is

    @classmethod
    def parse(cls, name: str) -> Self:
        kind, colon, model = name.partition(":")
        return cls(kind, model if colon else None)

    @classmethod
    def resolve(cls, name: str, agents: Mapping[str, NamedAgent], own: AgentSpec) -> Self:
        """As `parse`, where `name` may be one of `agents`. `own` is the task's agent."""
        typed = cls.parse(name)
        named = agents.get(typed.kind)
        if named is None:
            return typed
        if named.command:
            kind = "command"
        elif named.custom:
            kind = cls.parse(named.custom["use"]).kind
        else:
            kind = cls.default_for(own).kind
            if named.model or kind == "plan":  # a plan takes no prompt
                kind = "model"
        return cls(kind, typed.model, named=typed.kind)

    @classmethod
    def default_for(cls, agent: AgentSpec) -> Self:
        """The spec's own real agent, or its plan if it has none."""
        if agent.model:
            return cls("model", agent.model.id)
        if agent.command:
            return cls("command")
        if agent.a2a:
            return cls("a2a")
        if agent.custom:
            return cls.parse(agent.custom["use"])
        return cls("plan")

    @property
    def name(self) -> str:
        """The name in flags and records."""
        own = self.named or self.kind
        return own if self.model is None else f"{own}:{self.model}"
