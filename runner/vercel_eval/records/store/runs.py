"""Creates and finds runs. Every run has an entry in the state folder, even with `--output`."""

import os
import secrets
import socket
from datetime import UTC, datetime
from itertools import filterfalse, islice
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.paths import state_dir
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.text import digest

_TIMESTAMP_LENGTH = len("20260101-120000")


def owner_suffix() -> str:
    """The suffix of the name of every sandbox that is made from this state folder.

    `cleanup` can tell whether a sandbox's run is dead only if the sandbox has this suffix.
    """
    return digest([socket.gethostname(), os.getuid(), str(state_dir())])[:6]


def new_run(output: Path | None) -> tuple[str, Path]:
    """Make the folder of a new run, in `output` if given. Returns the run's id and the folder."""
    id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    entry = state_dir() / "runs" / id
    path = output.resolve() if output else entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise Refusal(
                f"{path} is not empty, and an earlier run is never overwritten: name a new folder"
            )
        (path / "events.jsonl").touch(exist_ok=False)
        if output:
            entry.symlink_to(path)
    except OSError as error:
        raise Refusal(f"cannot make the run's folder: {error.filename}: {error.strerror}") from None
    return id, path


def all_runs() -> list[StoredRun]:
    """Every run that the state folder knows, newest first."""

    def creation_order(entry: Path) -> tuple[str, float]:
        return entry.name[:_TIMESTAMP_LENGTH], entry.lstat().st_mtime

    entries = sorted((state_dir() / "runs").glob("*"), key=creation_order)
    folders = dict.fromkeys(entry.resolve() for entry in reversed(entries))
    return [StoredRun(folder) for folder in folders if (folder / "events.jsonl").is_file()]


def _is_running_check(run: StoredRun) -> bool:
    """Whether the run is a round that `check` is playing, and will most likely delete."""
    return run.is_live() and bool(run.start_event and run.start_event.invocation.is_check)


def find_run(reference: str) -> StoredRun:
    """A run by its folder, its id, a unique start or end of its id, or `last`."""
    if Path(reference, "events.jsonl").is_file():
        return StoredRun(Path(reference).resolve())
    runs = all_runs()
    if reference == "last":
        matches = list(islice(filterfalse(_is_running_check, runs), 1))
    else:
        matches = [
            run for run in runs if run.id.startswith(reference) or run.id.endswith(reference)
        ]
    if len(matches) != 1:
        problem = f"{len(matches)} runs match" if matches else "there is no run"
        raise Refusal(
            f"{problem} `{reference}`: "
            "give a run's folder, `last`, or an id from `vercel-eval runs`"
        )
    return matches[0]


def runs_in_folder(reference: str) -> list[StoredRun]:
    """The runs directly inside the folder `reference`, unless that folder is itself a run."""
    if not reference or Path(reference, "events.jsonl").is_file():
        return []
    events = sorted(Path(reference).glob("*/events.jsonl"))
    return [StoredRun(each.parent.resolve()) for each in events]
