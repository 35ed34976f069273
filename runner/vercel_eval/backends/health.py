"""What a backend may be able to tell about its sandboxes, so that blame goes to the right party.

Both protocols are optional. Without them, a sandbox that breaks is always an error.
"""

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

MAX_PROCESSES = 4096  # in one sandbox, counting threads
MIN_MEMORY = 32 * 2**20  # the supervisor itself needs about half of this
KILLED_EXIT_CODES = (128 + signal.SIGKILL, 128 + signal.SIGTERM, 128 + signal.SIGHUP)  # exit codes
_DEFAULT_MEMORY_SHARE = 0.75


def memory_limit(asked: int | None, host_memory: int) -> int:
    """The bytes that a sandbox may use. One that asks for no limit still cannot take the host's."""
    return max(asked or int(host_memory * _DEFAULT_MEMORY_SHARE), MIN_MEMORY)


@dataclass(frozen=True)
class Condition:
    """Each field ends a sentence that begins with the sandbox's name."""

    self_inflicted: str | None = None  # what its own processes did to it
    shortage: str | None = None  # what it lost because the host ran short


OUT_OF_MEMORY = Condition(self_inflicted="used up its memory")
SUPERVISOR_KILLED = Condition(self_inflicted="had its supervisor killed from inside")


@runtime_checkable
class ReportsCondition(Protocol):
    async def condition(self, name: str) -> Condition:
        """What has happened to a sandbox that this client started, even if it has ended."""


@runtime_checkable
class UsesHostDisk(Protocol):
    host_disk: Path | None  # a folder on the disk that holds the sandboxes, if it is this machine's

    async def disk_used(self, name: str) -> int:
        """How many bytes of that disk a sandbox holds."""
