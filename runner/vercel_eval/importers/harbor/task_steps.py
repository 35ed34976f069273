"""A task's `[[steps]]`. A task that has none is a single step with no settings."""

from pathlib import Path
from typing import NamedTuple

from vercel_eval.importers.harbor.state import Conversion
from vercel_eval.importers.harbor.table import Table
from vercel_eval.json_types import Json


class TaskStep(NamedTuple):
    task: Table  # all of task.toml
    own: Table
    folder: Path
    turn: int | None  # None if the task has no steps

    def setting(self, section: str, key: str, *kinds: type) -> Json:
        """Return the step's own value in `[agent]` or `[verifier]`, or else the task's."""
        of_task = self.task.table(section).get(key, *kinds)
        own = self.own.table(section).get(key, *kinds)
        return of_task if own is None else own

    def seconds(self, section: str, default: float = 0) -> float:
        of_task = self.task.table(section).number("timeout_sec", default)
        return self.own.table(section).number("timeout_sec", of_task)


class Artifact(NamedTuple):
    host: str  # the Compose service that has it
    path: str
    has_exclusions: bool


def read_steps(draft: Conversion, config: Table) -> list[TaskStep]:
    steps = [
        TaskStep(config, own, draft.task / "steps" / own.text("name"), turn)
        for turn, own in enumerate(config.tables("steps"), 1)
    ]
    return steps or [TaskStep(config, Table({}, config.file), draft.task, None)]


def artifacts_of(step: TaskStep) -> list[Artifact]:
    found = [Artifact("main", "/logs/artifacts", has_exclusions=False)]
    for entry in (
        *step.task.tables("artifacts", "source"),
        *step.own.tables("artifacts", "source"),
    ):
        entry.mark_read("destination")  # only where Harbor stores it
        host = entry.text("service") or "main"
        found.append(Artifact(host, entry.text("source"), bool(entry.get("exclude", list))))
    return found
