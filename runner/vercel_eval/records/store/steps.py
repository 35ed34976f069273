"""Writes a trial's steps as they happen."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vercel_eval.records.codec import to_json
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.types.steps import STEPS_FILE, CallStep, LiveStep, MessageStep, ResultStep
from vercel_eval.records.types.transcript import Call, Entry, StepListener


class StepLine(NamedTuple):
    """A redacted line for the `steps.jsonl` in a trial's folder."""

    trial_dir: str
    data: bytes


class StepWriter(StepListener):
    """Writes one attempt's steps. With `send`, the lines go there and not into `folder`."""

    def __init__(
        self, folder: RunFolder, trial_dir: str, send: Callable[[StepLine], None] | None = None
    ) -> None:
        self._folder = folder
        self._trial_dir = trial_dir
        self._send = send or (lambda line: append_step(folder.path, line))
        self._call_numbers: dict[int, int] = {}  # by the `id` of each call, until it ends
        self._calls = 0
        self._is_closed = False

    def on_message(self, entry: Entry) -> None:
        step = MessageStep.of(entry)
        if not step.is_empty:
            self._write(step)

    def on_call(self, call: Call) -> None:
        self._calls += 1
        self._call_numbers[id(call)] = self._calls
        self._write(CallStep(call=self._calls, tool=call.tool, arguments=call.args, by=call.by))

    def on_result(self, call: Call) -> None:
        number = self._call_numbers.pop(id(call), None)
        if number:
            self._write(
                ResultStep(call=number, ok=bool(call.ok), text=call.text, triggers=call.triggers)
            )

    def close(self) -> None:
        self._is_closed = True
        remove_steps(self._folder.path, self._trial_dir)

    def _write(self, step: LiveStep) -> None:
        if self._is_closed:
            return
        # What a plug-in recorded may not be JSON. That is reported when the trajectory is written.
        with suppress(TypeError, ValueError, RecursionError):
            text = json.dumps(to_json(self._folder.redactor.value(step)), ensure_ascii=False)
            data = text.encode(errors="backslashreplace")  # a lone surrogate becomes its escape
            self._send(StepLine(self._trial_dir, data + b"\n"))


def append_step(run_folder: Path, line: StepLine) -> None:
    """Append the line if the disk allows. A full disk shows when the result is written."""
    folder = run_folder / line.trial_dir
    with suppress(OSError):
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
        with (folder / STEPS_FILE).open("ab") as file:
            file.write(line.data)


def remove_steps(run_folder: Path, trial_dir: str) -> None:
    """Remove the steps of a trial whose trajectory has been written."""
    with suppress(OSError):
        (run_folder / trial_dir / STEPS_FILE).unlink()
