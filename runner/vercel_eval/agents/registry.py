"""Agents by name."""

from vercel_eval.agents.protocol import Agent
from vercel_eval.plugins import find

AGENTS = {
    "plan": "vercel_eval.agents.plan:plan",
    "nop": "vercel_eval.agents.plan:nop",
    "command": "vercel_eval.agents.command:command",
    "model": "vercel_eval.agents.model:model",
    "a2a": "vercel_eval.agents.a2a:a2a",
}


def find_agent(name: str) -> Agent:
    agent: Agent = find("agent", name.partition(":")[0], AGENTS)
    return agent
