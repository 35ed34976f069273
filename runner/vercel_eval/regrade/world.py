"""Finds out whether a trial was played in the world of the case that now has its id.

A case without an id goes by its position, so a new row can put another in its place.
"""

from collections.abc import Collection, Set

from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.specs import SCORING_KEYS
from vercel_eval.spec.templates.names_used import names_used
from vercel_eval.text import digest

# The keys of a spec that have no bearing on what the agent finds and is asked.
_GRADING_KEYS = (*SCORING_KEYS, "control", "state", "teardown", "artifacts", "accept")
_RUN_KEYS = ("name", "description", "tags", "trials", "jobs", "timeouts", "cases", "vars")


def task_change(
    played: JsonObject, current: JsonObject, changed_vars: Set[str], by_case: Collection[str]
) -> str | None:
    """Why the agent met another task than the case's, if it did.

    Both specs are in the stored form, for one case. `by_case` has the keys that differ by case.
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
            return f"var `{min(used)}` of `{key}` has changed, so the agent met another world"
        # A var that was filled in as the spec loaded shows only in its effect.
        if (changed_vars or key in by_case) and digest(before.get(key)) != digest(now.get(key)):
            return f"the case's `{key}` has changed, so the agent met another world"
    return None


def _task_keys(spec: JsonObject) -> JsonObject:
    world = {key: it for key, it in spec.items() if key not in (*_GRADING_KEYS, *_RUN_KEYS)}
    return world | {"agent": {key: it for key, it in spec["agent"].items() if key != "plan"}}
