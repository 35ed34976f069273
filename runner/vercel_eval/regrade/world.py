"""Finds out whether a trial was played in the world of the case that now has its id.

A case without an id goes by its position, so a new row can put another in its place.
"""

from collections.abc import Collection, Set

from vercel_eval.json_types import JsonObject
from vercel_eval.records.tasks import SCORING_KEYS
from vercel_eval.spec.names_used import names_used
from vercel_eval.text import digest

# The agent never meets these.
_OUTSIDE_THE_WORLD = (*SCORING_KEYS, "state", "teardown", "artifacts", "cases", "vars", "accept")
_LABELS = ("name", "description", "tags", "trials")


def other_world(
    played: JsonObject, current: JsonObject, changed_vars: Set[str], by_case: Collection[str]
) -> str | None:
    """Why the agent met another task than the case's, if it did.

    Both specs are in the stored form, for one case. `by_case` has the keys that differ by case.
    """
    before, now = _world(played), _world(current)
    for key in before | now:
        used = changed_vars & names_used([before.get(key), now.get(key)])
        if used and key == "prompt":
            return (
                f"var `{min(used)}` of the prompt has changed, "
                "so the agent answered another question"
            )
        if used:
            return f"var `{min(used)}` of `{key}` has changed, so the agent met another world"
        if key in by_case and digest(before.get(key)) != digest(now.get(key)):
            return f"the case's `{key}` has changed, so the agent met another world"
    return None


def _world(spec: JsonObject) -> JsonObject:
    world = {key: it for key, it in spec.items() if key not in (*_OUTSIDE_THE_WORLD, *_LABELS)}
    return world | {"agent": {key: it for key, it in spec["agent"].items() if key != "plan"}}
