"""Reads a task: all of a spec that one case needs in order to be run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import AgentSpec, ArtifactPath, SandboxSpec, State, Task
from vercel_eval.spec.read_agent import read_agent
from vercel_eval.spec.read_checks import read_scored_checks, read_verify_checks
from vercel_eval.spec.read_images import read_image
from vercel_eval.spec.read_named_agents import read_named_agents
from vercel_eval.spec.read_networks import check_reach, read_servers
from vercel_eval.spec.read_sandboxes import mcp_services, read_sandbox
from vercel_eval.spec.read_steps import read_lone_step, read_steps
from vercel_eval.spec.templates.names import TemplateNames

DEFAULT_SANDBOX = "main"


class ReadTask(NamedTuple):
    task: Task
    declared: Declarations  # what a case's own plan can refer to


def read_task(root: SpecValue, names: TemplateNames, *, cases_have_plans: bool) -> ReadTask:
    images = {name: read_image(name, each, names) for name, each in root["images"].items()}
    sandbox_names = [name for name, _ in root["sandboxes"].items()] or [DEFAULT_SANDBOX]
    services = mcp_services(root["sandboxes"])
    servers = read_servers(root["servers"], names, services)
    declared = Declarations(names, sandbox_names, services)
    sandboxes: Mapping[str, SandboxSpec] = {
        name: read_sandbox(name, root["sandboxes"][name], declared, images)
        for name in sandbox_names
    }
    for name, sandbox in sandboxes.items():
        check_reach(root["sandboxes"][name]["reach"], sandbox, sandboxes)
    declared = replace(declared, servers=[*services, *servers])

    # All that follows can use what the seed steps save.
    seed, names = read_steps(root["seed"], replace(declared, in_seed=True))
    declared = replace(declared, names=names)
    state = {name: _state(name, each, declared) for name, each in root["state"].items()}
    declared = replace(declared, states=list(state))
    teardown, _ = read_steps(root["teardown"], declared)
    has_player = cases_have_plans or bool(root["agents"].value)
    agent = read_agent(root["agent"], declared, sandboxes, has_other_player=has_player)

    task = Task(
        at=root.at,
        name=root["name"].get(""),
        secrets=tuple(sorted(set(names.secrets))),
        images=images,
        sandboxes=sandboxes,
        seed=seed,
        state=state,
        prompt=declared.prose(root["prompt"]),
        agent=agent,
        agents=read_named_agents(root["agents"], declared),
        pass_at=float(root["scoring"]["pass_at"].get(1)),
        checks=read_scored_checks(root["scoring"]["checks"], declared),
        verify=read_verify_checks(root["verify"], declared),
        artifacts=tuple(_artifact(each, declared, agent) for each in root["artifacts"]),
        timeouts={phase: each.seconds() or 0.0 for phase, each in root["timeouts"].items()},
        servers=servers,
        teardown=teardown,
        jobs=int(root["jobs"].value) if "jobs" in root else None,
        control=root["scoring"]["control"].get(True),
        blocked=root["blocked"].texts(),
    )
    if task.blocked:
        root["blocked"].warn("`run` refuses this spec until `blocked` is removed")
    return ReadTask(task, declared)


def _state(name: str, place: SpecValue, declared: Declarations) -> State:
    return State(
        at=place.at,
        name=name,
        step=read_lone_step(place, declared, ("read", "run", "call")),
        format=place["format"].get("json"),
        default=place["default"].value,
        store=place["store"].get("whole"),
        defaults_to_null="default" in place and place["default"].value is None,
    )


def _artifact(place: SpecValue, declared: Declarations, agent: AgentSpec) -> ArtifactPath:
    """An entry is a path in the agent's sandbox, or a mapping that may name another."""
    sandbox = declared.sandbox(place) if "sandbox" in place else agent.sandbox
    return ArtifactPath(sandbox, place["path"].get(place.value))
