"""Reads, writes and lists the sandbox's files."""

from __future__ import annotations

import binascii
import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from vercel_eval.sandbox.frames import FilePiece, ListedFile

MAX_ENTRIES = 20_000


def _open_regular(path: str, flags: int) -> int:
    # Without O_NONBLOCK, opening a FIFO would block the supervisor.
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o644)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise ValueError("not a regular file")
    return fd


def read_piece(path: str, offset: int, size: int) -> tuple[bytes, int]:
    """Return up to `size` bytes from `offset` on, and the size of the whole file."""
    with open(_open_regular(path, os.O_RDONLY), "rb") as file:
        file.seek(offset)
        return file.read(size), os.fstat(file.fileno()).st_size


def write_piece(piece: FilePiece) -> None:
    """Write a file, a further piece of one, or a link. Missing folders are made."""
    path = piece["path"]
    folder = os.path.dirname(path)
    if folder:
        os.makedirs(folder, exist_ok=True)
    if piece["link"] is not None:
        if os.path.lexists(path):
            os.unlink(path)
        os.symlink(piece["link"], path)
        return
    mode = os.O_APPEND if piece["append"] else os.O_TRUNC
    with open(_open_regular(path, os.O_WRONLY | os.O_CREAT | mode), "wb") as file:
        file.write(binascii.a2b_base64(piece["data"]))
        if piece["executable"]:
            os.fchmod(file.fileno(), 0o755)


def list_files(root: str) -> list[ListedFile]:
    """Return the regular files at or below `root`, in order of name. Links are not followed."""
    files = []
    pending = [root]
    visited = 0
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            names = sorted(os.listdir(path), reverse=True)
            pending += [f"{path.rstrip('/')}/{name}" for name in names]
        elif stat.S_ISREG(status.st_mode):
            executable = bool(status.st_mode & stat.S_IXUSR)
            files.append((path, status.st_size, executable))
        visited += 1
        if visited + len(pending) > MAX_ENTRIES:
            raise ValueError(f"it holds more than the limit of {MAX_ENTRIES:,} files")
    return files


def make_scratch_folder() -> str:
    parent = os.environ.get("TMPDIR", "/tmp").rstrip("/")
    folder = f"{parent}/{os.urandom(8).hex()}"
    os.mkdir(folder)
    return folder
