"""Limits a local sandbox's memory and processes, and gives it a fair share of the CPUs.

A sandbox has one control group in each hierarchy that the host lets us write to: up to three with
version 1 of cgroups, and one with version 2.
"""

import os
import secrets
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from vercel_eval.backends.health import MAX_PROCESSES, MIN_MEMORY, OUT_OF_MEMORY, Condition

MOUNT = Path("/sys/fs/cgroup")
_V1_CONTROLLERS = ("memory", "pids", "cpu")
_REMOVAL_TIMEOUT = 10.0  # seconds for killed processes to leave their group
# Version 1 does not say whose limit caused a kill. A peak above this share means the sandbox's own.
_NEAR_THE_LIMIT = 0.9
# Moves the shell into each group named before `--`, and then becomes the command after it.
_JOIN = 'while [ "$1" != -- ]; do echo 0 > "$1" || exit; shift; done; shift; exec "$@"'


def groups_for(name: str) -> list[str]:
    """The folders of the groups for the sandbox `name`. Empty if the host allows none."""
    return [str(parent / name) for parent in _usable_parents()]


def are_available() -> bool:
    return bool(_usable_parents())


def create(groups: Sequence[str], memory: int) -> list[str]:
    """Make the groups. Returns the prefix of a command line that runs a command in them."""
    limits = {
        "memory.limit_in_bytes": memory,
        "memory.memsw.limit_in_bytes": memory,  # memory and swap together
        "memory.max": memory,
        "memory.swap.max": 0,
        "pids.max": MAX_PROCESSES,
    }
    member_files = []
    for group in map(Path, groups):
        group.mkdir(exist_ok=True)
        for file, limit in limits.items():
            if (group / file).exists():
                (group / file).write_text(str(limit))
        # Version 1 can move a lone thread, which spares the kernel a slow, global lock.
        tasks = group / "tasks"
        member_files.append(str(tasks if tasks.exists() else group / "cgroup.procs"))
    return ["/bin/sh", "-c", _JOIN, "sh", *member_files, "--"] if member_files else []


def remove(groups: Sequence[str]) -> None:
    """Remove the groups, and kill what is still in them. Blocks. Raises OSError if that fails."""
    deadline = time.monotonic() + _REMOVAL_TIMEOUT
    for group in map(Path, groups):
        while group.exists():
            try:
                group.rmdir()
            except OSError:
                if time.monotonic() > deadline:
                    raise
                _kill_members(group)
                time.sleep(0.01)


def condition(groups: Sequence[str]) -> Condition:
    """Report a kill for memory, and whether the sandbox's limit or the host's caused it."""
    for group in map(Path, groups):
        if (group / "memory.events").exists():
            counts = _counters(group / "memory.events")
            at_own_limit = counts["oom"] > 0
        elif (group / "memory.oom_control").exists():
            counts = _counters(group / "memory.oom_control")
            peak = int((group / "memory.max_usage_in_bytes").read_text())
            limit = int((group / "memory.limit_in_bytes").read_text())
            at_own_limit = peak >= _NEAR_THE_LIMIT * limit
        else:
            continue
        if counts.get("oom_kill") and at_own_limit:
            return OUT_OF_MEMORY
        if counts.get("oom_kill"):
            return Condition(shortage="lost a process because the host ran out of memory")
    return Condition()


def _counters(file: Path) -> dict[str, int]:
    pairs = [line.split() for line in file.read_text().splitlines()]
    return {name: int(count) for name, count in pairs}


def _kill_members(group: Path) -> None:
    with suppress(FileNotFoundError):
        for pid in (group / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)


@cache
def _usable_parents() -> list[Path]:
    """Return the groups under which a sandbox's groups can be made, as found by trying."""
    try:
        own = _own_groups()
        parents = _v1_parents(own) or _v2_parents(own)
        groups = [str(parent / f"ve-probe-{secrets.token_hex(4)}") for parent in parents]
        if not groups:
            return []
        try:
            wrapper = create(groups, MIN_MEMORY)
            subprocess.run([*wrapper, "/bin/sh", "-c", ":"], check=True, capture_output=True)
        finally:
            remove(groups)
    except (OSError, subprocess.CalledProcessError):
        return []
    return parents


def _own_groups() -> dict[str, str]:
    """Return the runner's group for each controller. The version 2 group has the key `''`."""
    groups: dict[str, str] = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    return groups


def _v1_parents(own: dict[str, str]) -> list[Path]:
    parents = {name: MOUNT / name / own[name] for name in _V1_CONTROLLERS if name in own}
    writable = {name: path for name, path in parents.items() if os.access(path, os.W_OK)}
    return list(writable.values()) if {"memory", "pids"} <= writable.keys() else []


def _v2_parents(own: dict[str, str]) -> list[Path]:
    """A group that has processes cannot delegate controllers, so its parent is tried too."""
    group = MOUNT / own.get("", "")
    for parent in (group, group.parent):
        subtree_control = parent / "cgroup.subtree_control"
        if not (subtree_control.exists() and os.access(parent, os.W_OK)):
            continue
        if {"memory", "pids"} <= set(subtree_control.read_text().split()):
            return [parent]
    return []
