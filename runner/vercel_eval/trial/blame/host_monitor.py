"""Watches the machine that a run's sandboxes share, and notes when it runs short."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from vercel_eval.backends.health import UsesHostDisk
from vercel_eval.backends.protocol import Backend
from vercel_eval.backends.resources import Resources
from vercel_eval.errors import Fault

POLL = 0.05  # seconds
_SEARCH_PAUSE = 1.0  # between searches for what fills the disk, which are costly
# A disk counts as full below the smaller of a share and an amount of free space.
_FULL_SHARE = 1 / 32
_FULL_BYTES = 16 * 2**20
_FULL_INODES = 16
_TIGHT_SHARE = 1 / 10  # likewise, as too tight to keep a sandbox on
_TIGHT_BYTES = 2**30
# A sandbox has filled the disk if it holds more than the smaller of these. With less, it may only
# have had the bad luck to need the last of the space.
_HOG_SHARE = 1 / 4
_HOG_BYTES = 10 * 2**30
_SCARCE_MEMORY_SHARE = 1 / 20


class DiskSpace(NamedTuple):
    total: int
    free: int

    @property
    def is_full(self) -> bool:
        return self.free < min(self.total * _FULL_SHARE, _FULL_BYTES)

    @property
    def is_tight(self) -> bool:
        return self.free < min(self.total * _TIGHT_SHARE, _TIGHT_BYTES)


class HostSample(NamedTuple):
    time: float
    oom_kills: int  # how many processes the kernel has killed for memory, in any sandbox or none


def sample_host() -> HostSample:
    return HostSample(time.monotonic(), _kernel_counters("/proc/vmstat").get("oom_kill", 0))


class HostMonitor:
    """It does nothing for a backend whose sandboxes are on another machine."""

    def __init__(self, backend: Backend, resources: Resources) -> None:
        self.in_agents_hands: set[str] = set()  # the sandboxes that may be evicted
        self.evicted: dict[str, str] = {}  # for each, the end of a sentence that says why
        self._backend = backend if isinstance(backend, UsesHostDisk) else None
        self._disk = self._backend.host_disk if self._backend else None
        self._resources = resources
        self._searching = anyio.Lock()
        self._last_search = -math.inf
        self._disk_last_full = -math.inf
        self._memory_last_scarce = -math.inf

    async def run(self) -> None:
        while self._disk:
            await self.look(thoroughly=time.monotonic() > self._last_search + _SEARCH_PAUSE)
            await anyio.sleep(POLL)

    async def look(self, *, thoroughly: bool = True) -> None:
        """Note any shortage now. A thorough look also evicts a sandbox that fills the disk."""
        space = self._space()
        if space is None:
            return
        if _memory_is_scarce():
            self._memory_last_scarce = time.monotonic()
        if space.is_full:
            self._disk_last_full = time.monotonic()
        if not thoroughly:
            return
        async with self._searching:
            space = self._space()  # another look may have made room meanwhile
            if space and space.is_full:
                await self._evict_hog(space)
                self._disk_last_full = time.monotonic()

    def disk_was_full(self, since: HostSample) -> str | None:
        if self._disk_last_full >= since.time:
            return f"the disk of {self._disk} was full"
        return None

    def memory_ran_out(self, since: HostSample) -> str | None:
        if self._memory_last_scarce >= since.time and sample_host().oom_kills > since.oom_kills:
            return "the host ran out of memory"
        return None

    @property
    def disk_is_tight(self) -> bool:
        space = self._space()
        return bool(space and space.is_tight)

    def _space(self) -> DiskSpace | None:
        if self._disk is None:
            return None
        # The folder itself is made with the first sandbox.
        for folder in (self._disk, *self._disk.parents):
            with suppress(OSError):
                return _space_at(folder)
        return None

    async def _evict_hog(self, space: DiskSpace) -> None:
        """Remove the sandbox that has filled the disk, if one has, so that the others can go on."""
        assert self._backend
        used = {}
        for name in list(self.in_agents_hands):
            with suppress(Fault, OSError):
                used[name] = await self._backend.disk_used(name)
        hog = max(used, key=lambda name: used[name], default=None)
        if hog is None or used[hog] < min(space.total * _HOG_SHARE, _HOG_BYTES):
            self._last_search = time.monotonic()
            return
        self.in_agents_hands.discard(hog)
        self.evicted[hog] = f"filled the host's disk with {used[hog] / 2**20:,.0f} MiB"
        with suppress(OSError):  # the trial's own cleanup tries again
            await self._resources.release([hog])


def _space_at(folder: Path) -> DiskSpace:
    status = os.statvfs(folder)
    out_of_inodes = status.f_files > 0 and status.f_favail < _FULL_INODES
    free = 0 if out_of_inodes else status.f_bavail * status.f_frsize
    return DiskSpace(status.f_blocks * status.f_frsize, free)


def _memory_is_scarce() -> bool:
    memory = _kernel_counters("/proc/meminfo")
    if "MemAvailable:" not in memory:
        return False
    return memory["MemAvailable:"] < memory["MemTotal:"] * _SCARCE_MEMORY_SHARE


def _kernel_counters(path: str) -> dict[str, int]:
    """The number after the name on each line. Empty on a system without the file."""
    try:
        lines = Path(path).read_text().splitlines()
    except OSError:
        return {}
    return {name: int(number) for name, number, *_ in map(str.split, lines)}
