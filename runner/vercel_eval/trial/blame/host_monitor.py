"""Monitors the disk and memory of the machine that a run's sandboxes share."""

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

_POLL_SECONDS = 0.05  # short, because a disk may be full for only a moment
# Seconds between searches for the sandbox that fills the disk, which are costly.
_SEARCH_INTERVAL = 1.0
# A disk counts as full below the smaller of a share and an amount of free space.
_FULL_SHARE = 1 / 32
_FULL_BYTES = 16 * 2**20
_FULL_INODES = 16
# Below the smaller of this share and this amount of free space, no sandbox is kept after its trial.
_LOW_SHARE = 1 / 10
_LOW_BYTES = 2**30
# A sandbox is blamed for a full disk if it holds more than the smaller of this share and this
# amount. A sandbox that holds less may only have needed the last of the space.
_EVICTION_SHARE = 1 / 4
_EVICTION_BYTES = 10 * 2**30
_SCARCE_MEMORY_SHARE = 1 / 20  # with less available, a kill for memory is blamed on the host
# The seconds that may pass between the kernel's kill for memory and the end of the sandbox.
_MAX_EXIT_DELAY = 10.0


class DiskSpace(NamedTuple):
    total: int
    free: int

    @property
    def is_full(self) -> bool:
        return self.free < min(self.total * _FULL_SHARE, _FULL_BYTES)

    @property
    def is_low(self) -> bool:
        return self.free < min(self.total * _LOW_SHARE, _LOW_BYTES)


class HostSample(NamedTuple):
    """The host's clock and counters at one moment, to compare with a later sample."""

    time: float
    oom_kills: int  # how many processes the kernel has killed for memory, in any sandbox or none


def sample_host() -> HostSample:
    return HostSample(time.monotonic(), _kernel_counters("/proc/vmstat").get("oom_kill", 0))


class HostMonitor:
    """Records shortages of disk and memory, and removes a sandbox whose agent fills the disk.

    The monitor does nothing for a backend whose sandboxes are on another machine.
    """

    def __init__(self, backend: Backend, resources: Resources) -> None:
        self.evictable: set[str] = set()  # the ids of the sandboxes that an agent has had access to
        self.evicted: dict[str, str] = {}  # by sandbox id, the reason, as the end of a sentence
        self._backend = backend if isinstance(backend, UsesHostDisk) else None
        self._disk = self._backend.host_disk if self._backend else None
        self._resources = resources
        self._searching = anyio.Lock()
        self._last_search = -math.inf
        self._disk_last_full = -math.inf
        self._memory_last_scarce = -math.inf
        self._oom_kills = sample_host().oom_kills
        self._last_oom_kill = -math.inf  # as Unix time, to compare with what a backend reports

    async def run(self) -> None:
        while self._disk:
            await self.check(may_evict=time.monotonic() > self._last_search + _SEARCH_INTERVAL)
            await anyio.sleep(_POLL_SECONDS)

    async def check(self, *, may_evict: bool = True) -> None:
        """Record any shortage now. With `may_evict`, also remove a sandbox that fills the disk."""
        space = self._space()
        if space is None:
            return
        oom_kills = sample_host().oom_kills
        if oom_kills > self._oom_kills:
            self._oom_kills = oom_kills
            self._last_oom_kill = time.time()
        if _memory_is_scarce():
            self._memory_last_scarce = time.monotonic()
        if space.is_full:
            self._disk_last_full = time.monotonic()
        if not may_evict:
            return
        async with self._searching:
            space = self._space()  # another task may have made room meanwhile
            if space and space.is_full:
                await self._evict_largest(space)
                self._disk_last_full = time.monotonic()

    def disk_was_full(self, since: HostSample) -> str | None:
        if self._disk_last_full >= since.time:
            return f"the disk of {self._disk} was full"
        return None

    def memory_ran_out(self, since: HostSample) -> str | None:
        if self._memory_last_scarce >= since.time and sample_host().oom_kills > since.oom_kills:
            return "the host ran out of memory"
        return None

    def oom_kill_explains(self, killed_at: float) -> bool:
        """Whether the kernel has killed any process for memory since shortly before `killed_at`."""
        return self._last_oom_kill >= killed_at - _MAX_EXIT_DELAY

    @property
    def disk_is_low(self) -> bool:
        space = self._space()
        return bool(space and space.is_low)

    def _space(self) -> DiskSpace | None:
        if self._disk is None:
            return None
        # The folder itself is made with the first sandbox.
        for folder in (self._disk, *self._disk.parents):
            with suppress(OSError):
                return _space_at(folder)
        return None

    async def _evict_largest(self, space: DiskSpace) -> None:
        """Remove the sandbox that has filled the disk, if any has, so that other trials go on."""
        assert self._backend
        used = {}
        for name in list(self.evictable):
            with suppress(Fault, OSError):
                used[name] = await self._backend.disk_used(name)
        largest = max(used, key=lambda name: used[name], default=None)
        if largest is None or used[largest] < min(space.total * _EVICTION_SHARE, _EVICTION_BYTES):
            self._last_search = time.monotonic()
            return
        self.evictable.discard(largest)
        self.evicted[largest] = f"filled the host's disk with {used[largest] / 2**20:,.0f} MiB"
        with suppress(OSError):  # the trial's own cleanup tries again
            await self._resources.release([largest])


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
    """Parse a /proc file of `NAME NUMBER` lines. Empty on a system without the file."""
    try:
        lines = Path(path).read_text().splitlines()
    except OSError:
        return {}
    return {name: int(number) for name, number, *_ in map(str.split, lines)}
