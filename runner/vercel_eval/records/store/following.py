"""Follows one trial of a run that another process is writing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import cast

from vercel_eval.records.store.json_lines import LineReader
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import (
    Event,
    PhaseEnd,
    PhaseStart,
    RunStart,
    TrialEnd,
    TrialRetry,
    TrialStart,
)
from vercel_eval.records.types.steps import LiveStep, steps_of
from vercel_eval.records.types.trial_files import trial_dir

TrialEvent = TrialStart | PhaseStart | PhaseEnd | TrialRetry | TrialEnd
Update = TrialEvent | LiveStep


def follow_trial(run: StoredRun, trial_id: str, wait: Callable[[], None]) -> Iterator[Update]:
    """The trial's events and steps in order, from the start of its present attempt.

    Ends when the trial has its result, or its runner is gone. `wait` is called between two reads.
    """
    files = RunFiles(run.path)
    folder = trial_dir(trial_id)
    attempt = _Attempt(files, folder)
    file = (run.path / "events.jsonl").open("rb")
    with closing(LineReader(file, cast(type[Event], Event))) as reader:
        is_first_read = True
        try:
            while True:
                is_live = run.is_live()  # asked first, so that the runner's last lines are read
                earlier, events = _split_at_last_start(reader.new_records(), trial_id)
                if events and isinstance(events[0], TrialStart):
                    if not is_first_read:
                        yield from attempt.last_updates(earlier)
                    attempt.close()
                    attempt = _Attempt(files, folder)
                yield from attempt.updates(events)
                if not is_live or (attempt.has_ended and files.has(f"{folder}/result.json")):
                    return
                is_first_read = False
                wait()
        finally:
            attempt.close()


def _split_at_last_start(
    events: Iterator[Event], trial_id: str
) -> tuple[list[TrialEvent], list[TrialEvent]]:
    """The trial's events before the start of its latest attempt, and those from there on."""
    earlier: list[TrialEvent] = []
    latest: list[TrialEvent] = []
    for event in events:
        if isinstance(event, RunStart):  # a resume starts the trial anew
            earlier, latest = [], []
        elif isinstance(event, TrialEvent) and event.trial == trial_id:
            if isinstance(event, TrialStart):
                earlier, latest = earlier + latest, []
            latest.append(event)
    return earlier, latest


class _Attempt:
    """Reads the steps of one attempt, and places them among its events."""

    def __init__(self, files: RunFiles, folder: str) -> None:
        self.has_ended = False
        self._files = files
        self._folder = folder
        self._steps: LineReader[LiveStep] | None = None
        self._awaits_steps = False  # the agent has started, and nothing of its steps was found yet

    def updates(self, events: Sequence[TrialEvent]) -> list[Update]:
        """`events`, with the steps that were written since the last call."""
        for event in events:
            self.has_ended |= isinstance(event, TrialEnd)
            self._awaits_steps |= isinstance(event, PhaseStart) and event.phase == "run"
        return _in_order(events, self._new_steps())

    def last_updates(self, events: Sequence[TrialEvent]) -> list[Update]:
        """Like `updates`, once the trial's folder belongs to a later attempt."""
        self._awaits_steps = False
        return _in_order(events, self._new_steps())

    def _new_steps(self) -> list[LiveStep]:
        if self._awaits_steps:
            self._steps = self._files.open_steps(self._folder)
            # A quick agent may have ended, and its steps have given way to the trajectory.
            transcript = None if self._steps else self._files.final_transcript(self._folder)
            self._awaits_steps = not (self._steps or transcript)
            if transcript:
                return list(steps_of(transcript))
        return list(self._steps.new_records()) if self._steps else []

    def close(self) -> None:
        if self._steps:
            self._steps.close()


def _in_order(events: Sequence[TrialEvent], steps: Sequence[LiveStep]) -> list[Update]:
    """Steps belong to the run phase, so they go after its start, and before any later event."""
    position = 0
    for number, event in enumerate(events, 1):
        if isinstance(event, PhaseStart) and event.phase == "run":
            position = number
    return [*events[:position], *steps, *events[position:]]
