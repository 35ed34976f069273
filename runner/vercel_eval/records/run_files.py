"""Reads what is there of a run's folder, which may have been downloaded from a stranger."""

import json
from pathlib import Path
from typing import TypeVar, cast

from vercel_eval.records.codec import from_json
from vercel_eval.records.migration import mend_plugin_messages
from vercel_eval.records.stored_readings import SeedReading
from vercel_eval.records.trajectory import Trajectory
from vercel_eval.text import clip

T = TypeVar("T")

LOG_LINES = 12
_LOG_BYTES = 8192  # read from a log's end
_MAX_LOG_LINE = 300


class RunFiles:
    """A file that is missing or damaged, or that lies outside the folder, counts as absent."""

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

    def log_end(self, name: str) -> str:
        """The last lines of a log, or nothing if it cannot be read."""
        try:
            path = self._inside(name)
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _LOG_BYTES))
                lines = file.read().decode(errors="replace").rstrip().splitlines()
        except (OSError, ValueError):
            return ""
        return "\n".join(clip(line, _MAX_LOG_LINE) for line in lines[-LOG_LINES:])

    def _read(self, name: str, shape: type[T]) -> T | None:
        try:
            value = json.loads(self._inside(name).read_bytes())
            if shape is Trajectory:
                mend_plugin_messages(value)
            return from_json(value, shape)
        except (OSError, ValueError):
            return None

    def _inside(self, name: str) -> Path:
        path = (self._folder / name).resolve()
        if not path.is_relative_to(self._folder):
            raise ValueError(f"{name} leads out of the run's folder")
        return path
