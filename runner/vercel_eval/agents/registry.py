"""Agents by name."""

import pkgutil

from vercel_eval.agents.protocol import Agent
from vercel_eval.errors import Refusal
from vercel_eval.text import suggest

AGENTS = {
    "plan": "vercel_eval.agents.plan:plan",
    "nop": "vercel_eval.agents.plan:nop",
    "command": "vercel_eval.agents.command:command",
}


def find_agent(name: str) -> Agent:
    if name not in AGENTS:
        raise Refusal(f"there is no agent `{name}`; {suggest(name, AGENTS)}")
    agent: Agent = pkgutil.resolve_name(AGENTS[name])
    return agent
