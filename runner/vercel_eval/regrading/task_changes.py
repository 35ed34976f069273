"""Finds edits to what the agent was asked and could act on.

All specs here are in the stored form, and for one case.
"""

from collections.abc import Collection, Set

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.store.specs import SCORING_KEYS
from vercel_eval.spec.model import Task
from vercel_eval.spec.templates.names import names_used
from vercel_eval.spec.tool_patterns import is_allowed
from vercel_eval.text import digest

# The keys of a spec that have no bearing on what the agent finds and is asked.
_GRADING_KEYS = (*SCORING_KEYS, "control", "state", "teardown", "artifacts", "accept", "work")
_RUN_KEYS = ("name", "description", "tags", "trials", "jobs", "timeouts", "cases", "vars")


def changed_sandboxes(earlier: JsonObject, current: JsonObject) -> frozenset[str]:
    """The current sandboxes that are new, or have other settings, another image or seed."""
    return frozenset(
        name
        for name in current["sandboxes"]
        if digest(_sandbox(earlier, name)) != digest(_sandbox(current, name))
    )


def _sandbox(spec: JsonObject, name: str) -> Json:
    sandbox = spec["sandboxes"].get(name, {})
    steps = [step for step in spec.get("seed", []) if step.get("sandbox") == name]
    return [sandbox, spec.get("images", {}).get(sandbox.get("image")), steps]


def world_change(played: JsonObject, current: JsonObject, task: Task) -> str | None:
    """Names a part that the agent could act on and that has changed, or returns None.

    `task` is `current` as it was loaded.
    """
    with_tools = {sandbox.name for sandbox, it in task.services if it.mcp}
    reachable = task.with_reached({task.agent.sandbox, *with_tools})
    for name in sorted(reachable & changed_sandboxes(played, current)):
        return f"sandbox `{name}`, its image or its seed"
    for name in sorted({*played.get("mocks", {}), *task.mocks}):
        if _mock_has_changed(name, played, current, task):
            return f"mock `{name}`"
    before, now = _other_parts(played), _other_parts(current)
    return next((f"`{key}`" for key in now if digest(before[key]) != digest(now[key])), None)


def _mock_has_changed(name: str, played: JsonObject, current: JsonObject, task: Task) -> bool:
    """A new tool that is hidden from the agent is no change, so that a new check can call one."""
    before, now = (spec.get("mocks", {}).get(name, {}) for spec in (played, current))
    tools = {
        key: tool
        for key, tool in now.get("tools", {}).items()
        if key in before.get("tools", {}) or is_allowed(f"{name}.{key}", task.agent.tools)
    }
    return bool(before or tools) and digest(before) != digest(now | {"tools": tools})


def _other_parts(spec: JsonObject) -> JsonObject:
    agent = spec["agent"]
    user = agent.get("user") or {}
    return {
        "prompt": spec["prompt"],
        "servers": {name: it["url"] for name, it in spec.get("servers", {}).items()},
        "seed": [step for step in spec.get("seed", []) if step["kind"] == "call"],
        "triggers": spec.get("triggers", []),
        "agent.user": [user.get("say") or [], user.get("max_turns"), user.get("max_messages")],
        "agent.user.tools": user.get("tools"),
        **{f"agent.{key}": agent.get(key) for key in ("sandbox", "run_as", "greeting")},
        "agent.keep_processes": bool(agent.get("keep_processes")),
    }


def task_change(
    played: JsonObject, current: JsonObject, changed_vars: Set[str], by_case: Collection[str]
) -> str | None:
    """Describes how the case's task differs from the task that was played, or returns None.

    A case without an id is matched by position, so a new row can put another case in its place.
    `by_case` has the keys that cases override.
    """
    before, now = _task_keys(played), _task_keys(current)
    for key in before | now:
        used = changed_vars & names_used([before.get(key), now.get(key)])
        if used and key == "prompt":
            return (
                f"var `{min(used)}` of the prompt has changed, "
                "so the agent answered another question"
            )
        if used:
            return f"var `{min(used)}` of `{key}` has changed, so the agent worked on another task"
        # A var that was substituted at load time leaves no name behind, so compare the values.
        if (changed_vars or key in by_case) and digest(before.get(key)) != digest(now.get(key)):
            return f"the case's `{key}` has changed, so the agent worked on another task"
    return None


def _task_keys(spec: JsonObject) -> JsonObject:
    world = {key: it for key, it in spec.items() if key not in (*_GRADING_KEYS, *_RUN_KEYS)}
    return world | {"agent": {key: it for key, it in spec["agent"].items() if key != "plan"}}
