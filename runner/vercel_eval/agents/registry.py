"""Agents by name."""

from vercel_eval.agents.protocol import Agent
from vercel_eval.errors import Refusal
from vercel_eval.plugins import find

AGENTS = {
    "plan": "vercel_eval.agents.plan:plan",
    "nop": "vercel_eval.agents.plan:nop",
    "command": "vercel_eval.agents.command:command",
    "model": "vercel_eval.agents.model:model",
    "a2a": "vercel_eval.agents.a2a:a2a",
}


def find_agent(name: str) -> Agent:
    kind, colon, _ = name.partition(":")
    if colon and kind in AGENTS and kind != "model":
        raise Refusal(f"--agent {name}: `{kind}` takes nothing after its name")
    agent: Agent = find("agent", kind, AGENTS)
    return agent
