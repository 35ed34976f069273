"""Finds and kills trees of processes."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
from contextlib import contextmanager, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator

LINUX = sys.platform.startswith("linux")
KILL_TIMEOUT = 10.0  # a process that is stuck in the kernel may never stop or die

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_NAME = 15
PR_SET_CHILD_SUBREAPER = 36

# Positions among the fields of /proc/PID/stat that follow the process's name.
_STATE = 0
_PARENT = 1
_THREADS = 17

_MAX_OOM_SCORE = b"1000"

libc = ctypes.CDLL(None)


def prctl(option: int, value: int | bytes) -> None:
    """Call prctl(2) on Linux. Elsewhere, do nothing."""
    if LINUX:
        libc.prctl(option, value, 0, 0, 0)


def _process_table() -> tuple[dict[int, list[int]], dict[int, int]]:
    """Return the children of each process, and how many threads each has that still run."""
    children: dict[int, list[int]] = {}
    threads = {}
    for entry in os.listdir("/proc"):
        if not entry.isdigit():
            continue
        try:
            with open(f"/proc/{entry}/stat", "rb", buffering=0) as file:
                fields = file.read(2048).rpartition(b")")[2].split()
            # A process counts as a zombie once its first thread ends, though others may still run.
            has_ended = fields[_STATE] == b"Z" and fields[_THREADS] == b"1"
            threads[int(entry)] = 0 if has_ended else int(fields[_THREADS])
            children.setdefault(int(fields[_PARENT]), []).append(int(entry))
        except (OSError, IndexError):
            continue
    return children, threads


def _descendants(root: int, spared: Container[int] = ()) -> dict[int, int]:
    """Return the running threads of each process below `root`, without the trees of `spared`."""
    if not LINUX:
        return {}
    children, threads = _process_table()
    found = {}
    pending = [root]
    while pending:
        parent = pending.pop()
        for pid in children.pop(parent, ()):
            if pid not in spared:
                pending.append(pid)
                found[pid] = threads[pid]
    return found


def _living(root: int, spared: Container[int]) -> list[int]:
    return [pid for pid, threads in _descendants(root, spared).items() if threads]


def count_descendants(root: int) -> int:
    """Count the threads and zombies below `root`, as the kernel does for a limit on processes."""
    return sum(max(threads, 1) for threads in _descendants(root).values())


def kill_descendants(root: int, spared: Container[int] = ()) -> list[int]:
    """Kill every process below `root`, apart from the trees of `spared`. Return the survivors."""
    victims = _living(root, spared)
    # All are stopped before any is killed, or a fork bomb would refill each place at once.
    stopped: set[int] = set()
    deadline = time.monotonic() + KILL_TIMEOUT
    while not stopped.issuperset(victims) and time.monotonic() < deadline:
        _signal_all(victims, signal.SIGSTOP)
        stopped.update(victims)
        victims = _living(root, spared)
    deadline = time.monotonic() + KILL_TIMEOUT
    while victims and time.monotonic() < deadline:
        _signal_all(victims, signal.SIGKILL)
        time.sleep(0.001)
        victims = _living(root, spared)
    return victims


def _signal_all(pids: list[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except PermissionError:
            # The process was started through sudo, so only sudo can signal it.
            os.system(f"sudo -n kill -{number:d} {pid} </dev/null >/dev/null 2>&1")
        except ProcessLookupError:
            continue


@contextmanager
def raised_oom_score() -> Iterator[None]:
    """Make what is started in the block the kernel's first choice when memory runs out."""
    # Only a dumpable process may open this file, even its own.
    prctl(PR_SET_DUMPABLE, 1)
    try:
        fd = os.open("/proc/self/oom_score_adj", os.O_RDWR)
    except OSError:
        fd = None
    prctl(PR_SET_DUMPABLE, 0)
    if fd is None:
        yield
        return
    try:
        usual = os.read(fd, 16)
        with suppress(OSError):
            os.write(fd, _MAX_OOM_SCORE)
        yield
        with suppress(OSError):
            os.write(fd, usual)
    finally:
        os.close(fd)
