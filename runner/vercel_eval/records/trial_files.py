"""The files in a trial's folder, apart from its result and its trajectory."""

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.json_types import JsonObject
from vercel_eval.text import slug

# `environment-state.json`: by phase, the value of each state that could be read.
# Under `plan` are the states that `same_as` checks name, as the case's plan leaves them.
Readings = dict[str, JsonObject]


class TaskInstance(Struct, frozen=True, kw_only=True):
    """`task-instance.json`: the task as the agent met it."""

    id: str
    task: str
    task_digest: str
    case: str
    agent: str
    vars: JsonObject
    prompt: str | None  # None if the trial broke before the end of seed
    saved: JsonObject  # what seed steps saved, by name
    graded_vars: JsonObject | UnsetType = UNSET  # those that a regrade used, in the stored form


class SandboxAddress(Struct, frozen=True, kw_only=True):
    name: str  # the backend's name for it
    ports: dict[str, int]  # by service


class TrialContext(Struct, frozen=True, kw_only=True):
    """`context.json`: all that a new client needs to reach the trial's sandboxes."""

    backend: JsonObject
    sandboxes: dict[str, SandboxAddress]


def trial_dir(trial_id: str) -> str:
    """A trial's folder, relative to the run's."""
    return f"trials/{trial_id}"


def check_log(trial_folder: str, check: str) -> str:
    """The log of the check named `check`, relative to the run's folder."""
    return f"{trial_folder}/logs/check.{slug(check)}.log"
