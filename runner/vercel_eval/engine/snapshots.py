"""Remembers which of a backend's snapshots holds what, across runs."""

import fcntl
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

import anyio

from vercel_eval.backends.protocol import Backend
from vercel_eval.paths import write_atomically
from vercel_eval.records.results import Record
from vercel_eval.text import slug


class Shelf:
    """One key's entry: a record with the `snapshot` reference."""

    def __init__(self, backend: Backend, folder: Path, key: str) -> None:
        self._backend = backend
        self._path = folder / slug(backend.scope, 80) / f"{slug(key, 80)}.json"

    def recorded(self) -> Record | None:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError):
            return None

    async def get(self) -> Record | None:
        """The entry, unless its snapshot has expired or been deleted."""
        entry = self.recorded()
        return entry if entry and await self._backend.has_snapshot(entry["snapshot"]) else None

    def put(self, entry: Record) -> None:
        write_atomically(self._path, json.dumps(entry).encode())

    @asynccontextmanager
    async def locked(self, waiting: Callable[[], None]) -> AsyncIterator[None]:
        """Against other processes too. `waiting` is called once if the lock is taken."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.with_suffix(".lock").open("w") as lock:
            if not _taken(lock):
                waiting()
                while not _taken(lock):  # polled, because a blocked flock could not be cancelled
                    await anyio.sleep(0.1)
            yield


def _taken(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
