"""The files in a trial's folder, apart from its result and its trajectory."""

from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.text import slug

_BEFORE_PREFIX = "before steps "
_AFTER_PREFIX = "after steps "

# `environment-state.json`: by phase, the value of each state that could be read.
# Under `plan` are the states that `same_as` checks name, as the case's plan leaves them.
# Under `before steps N` and `after steps N` are the states that turn N's seed steps changed.
# With `N.K` for `N`, they are those that triggers changed in turn N, for the trial's Kth time.
Readings = dict[str, JsonObject]


class Intervention(NamedTuple):
    """The states that a later turn's seed steps or a trigger's steps changed, before and after."""

    before: JsonObject
    after: JsonObject

    def as_readings(self, *moment: int) -> Readings:
        name = ".".join(map(str, moment))
        return {f"{_BEFORE_PREFIX}{name}": self.before, f"{_AFTER_PREFIX}{name}": self.after}


def interventions(readings: Readings) -> list[Intervention]:
    """The interventions that `readings` holds, in the order in which they happened."""
    names = [key.removeprefix(_BEFORE_PREFIX) for key in readings if key.startswith(_BEFORE_PREFIX)]
    return [
        Intervention(readings[f"{_BEFORE_PREFIX}{n}"], readings[f"{_AFTER_PREFIX}{n}"])
        for n in sorted(names, key=lambda name: [*map(int, name.split("."))])
    ]


class TaskInstance(Struct, frozen=True, kw_only=True):
    """`task-instance.json`: the task as it was given to the agent, with the case's values."""

    id: str
    task: str
    task_digest: str
    case: str
    agent: str
    vars: JsonObject
    prompt: str | None  # None if the trial broke before the end of seed
    saved: JsonObject  # what seed steps saved, by name
    tools: KnownTools | UnsetType = UNSET  # as they were when the agent ended
    graded_vars: JsonObject | UnsetType = UNSET  # the vars of a regrade, in the stored form


class SandboxAddress(Struct, frozen=True, kw_only=True):
    name: str  # the backend's name for the sandbox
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
