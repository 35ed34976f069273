"""Finds runs and reads their records. Every run has an entry in the state folder, wherever its own folder is."""

import fcntl
import json
import os
import secrets
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from vercel_eval.errors import Refusal
from vercel_eval.paths import state_dir
from vercel_eval.records.results import FORMAT, Record
from vercel_eval.records.statistics import summarize
from vercel_eval.text import digest

_TRIAL_KEYS = ("id", "spec", "case", "agent", "status", "score", "checks")


def owner() -> str:
    """Ends the names of sandboxes made from this state folder: only their runs can be known to be dead."""
    return digest([socket.gethostname(), os.getuid(), str(state_dir())])[:6]


def new_run(output: Path | None) -> tuple[str, Path]:
    id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    entry = state_dir() / "runs" / id
    path = output.resolve() if output else entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise Refusal(f"{path} is not empty, and an earlier run is never overwritten: name a new folder")
        (path / "events.jsonl").touch(exist_ok=False)
        if output:
            entry.symlink_to(path)
    except OSError as error:
        raise Refusal(f"cannot make the run's folder: {error.filename}: {error.strerror}") from None
    return id, path


def _all_have(records: Any, *keys: str) -> bool:
    return isinstance(records, list) and all(isinstance(each, dict) and each.keys() >= set(keys) for each in records)


@dataclass(frozen=True)
class StoredRun:
    path: Path

    def events(self) -> Iterator[Record]:
        with (self.path / "events.jsonl").open("rb") as file:
            for line in file:
                try:
                    event = json.loads(line)
                except ValueError:  # torn by a kill or a full disk
                    continue
                if isinstance(event, dict) and "type" in event:
                    yield event

    @cached_property
    def start(self) -> Record:
        """The `run.start` event; empty if the run died before it."""
        start = next((event for event in self.events() if event["type"] == "run.start"), {})
        if start.get("format", FORMAT) > FORMAT:
            raise Refusal(f"{self.path} has format {start['format']}; upgrade vercel-eval to read it")
        return start

    @property
    def id(self) -> str:
        return str(self.start.get("run", self.path.name))

    def is_live(self) -> bool:
        with (self.path / "events.jsonl").open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def read(self, name: str) -> Any:
        """A JSON record, or None if the run never wrote it."""
        try:
            return json.loads((self.path / name).read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise Refusal(f"{self.path / name} is damaged: {error}") from None

    def result(self) -> Record:
        """`result.json`, or for a run that is going or was killed, the trials that it has finished."""
        start = self.start
        if stored := self.read("result.json"):
            if not (
                _all_have([stored], "run", "status", "backend", "specs", "trials")
                and _all_have(stored["specs"], "name")
                and _all_have(stored["trials"], *_TRIAL_KEYS)
            ):
                raise Refusal(f"{self.path / 'result.json'} is damaged: it is not the result of a run")
            return dict(stored)
        trials = [
            self.read(str(path.relative_to(self.path))) for path in sorted(self.path.glob("trials/*/result.json"))
        ]
        if not _all_have(trials, *_TRIAL_KEYS):
            raise Refusal(f"{self.path} is damaged: a result.json under trials/ is not the result of a trial")
        return {
            "format": FORMAT,
            "run": self.id,
            "status": "running" if self.is_live() else "interrupted",
            "backend": start.get("backend", {}).get("name"),
            "isolation": start.get("isolation"),
            "specs": start.get("specs", []),
            "started": start.get("time"),
            "planned": start.get("planned", 0),
            "summary": summarize(trials),
            "trials": trials,
        }

    def resources(self) -> list[Record]:
        """Every sandbox that the run meant to create, with its last `state`: recorded, kept, removed or leaked."""
        found: dict[str, Record] = {}
        for event in self.events():
            if event["type"] == "resource":
                found.setdefault(event["name"], {}).update(
                    {k: v for k, v in event.items() if k not in ("type", "time")}
                )
        return list(found.values())


def all_runs() -> list[StoredRun]:
    """Newest first."""
    entries = sorted((state_dir() / "runs").glob("*"), key=lambda entry: (entry.name[:15], entry.lstat().st_mtime))
    folders = dict.fromkeys(entry.resolve() for entry in reversed(entries))
    return [StoredRun(folder) for folder in folders if (folder / "events.jsonl").is_file()]


def find_run(reference: str) -> StoredRun:
    """A run by its folder, its id, a unique start or end of its id, or `last`."""
    if Path(reference, "events.jsonl").is_file():
        return StoredRun(Path(reference).resolve())
    runs = all_runs()
    matches = (
        runs[:1]
        if reference == "last"
        else [run for run in runs if reference in (run.id[: len(reference)], run.id[-len(reference) :])]
    )
    if len(matches) != 1:
        problem = f"{len(matches)} runs match" if matches else "there is no run"
        raise Refusal(f"{problem} `{reference}`: give a run's folder, `last`, or an id from `vercel-eval runs`")
    return matches[0]
