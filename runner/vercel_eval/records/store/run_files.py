"""Reads a run's folder leniently, for reports. It may be incomplete, or come from a stranger."""

import json
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from msgspec import Struct

from vercel_eval.errors import Refusal
from vercel_eval.json_types import JsonObject
from vercel_eval.records.codec import from_json
from vercel_eval.records.migration import coerce_plugin_messages
from vercel_eval.records.store.json_lines import LineReader
from vercel_eval.records.store.states import SeedReading
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import RunStart
from vercel_eval.records.types.invocation import Invocation
from vercel_eval.records.types.results import FORMAT
from vercel_eval.records.types.steps import STEPS_FILE, LiveStep, transcript_of
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.text import clip

T = TypeVar("T")

# How much of a log's end a report shows: enough for an error, and little enough for a screen.
_LOG_LINES = 12
_MAX_LOG_LINE = 300  # characters
_LOG_BYTES = 8192  # only so much is read, since a log can be huge


class RunFiles:
    """A run's files. A file that is missing, damaged or outside the folder counts as absent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._last_seed: tuple[str, object] = ("", None)

    def has(self, name: str) -> bool:
        return (self._folder / name).exists()

    def read(self, name: str, shape: type[T]) -> T | None:
        if shape is not SeedReading:
            return self._read(name, shape)
        # Most trials of a run share one reading after seed, which may be large.
        if self._last_seed[0] != name:
            self._last_seed = (name, self._read(name, shape))
        return cast(T | None, self._last_seed[1])

    def transcript(self, trial_dir: str, *, is_running: bool = False) -> Transcript | None:
        """A trial's trajectory, or the steps so far of a trial that is running or was killed."""
        steps = self.open_steps(trial_dir)  # first, since it is removed once the trajectory exists
        if steps:
            with closing(steps):
                return transcript_of(steps.new_records(), is_running=is_running)
        return self.final_transcript(trial_dir)

    def final_transcript(self, trial_dir: str) -> Transcript | None:
        trajectory = self._read(f"{trial_dir}/trajectory.json", Trajectory)
        with suppress(ValueError):
            return to_transcript(trajectory) if trajectory else None
        return None

    def open_steps(self, trial_dir: str) -> LineReader[LiveStep] | None:
        """A reader of the trial's `steps.jsonl`, if it has one. The caller closes the reader."""
        with suppress(OSError, ValueError):
            path = self._path_inside(f"{trial_dir}/{STEPS_FILE}")
            if path.is_file():
                return LineReader(path.open("rb"), cast(type[LiveStep], LiveStep))
        return None

    def log_end(self, name: str) -> str:
        """The last lines of a log. Empty if the log cannot be read."""
        try:
            path = self._path_inside(name)
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _LOG_BYTES))
                lines = file.read().decode(errors="replace").rstrip().splitlines()
        except (OSError, ValueError):
            return ""
        return "\n".join(clip(line, _MAX_LOG_LINE) for line in lines[-_LOG_LINES:])

    def _read(self, name: str, shape: type[T]) -> T | None:
        try:
            value = json.loads(self._path_inside(name).read_bytes())
            if shape is Trajectory:
                coerce_plugin_messages(value)
            return from_json(value, shape)
        except (OSError, ValueError):
            return None

    def _path_inside(self, name: str) -> Path:
        path = (self._folder / name).resolve()
        if not path.is_relative_to(self._folder):
            raise ValueError(f"{name} leads out of the run's folder")
        return path


class TaskFile(Struct, frozen=True, kw_only=True):
    """`task.json`."""

    format: int = FORMAT
    form: int = 1  # the version of the stored form of `tasks`
    tasks: list[JsonObject]


@dataclass(frozen=True)
class RunSetup:
    """How a run was set up, read without loading a spec. A missing record gives empty values."""

    folder: Path

    @cached_property
    def _start(self) -> RunStart | None:
        with suppress(OSError, Refusal):
            return StoredRun(self.folder).start_event
        return None

    @property
    def invocation(self) -> Invocation:
        return self._start.invocation if self._start else Invocation()

    def program_defaults(self, spec: str, agent: str) -> JsonObject:
        """By key, the limits that the agent had because it is a program."""
        by_spec = self._start.program_defaults if self._start else None
        return (by_spec or {}).get(spec, {}).get(agent, {})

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
        """The score that a trial of the case needed, or None if the spec is not recorded."""
        if spec not in self.tasks:
            return None
        stored = (self.tasks[spec] | self._case_overrides.get((spec, case), {})).get("pass_at", 1)
        # A number such as 0.50 is stored as {"$typed": "0.50"}, to keep how it was written.
        return float(stored["$typed"] if isinstance(stored, dict) else stored)

    @cached_property
    def _case_overrides(self) -> dict[tuple[str, str], JsonObject]:
        return {
            (name, case["id"]): case.get("own", {})
            for name, task in self.tasks.items()
            for case in task["cases"]
        }
