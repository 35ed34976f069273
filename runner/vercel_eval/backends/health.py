"""What a backend may be able to tell about its sandboxes, so that blame goes to the right party.

Both protocols are optional. Without them, a sandbox that breaks is always an error.
"""

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

MAX_PROCESSES = 4096  # in one sandbox, counting threads, so that a fork bomb spares the host
MIN_MEMORY = 32 * 2**20  # the supervisor itself needs about half of this
KILLED_EXIT_CODES = (128 + signal.SIGKILL, 128 + signal.SIGTERM, 128 + signal.SIGHUP)
_DEFAULT_MEMORY_SHARE = 0.75  # of the host's memory; the rest is left for the runner and the system


def memory_limit(asked: int | None, host_memory: int) -> int:
    """Return the bytes that a sandbox may use. Even without `asked`, it cannot exhaust the host."""
    return max(asked or int(host_memory * _DEFAULT_MEMORY_SHARE), MIN_MEMORY)


@dataclass(frozen=True)
class Condition:
    """The damage that a sandbox has suffered, if any.

    `self_inflicted` and `shortage` each complete a sentence that begins with the sandbox's name.
    """

    self_inflicted: str | None = None  # damage done by the sandbox's own processes
    shortage: str | None = None  # damage done because the host ran out of a resource
    # The Unix time at which the sandbox was killed. It is set only if the killer is unknown.
    killed_at: float | None = None


OUT_OF_MEMORY = Condition(self_inflicted="used up its memory")
SUPERVISOR_KILLED = Condition(self_inflicted="had its supervisor killed from inside")


@runtime_checkable
class ReportsCondition(Protocol):
    """A backend that can tell why a sandbox broke."""

    async def condition(self, name: str) -> Condition:
        """Return the damage to a sandbox that this client started, even after it has ended."""


@runtime_checkable
class UsesHostDisk(Protocol):
    """A backend whose sandboxes may be stored on this machine's disk, and so may fill it."""

    host_disk: Path | None  # a folder on the disk that holds the sandboxes, if it is this machine's

    async def disk_used(self, name: str) -> int:
        """Return how many bytes of `host_disk` a sandbox takes up."""
