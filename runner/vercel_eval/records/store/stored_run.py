"""Reads a run's folder strictly: a damaged record is refused. `run_files` reads leniently."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from vercel_eval.errors import Refusal
from vercel_eval.json_types import JsonObject
from vercel_eval.records.codec import from_json
from vercel_eval.records.migration import coerce_plugin_messages, coerce_plugin_verdicts
from vercel_eval.records.types.events import Event, ResourceChange, RunStart
from vercel_eval.records.types.resources import Resource, latest_states
from vercel_eval.records.types.results import FORMAT, RunResult
from vercel_eval.records.types.trajectory import Trajectory
from vercel_eval.records.types.trials import TrialResult

T = TypeVar("T")
EventType = TypeVar("EventType", RunStart, ResourceChange)


@dataclass(frozen=True)
class StoredRun:
    """A run on disk. Methods raise `Refusal` for a record that is damaged or of a later format."""

    path: Path

    @cached_property
    def start_event(self) -> RunStart | None:
        """The run's first `run.start` event, or None if the run died before writing one."""
        return next(self._events(RunStart, "run.start"), None)

    @property
    def id(self) -> str:
        """The run's id. This never raises, so that a damaged run does not hide other runs."""
        with suppress(Refusal):
            if self.start_event:
                return self.start_event.run
        return self.path.name

    @property
    def backend(self) -> JsonObject:
        """The settings from which a new client can reach the run's sandboxes."""
        if not self.start_event:
            raise Refusal(f"{self.path} is damaged: events.jsonl does not say how the run started")
        return self.start_event.backend

    @property
    def planned_ids(self) -> list[str]:
        """The ids of all the trials that the run is to play. Earlier releases recorded none."""
        return (self.start_event and self.start_event.trial_ids) or []

    def is_live(self) -> bool:
        """Whether a runner is still writing to the folder."""
        with (self.path / "events.jsonl").open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def read(self, name: str, shape: type[T]) -> T | None:
        """The record in the file `name`, or None if the run never wrote it."""
        path = self.path / name
        try:
            value = json.loads(path.read_bytes())
            if shape in (RunResult, TrialResult):
                coerce_plugin_verdicts(value)
            if shape is Trajectory:
                coerce_plugin_messages(value)
            return from_json(value, shape)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise Refusal(f"{path} is damaged: {error}") from None

    def final_result(self) -> RunResult | None:
        """`result.json`, which a run that is going or was killed does not have."""
        self.start_event  # noqa: B018 (refuses a later format, which `read` would report as damage)
        return self.read("result.json", RunResult)

    def trial_results(self) -> list[TrialResult]:
        """The results in the trials' own folders, in the order of their ids."""
        paths = sorted(self.path.glob("trials/*/result.json"))
        results = [self.read(str(path.relative_to(self.path)), TrialResult) for path in paths]
        return [result for result in results if result]

    def set_aside_results(self) -> dict[str, TrialResult]:
        """The readable results of attempts that were replaced, by folder, oldest first."""
        paths = self.path.glob("attempts/*/result.json")
        folders = [f"attempts/{path.parent.name}" for path in paths]
        results = {}
        for folder in sorted(folders, key=lambda name: (len(name), name)):  # .9 comes before .10
            with suppress(Refusal):
                result = self.read(f"{folder}/result.json", TrialResult)
                if result:
                    results[folder] = result
        return results

    def events(self) -> Iterator[Event]:
        """Every event that this version can read."""
        for fields in self._lines():
            with suppress(ValueError):
                yield from_json(fields, cast(type[Event], Event))

    def resources(self) -> list[Resource]:
        """Every sandbox that the run meant to create."""
        return latest_states(self._events(ResourceChange, "resource"))

    def _events(self, shape: type[EventType], tag: str) -> Iterator[EventType]:
        for fields in self._lines():
            if fields.get("type") != tag:
                continue
            written_in = fields.get("format", FORMAT)
            if isinstance(written_in, int) and written_in > FORMAT:
                raise Refusal(
                    f"{self.path} has format {written_in}; upgrade vercel-eval to read it"
                )
            try:
                yield from_json(fields, shape)
            except ValueError as error:
                raise Refusal(f"{self.path / 'events.jsonl'} is damaged: {error}") from None

    def _lines(self) -> Iterator[JsonObject]:
        with (self.path / "events.jsonl").open("rb") as file:
            for line in file:
                try:
                    fields = json.loads(line)
                except ValueError:  # torn by a kill or a full disk
                    continue
                if isinstance(fields, dict):
                    yield fields
