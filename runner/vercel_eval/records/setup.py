"""How a run was set up, for readers that load no spec."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from vercel_eval.errors import Refusal
from vercel_eval.json_types import JsonObject
from vercel_eval.records.invocation import Invocation
from vercel_eval.records.results import FORMAT
from vercel_eval.records.run_files import RunFiles
from vercel_eval.records.stored_run import StoredRun


class TaskFile(Struct, frozen=True, kw_only=True):
    """`task.json`."""

    format: int = FORMAT
    form: int = 1  # the version of the stored form that `tasks` are in
    tasks: list[JsonObject]


@dataclass(frozen=True)
class Setup:
    """What the run's folder does not say is empty."""

    folder: Path

    @cached_property
    def invocation(self) -> Invocation:
        with suppress(OSError, Refusal):
            start = StoredRun(self.folder).start
            if start:
                return start.invocation
        return Invocation()

    @cached_property
    def agents(self) -> dict[str, JsonObject]:
        """By spec and name, the definition of each named agent."""
        return RunFiles(self.folder).read("agents.json", dict[str, JsonObject]) or {}

    @cached_property
    def task_file(self) -> TaskFile:
        return RunFiles(self.folder).read("task.json", TaskFile) or TaskFile(tasks=[])

    @cached_property
    def tasks(self) -> dict[str, JsonObject]:
        return {task["name"]: task for task in self.task_file.tasks}

    def pass_at(self, spec: str, case: str) -> float | None:
        if spec not in self.tasks:
            return None
        stored = (self.tasks[spec] | self._own_parts.get((spec, case), {})).get("pass_at", 1)
        # A number that has a spelling of its own, such as 0.50, is stored with it.
        return float(stored["$typed"] if isinstance(stored, dict) else stored)

    @cached_property
    def _own_parts(self) -> dict[tuple[str, str], JsonObject]:
        return {
            (name, case["id"]): case.get("own", {})
            for name, task in self.tasks.items()
            for case in task["cases"]
        }
