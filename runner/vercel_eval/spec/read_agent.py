"""Reads `agent`."""

from collections.abc import Mapping
from dataclasses import replace

from vercel_eval.errors import Problem
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import (
    BUILT_IN_TOOLS,
    AgentSpec,
    Plan,
    Plugin,
    SandboxSpec,
    User,
)
from vercel_eval.spec.read_images import read_install
from vercel_eval.spec.read_model import read_model
from vercel_eval.spec.read_program import read_program
from vercel_eval.spec.read_steps import read_steps

AGENT_TIMEOUT = 600.0
SIMULATED_TURNS = 10
_AGENT_KEYS = ("plan", "model", "command", "a2a", "custom")


def read_agent(
    place: SpecValue,
    declared: Declarations,
    sandboxes: Mapping[str, SandboxSpec],
    *,
    has_other_player: bool,
) -> AgentSpec:
    sandbox = _sandbox(place, declared)
    if not has_other_player and not any(key in place for key in _AGENT_KEYS):
        place.lacks(f"`agent` needs one of: {', '.join(_AGENT_KEYS)}")
    if "install" in place and "command" not in place and "custom" not in place:
        place["install"].error("`install` goes with `command` or `custom`")
    if sandbox in sandboxes:
        place["a2a"].refers("service in the agent's sandbox named", sandboxes[sandbox].services)
    agent = AgentSpec(
        at=place.at,
        sandbox=sandbox,
        tools=_tools(place, declared),
        resources=_patterns(place["resources"], declared),
        prompts=_patterns(place["prompts"], declared),
        timeout=place["timeout"].seconds() or AGENT_TIMEOUT,
        keep_processes=place["keep_processes"].get(False),
        plan=None,
        command=read_program(place["command"], declared),
        model=read_model(place["model"], declared) if "model" in place else None,
        system=declared.prose(place["system"]),
        a2a=place["a2a"].value,
        custom=read_plugin(place["custom"]) if "custom" in place else None,
        user=_user(place["user"], declared) if "user" in place else None,
        install=read_install(place["install"], declared.names),
        run_as=place["run_as"].text(),
    )
    if agent.run_as and agent.a2a:
        place["run_as"].error("an A2A agent is a service", "give that service a `user`")
    return replace(agent, plan=read_plan(place["plan"], declared, agent))


def read_plan(place: SpecValue, declared: Declarations, agent: AgentSpec) -> Plan | None:
    if place.value is None:
        return None
    servers = (*declared.servers, *BUILT_IN_TOOLS)
    in_plan = replace(declared, servers=servers, fixed_sandbox=agent.sandbox, in_plan=True)
    steps, _ = read_steps(place, in_plan)
    problems = place.notes.problems
    turns_left = agent.turns
    for step in steps:
        if turns_left == 0:
            message = "this step never runs: the `respond` before it ends the plan"
            problems.append(Problem(step.at, message))
            break
        if step.kind == "respond" and step.when is None:
            turns_left -= 1
        if step.server in BUILT_IN_TOOLS and step.server not in agent.built_in_tools:
            message = f"the agent does not have `{step.server}`"
            problems.append(Problem(step.at, message, "list it in `agent.tools`"))
    return steps


def read_plugin(place: SpecValue) -> Plugin:
    return {"use": place["use"].get(""), "with": place["with"].get({})}


def _sandbox(place: SpecValue, declared: Declarations) -> str:
    if "sandbox" not in place and "agent" in declared.sandboxes:
        return "agent"
    return declared.sandbox(place)


def _tools(place: SpecValue, declared: Declarations) -> tuple[str, ...]:
    if "tools" not in place:
        return ("*",)
    return tuple(sorted({declared.tool_pattern(each) for each in place["tools"]}))


def _patterns(place: SpecValue, declared: Declarations) -> tuple[str, ...]:
    return tuple(sorted({declared.pattern(each, declared.servers) for each in place}))


def _user(place: SpecValue, declared: Declarations) -> User:
    kind = place.kind("`user`", ("say", "model"))
    if kind == "model" and "prompt" not in place:
        place.lacks("a simulated user needs a `prompt`")
    declared.names.rendered(place["say"])
    say = place["say"].texts()
    max_turns = int(place["max_turns"].get(SIMULATED_TURNS))
    if kind == "say":
        max_turns = len(say) + 1  # the prompt opens the first turn
        for key in ("prompt", "max_turns"):
            if key in place:
                place[key].error(f"`{key}` goes with `model`, not with `say`")
    return User(
        at=place.at,
        say=say,
        model=read_model(place["model"], declared) if "model" in place else None,
        prompt=declared.prose(place["prompt"]),
        max_turns=max_turns,
    )
