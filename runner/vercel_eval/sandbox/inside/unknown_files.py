"""For a replay: stands in for files whose content is unknown, and restores times and owners.

A watched file has the access time 0. Reading, mapping or running it, or following it if it is a
link, makes the kernel set that time.
"""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress

from vercel_eval.sandbox.inside.files import remove_tree, require_inside, write_piece
from vercel_eval.sandbox.inside.users import acting_as

TYPE_CHECKING = False
if TYPE_CHECKING:
    from vercel_eval.sandbox.frames import FileAttributes, SpecialFile, UnknownFile

# A placeholder starts with real data, because `cp` does not read a file that is all a hole.
_FIRST_BYTE = "/w=="
_NOWHERE = "/nonexistent"


def watch_files(files: list[UnknownFile], user: str | None) -> None:
    """Put a placeholder at each path that needs one, and set its access time to 0."""
    probed: set[int] = set()
    for file in files:
        path = file["path"]
        require_inside(path, follow=False)
        try:
            if not _can_stay(file):
                _place_as(user, file)
            status = os.lstat(path)
            _reset(path)
            if status.st_dev not in probed and _can_be_probed(path):
                _probe(path)
                probed.add(status.st_dev)
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}") from None


def _can_stay(file: UnknownFile) -> bool:
    if not os.path.lexists(file["path"]):
        return False
    status = os.lstat(file["path"])
    found = (stat.S_ISREG(status.st_mode), stat.S_IMODE(status.st_mode), status.st_size)
    return file["is_remade"] or found == (True, file["mode"], file["size"])


def _place_as(user: str | None, file: UnknownFile) -> None:
    try:
        with acting_as(user):
            _place(file)
    except PermissionError:  # a service with more rights than the agent made the file
        _place(file)


def _place(file: UnknownFile) -> None:
    path = file["path"]
    size = file["size"]
    write_piece(
        {
            "path": path,
            "mode": None if size is None else 0o600,
            "is_folder": False,
            "link": _NOWHERE if size is None else None,
            "append": False,
            "replaces": True,
            "owner": None,
            "data": _FIRST_BYTE,
        }
    )
    if size is not None:
        os.truncate(path, size)
        os.chmod(path, file["mode"])


def _reset(path: str) -> None:
    os.utime(path, ns=(0, os.lstat(path).st_mtime_ns), follow_symlinks=False)


def _can_be_probed(path: str) -> bool:
    return os.path.islink(path) or (os.path.isfile(path) and os.access(path, os.R_OK))


def _probe(path: str) -> None:
    if os.path.islink(path):
        os.path.exists(path)
    else:
        with open(path, "rb") as file:
            file.read(1)
    if not os.lstat(path).st_atime_ns:
        raise ValueError(f"{path}: its file system does not record when a file is read")
    _reset(path)


def used_files(paths: list[str], *, reset: bool) -> list[str]:
    """Return the watched files that have been read, or moved and so may have been read."""
    used = [path for path in paths if not os.path.lexists(path) or os.lstat(path).st_atime_ns]
    for path in used if reset else ():
        if os.path.lexists(path):
            _reset(path)
    return used


def make_special_files(files: list[SpecialFile], user: str | None) -> None:
    """Make FIFOs and sockets, which hold nothing once their processes have ended."""
    for path, mode in files:
        require_inside(path, follow=False)
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            raise ValueError(f"{path} is a device")
        with acting_as(user):
            remove_tree(path)
            if stat.S_ISFIFO(mode):
                os.mkfifo(path)
            else:
                os.mknod(path, mode)
            os.chmod(path, stat.S_IMODE(mode))


def modified_times(paths: list[str]) -> dict[str, int]:
    for path in paths:
        require_inside(path, follow=False)
    return {path: os.lstat(path).st_mtime_ns for path in paths if os.path.lexists(path)}


def set_attributes(files: list[FileAttributes]) -> None:
    """Give files their owners, and their times of modification or else the order of those."""
    now = time.time_ns()
    for path, owner, modified, rank in files:
        require_inside(path, follow=False)
        status = os.lstat(path)
        if owner is not None and owner != status.st_uid:
            os.chown(path, owner, -1, follow_symlinks=False)
            if stat.S_ISREG(status.st_mode):
                os.chmod(path, stat.S_IMODE(status.st_mode))  # a new owner clears setuid
        if modified is not None or rank is not None:
            when = now + (rank or 0) * 1000 if modified is None else modified
            with suppress(PermissionError):  # the agent could write the file, but did not own it
                os.utime(path, ns=(status.st_atime_ns, when), follow_symlinks=False)
