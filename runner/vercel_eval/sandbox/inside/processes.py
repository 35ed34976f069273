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
_GROUP = 2
_THREADS = 17
_START_TIME = 19

_LISTENING = "0A"  # a socket's state in /proc/net/tcp

_MAX_OOM_SCORE = b"1000"

libc = ctypes.CDLL(None)


def prctl(option: int, value: int | bytes) -> None:
    """Call prctl(2) on Linux. Elsewhere, do nothing."""
    if LINUX:
        libc.prctl(option, value, 0, 0, 0)


def _stat_fields(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(2048).rpartition(b")")[2].split()


def _process_table() -> tuple[dict[int, list[int]], dict[int, int]]:
    """Return the children of each process, and how many threads each has that still run."""
    children: dict[int, list[int]] = {}
    threads = {}
    for entry in os.listdir("/proc"):
        if not entry.isdigit():
            continue
        try:
            fields = _stat_fields(int(entry))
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


def living_descendants(root: int, spared: Container[int]) -> list[int]:
    return [pid for pid, threads in _descendants(root, spared).items() if threads]


def count_descendants(root: int) -> int:
    """Count the threads and zombies below `root`, as the kernel does for a limit on processes."""
    return sum(max(threads, 1) for threads in _descendants(root).values())


def kill_descendants(root: int, spared: Container[int] = ()) -> list[int]:
    """Kill every process below `root`, apart from the trees of `spared`. Return the survivors."""
    victims = living_descendants(root, spared)
    # All are stopped before any is killed, or a fork bomb would refill each place at once.
    stopped: set[int] = set()
    deadline = time.monotonic() + KILL_TIMEOUT
    while not stopped.issuperset(victims) and time.monotonic() < deadline:
        _signal_all(victims, signal.SIGSTOP)
        stopped.update(victims)
        victims = living_descendants(root, spared)
    deadline = time.monotonic() + KILL_TIMEOUT
    while victims and time.monotonic() < deadline:
        _signal_all(victims, signal.SIGKILL)
        time.sleep(0.001)
        victims = living_descendants(root, spared)
    return victims


def kill_foreground(subreaper: int) -> bool:
    """Kill the command below `subreaper`, and the processes under it in its process group.

    A process that listens on a port is a server, and is spared with all below it. Returns False,
    having killed nothing, if the command cannot be found.
    """
    if not LINUX:
        return False
    children, _ = _process_table()
    fields = {}
    for pid in _descendants(subreaper):
        with suppress(OSError):
            fields[pid] = _stat_fields(pid)
    # The subreaper's other children are orphans, which the command started and so are younger.
    own_children = fields.keys() & children.get(subreaper, ())
    if not own_children:
        return False
    command = min(own_children, key=lambda pid: (int(fields[pid][_START_TIME]), pid))
    in_group = {pid for pid in fields if fields[pid][_GROUP] == fields[command][_GROUP]}
    listening = _listening_sockets()
    victims = [command]
    for parent in victims:  # grows as it is read
        below = in_group.intersection(children.get(parent, ()))
        victims += [pid for pid in below if not listening & _open_files(pid)]
    _signal_all(victims, signal.SIGKILL)
    return True


def _listening_sockets() -> set[str]:
    """Return the TCP sockets that listen, as /proc/PID/fd names them."""
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError), open(table) as file:
            rows = [line.split() for line in file]
            found |= {f"socket:[{row[9]}]" for row in rows if row[3] == _LISTENING}
    return found


def _open_files(pid: int) -> set[str]:
    found = set()
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found.add(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return found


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
