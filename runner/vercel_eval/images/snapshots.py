"""An index on the host that says which snapshot holds an image, or the files of a `persist` key.

The index outlives a run, and has one file for each entry.
"""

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
    """The snapshot of a built image, and the packages in it."""

    snapshot: str
    built: str  # a timestamp
    packages: Packages


class SavedFiles(Struct, frozen=True, kw_only=True):
    """The files of a sandbox with `persist`."""

    snapshot: str
    saved: str  # a timestamp


Record = TypeVar("Record", BuiltImage, SavedFiles)


class SnapshotIndexEntry(Generic[Record]):
    """The file that records the snapshot for one cache key or `persist` key."""

    def __init__(self, backend: Backend, folder: Path, key: str, record_type: type[Record]) -> None:
        self._backend = backend
        self._path = folder / slug(backend.scope, 80) / f"{slug(key, 80)}.json"
        self._record_type: type[Record] = record_type

    def recorded(self) -> Record | None:
        """The record, whether or not its snapshot still exists."""
        try:
            return from_json(json.loads(self._path.read_bytes()), self._record_type)
        except (OSError, ValueError):
            return None

    async def usable(self) -> Record | None:
        """The record, unless its snapshot has expired or been deleted."""
        record = self.recorded()
        if record and await self._backend.has_snapshot(record.snapshot):
            return record
        return None

    def put(self, record: Record) -> None:
        write_atomically(self._path, json.dumps(to_json(record)).encode())

    @asynccontextmanager
    async def locked(self, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """Lock the entry, against other processes too. Calls `on_wait` if it has to wait."""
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
    """Each agent has its own entry, so that no agent is graded on another's work."""
    return SnapshotIndexEntry(backend, state_dir() / "persist" / slug(agent), key, SavedFiles)


def _try_to_lock(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
