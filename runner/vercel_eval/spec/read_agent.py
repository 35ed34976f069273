"""Reads `agent`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vercel_eval.errors import Problem
from vercel_eval.spec.field import Field
from vercel_eval.spec.model import BUILT_IN_TOOLS, AgentSpec, Model, Program, SandboxSpec, Step, User
from vercel_eval.spec.read_steps import Setting, read_steps

AGENT_TIMEOUT = 600.0
_REAL_AGENTS = ("model", "command", "a2a", "custom")


def tool_pattern(place: Field, setting: Setting, pattern: str) -> str:
    service = pattern.removeprefix("!").partition(".")[0]
    if not set(service) & set("*?["):
        place.refers("MCP service", (*setting.servers, *BUILT_IN_TOOLS), service)
    return pattern


def read_model(place: Field) -> Model | None:
    if place.value is None:
        return None
    return Model(id=place.value) if isinstance(place.value, str) else Model(**{"id": "", **place.value})


def read_prose(place: Field, setting: Setting) -> str:
    setting.names.template(place, text := place.long_text())
    return text


def read_custom(place: Field) -> dict[str, Any]:
    return {"use": place["use"].get(""), "with": place["with"].get({})}


def _user(place: Field, setting: Setting) -> User:
    kind = place.kind("`user`", ("say", "model"))
    if kind == "model" and "prompt" not in place:
        place.lacks("a simulated user needs a `prompt`")
    for key in ("prompt", "max_turns"):
        if kind == "say" and key in place:
            place[key].error(f"`{key}` goes with `model`, not with `say`")
    setting.names.rendered(place["say"])
    return User(
        at=place.at,
        say=place["say"].texts(),
        model=read_model(place["model"]),
        prompt=read_prose(place["prompt"], setting),
        max_turns=len(place["say"].texts()) + 1 if kind == "say" else int(place["max_turns"].get(10)),
    )


def read_plan(place: Field, setting: Setting, agent: AgentSpec) -> tuple[Step, ...] | None:
    servers = (*setting.servers, *BUILT_IN_TOOLS)
    steps, _ = read_steps(place, replace(setting, servers=servers, fixed_sandbox=agent.sandbox, in_plan=True))
    turns = agent.user.max_turns if agent.user else 1
    for step in steps:
        if turns == 0:
            place.findings.problems.append(
                Problem(step.at, "this step never runs: the `respond` before it ends the plan")
            )
            break
        turns -= step.kind == "respond"
        if (tool := step.server) in set(BUILT_IN_TOOLS) - set(agent.built_in_tools):
            place.findings.problems.append(
                Problem(step.at, f"the agent does not have `{tool}`", "list it in `agent.tools`")
            )
    return None if place.value is None else steps


def read_agent(
    place: Field, setting: Setting, sandboxes: Mapping[str, SandboxSpec], *, cases_have_plans: bool
) -> AgentSpec:
    sandbox = "agent" if "agent" in setting.sandboxes and "sandbox" not in place else setting.sandbox(place)
    if not (cases_have_plans or any(key in place for key in ("plan", *_REAL_AGENTS))):
        place.lacks(f"`agent` needs one of: plan, {', '.join(_REAL_AGENTS)}")
    if sandbox in sandboxes:
        place["a2a"].refers("service in the agent's sandbox named", sandboxes[sandbox].services)
    command = place["command"]
    setting.names.command(command["run"])
    setting.names.rendered(command["env"])
    tools = {tool_pattern(each, setting, each.value) for each in place["tools"]} if "tools" in place else {"*"}
    agent = AgentSpec(
        at=place.at,
        sandbox=sandbox,
        tools=tuple(sorted(tools)),
        timeout=place["timeout"].seconds() or AGENT_TIMEOUT,
        keep_processes=place["keep_processes"].get(False),
        plan=None,
        command=Program(at=command.at, run=command["run"].command(), env=command["env"].env())
        if command.value
        else None,
        model=read_model(place["model"]),
        system=read_prose(place["system"], setting),
        a2a=place["a2a"].value,
        custom=read_custom(place["custom"]) if "custom" in place else None,
        user=_user(place["user"], setting) if "user" in place else None,
    )
    return replace(agent, plan=read_plan(place["plan"], setting, agent))
