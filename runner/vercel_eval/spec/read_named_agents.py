"""Reads `agents`."""

from dataclasses import replace

from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import BUILT_IN_AGENTS, NamedAgent
from vercel_eval.spec.read_agent import read_plugin
from vercel_eval.spec.read_images import read_install
from vercel_eval.spec.read_model import read_model
from vercel_eval.spec.read_program import read_program


def read_named_agents(place: SpecValue, declared: Declarations) -> dict[str, NamedAgent]:
    """Presets have been merged into `place` already."""
    agents = {}
    for name, each in place.items():
        if name in BUILT_IN_AGENTS:
            each.error(f"`{name}` is a built-in agent", "give yours another name")
        agents[name] = _named_agent(each, declared)
    return agents


def _named_agent(place: SpecValue, declared: Declarations) -> NamedAgent:
    if "command" in place and "custom" in place:
        place["custom"].error("an agent cannot have both `command` and `custom`")
    if "model" in place and "model" in place["command"]:
        place["model"].error("the agent has a `model` here and another under `command`")
    if "install" in place and "command" not in place and "custom" not in place:
        place["install"].error("`install` goes with `command`, `custom` or `use`")
    model = read_model(place["model"], declared) if "model" in place else None
    command = read_program(place["command"], declared)
    if command and model:
        command, model = replace(command, model=model), None
    install = read_install(place["install"], declared.names)
    return NamedAgent(
        at=place.at,
        description=place["description"].get(""),
        model=model,
        command=command,
        custom=read_plugin(place["custom"]) if "custom" in place else None,
        system=declared.prose(place["system"]),
        install=install,
    )
