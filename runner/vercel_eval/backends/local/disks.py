"""Gives a local sandbox a disk of a fixed size: a file system in a sparse file.

It is mounted in a namespace of the sandbox's own, so no mount can outlive the sandbox.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from vercel_eval.errors import Fault

IMAGE = "disk.img"
MOUNT_POINT = "disk"
_MIN_SIZE = 2 * 2**20  # added to every disk, so that even the smallest has room for ext4's tables
_WITH_OVERHEAD = 1.1  # a spec's `disk` is the least that the sandbox can write
_MOUNT = 'mount -o loop "$1" "$2" && cd "$2/workspace" && shift 2 && exec "$@"'


@cache
def why_unavailable() -> str | None:
    """Why a sandbox cannot have a disk of its own here, or None if it can."""
    if os.geteuid() != 0:
        return "only root may mount one"
    for program in ("mkfs.ext4", "unshare", "mount"):
        if not shutil.which(program):
            return f"`{program}` is not installed"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / MOUNT_POINT / "workspace").mkdir(parents=True)
        try:
            create(folder, 0)
            _run([*mount_wrapper(folder), "true"])
        except Fault as fault:
            return str(fault)
    return None


def create(folder: Path, size: int) -> None:
    """Make the disk of the sandbox in `folder`, and move what is at its mount point onto it."""
    files = folder / MOUNT_POINT
    with (folder / IMAGE).open("wb") as image:
        image.truncate(int(size * _WITH_OVERHEAD) + _MIN_SIZE)
    # Without a journal and without room kept for root, nearly all space is usable.
    options = ["-q", "-m", "0", "-O", "^has_journal"]
    _run(["mkfs.ext4", *options, "-d", str(files), str(folder / IMAGE)])
    shutil.rmtree(files)
    files.mkdir()


def mount_wrapper(folder: Path) -> list[str]:
    """Return the prefix of a command line that mounts the disk and enters its workspace."""
    paths = [str(folder / IMAGE), str(folder / MOUNT_POINT)]
    return [str(shutil.which("unshare")), "--mount", "/bin/sh", "-c", _MOUNT, "sh", *paths]


def copy_out(folder: Path, names: Sequence[str], target: Path) -> None:
    """Copy the folders `names` from the top of a stopped sandbox's disk into `target`."""
    target.mkdir(parents=True, exist_ok=True)
    sources = [str(folder / MOUNT_POINT / name) for name in names]
    _run([*mount_wrapper(folder), "cp", "-a", *sources, str(target)])


def _run(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Fault(f"cannot use a sandbox's disk: {done.stderr.strip()}")
