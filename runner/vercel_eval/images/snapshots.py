"""Remembers, across runs, which of a backend's snapshots holds what."""

import fcntl
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, Generic, TypeVar

import anyio
from msgspec import Struct

from vercel_eval.backends.protocol import Backend
from vercel_eval.paths import cache_dir, state_dir, write_atomically
from vercel_eval.records.codec import from_json, to_json
from vercel_eval.records.types.resources import Packages
from vercel_eval.text import slug


class BuiltImage(Struct, frozen=True, kw_only=True):
    snapshot: str
    built: str  # when
    packages: Packages


class SavedFiles(Struct, frozen=True, kw_only=True):
    """The files of a sandbox with `persist`."""

    snapshot: str
    saved: str  # when


Record = TypeVar("Record", BuiltImage, SavedFiles)


class SnapshotIndexEntry(Generic[Record]):
    """A file on the host that notes the snapshot which a key stands for."""

    def __init__(self, backend: Backend, folder: Path, key: str, shape: type[Record]) -> None:
        self._backend = backend
        self._path = folder / slug(backend.scope, 80) / f"{slug(key, 80)}.json"
        self._shape: type[Record] = shape

    def recorded(self) -> Record | None:
        """The note, whether or not its snapshot still exists."""
        try:
            return from_json(json.loads(self._path.read_bytes()), self._shape)
        except (OSError, ValueError):
            return None

    async def usable(self) -> Record | None:
        """The note, unless its snapshot has expired or been deleted."""
        note = self.recorded()
        if note and await self._backend.has_snapshot(note.snapshot):
            return note
        return None

    def put(self, note: Record) -> None:
        write_atomically(self._path, json.dumps(to_json(note)).encode())

    @asynccontextmanager
    async def locked(self, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """Hold the slot, against other processes too. `on_wait` is called if another has it."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.with_suffix(".lock").open("w") as lock:
            if not _try_to_lock(lock):
                on_wait()
                # Polled, because a blocking flock could not be cancelled.
                while not _try_to_lock(lock):
                    await anyio.sleep(0.1)
            yield


def image_entry(backend: Backend, key: str) -> SnapshotIndexEntry[BuiltImage]:
    return SnapshotIndexEntry(backend, cache_dir() / "images", key, BuiltImage)


def persist_entry(backend: Backend, key: str, agent: str) -> SnapshotIndexEntry[SavedFiles]:
    """Each agent has its own, or one would be graded on the work of another."""
    return SnapshotIndexEntry(backend, state_dir() / "persist" / slug(agent), key, SavedFiles)


def _try_to_lock(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
