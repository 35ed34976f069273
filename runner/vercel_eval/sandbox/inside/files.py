"""Reads, writes, lists and removes the sandbox's files."""

from __future__ import annotations

import binascii
import json
import os
import stat
from contextlib import ExitStack, suppress

from vercel_eval.sandbox.inside.commands import command_env

TYPE_CHECKING = False
if TYPE_CHECKING:
    from vercel_eval.sandbox.frames import FilePiece, TreeEntry

MAX_ENTRIES = 20_000  # a listing must fit in one frame
# A backend that cannot hide the host's files names the folders that are the sandbox's own.
SANDBOX_FOLDERS: list[str] = json.loads(command_env.pop("SANDBOX_FOLDERS", '["/"]'))
scratch_names: list[str] = []  # of the folders that `make_scratch_folder` has made


def require_inside(path: str, *, follow: bool = True) -> None:
    """Raises ValueError unless `path`, or a link there if `follow`, leads into the sandbox."""
    folder, name = os.path.split(path)
    real = os.path.realpath(path) if follow else os.path.join(os.path.realpath(folder), name)
    if not any(os.path.commonpath([own, os.path.normpath(real)]) == own for own in SANDBOX_FOLDERS):
        raise ValueError("it is outside the sandbox, which without isolation means on the host")


def make_folder(path: str) -> None:
    if not os.path.isdir(path):
        require_inside(path)
        os.makedirs(path, exist_ok=True)


def enter_folder(path: str) -> None:
    require_inside(path)
    make_folder(path)
    os.chdir(path)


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
    """Write a file, a further piece of one, a link or a folder. Missing folders are made."""
    if not piece["replaces"]:
        _write_piece(piece)
        return
    require_inside(piece["path"], follow=False)
    with _unlocked_folders_above(piece["path"]):
        if not piece["append"] and not _prepare_in_place(piece):
            remove_tree(piece["path"])
        _write_piece(piece)


def _prepare_in_place(piece: FilePiece) -> bool:
    """Whether the entry at the piece's path can stay. If it is a file, it is made writable.

    A file that stays keeps its owner, and a service that has it open sees the new content.
    """
    path = piece["path"]
    if piece["link"] is not None or not os.path.lexists(path):
        return False
    status = os.lstat(path)
    if piece["is_folder"]:
        return stat.S_ISDIR(status.st_mode)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        return False
    mode = stat.S_IMODE(status.st_mode)
    if os.geteuid() in (0, status.st_uid):
        os.chmod(path, mode | stat.S_IWUSR)
        return True
    return mode == piece["mode"] and os.access(path, os.W_OK, effective_ids=True)


def _unlocked_folders_above(path: str) -> ExitStack:
    """Give the user all rights to its own folders above `path`, until the result is closed."""
    parts = os.path.realpath(os.path.dirname(path)).split("/")
    restore = ExitStack()
    for depth in range(2, len(parts) + 1):
        folder = "/".join(parts[:depth])
        with suppress(OSError, ValueError):  # it is missing, another user's, or the host's
            mode = os.lstat(folder).st_mode
            if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
                require_inside(folder)
                os.chmod(folder, stat.S_IMODE(mode) | stat.S_IRWXU)
                restore.callback(os.chmod, folder, stat.S_IMODE(mode))
    return restore


def _write_piece(piece: FilePiece) -> None:
    path = piece["path"]
    require_inside(path, follow=piece["link"] is None)
    make_folder(path if piece["is_folder"] else os.path.dirname(path) or ".")
    if piece["link"] is not None:
        if os.path.lexists(path):
            os.unlink(path)
        os.symlink(piece["link"], path)
        return
    if not piece["is_folder"]:
        flag = os.O_APPEND if piece["append"] else os.O_TRUNC
        with open(_open_regular(path, os.O_WRONLY | os.O_CREAT | flag), "wb") as file:
            file.write(binascii.a2b_base64(piece["data"]))
    if piece["owner"] and os.geteuid() == 0:  # only root can give a file away
        os.chown(path, *piece["owner"])
    if piece["mode"] not in (None, stat.S_IMODE(os.stat(path).st_mode)):
        os.chmod(path, piece["mode"] or 0)


def list_tree(root: str) -> list[TreeEntry]:
    """Return all that is at or below `root`, in order of name. Links are not followed."""
    entries: list[TreeEntry] = []
    pending = [(root, os.path.realpath(root))]
    while pending:
        path, real = pending.pop()
        status = os.lstat(path)
        link = None
        if stat.S_ISDIR(status.st_mode):
            names = sorted(os.listdir(path), reverse=True)
            pending += [(os.path.join(path, name), os.path.join(real, name)) for name in names]
        elif stat.S_ISLNK(status.st_mode):
            link, real = os.readlink(path), os.path.realpath(path)
        entries.append(
            (path, status.st_size, status.st_mode, link, real, status.st_uid, status.st_gid)
        )
        if len(entries) + len(pending) > MAX_ENTRIES:
            raise ValueError(f"it holds more than the limit of {MAX_ENTRIES:,} files")
    return entries


def remove_tree(root: str) -> None:
    """Remove all that is at or below `root`. Links are not followed."""
    require_inside(root, follow=False)
    with _unlocked_folders_above(root):
        _remove_tree(root)


def _remove_tree(root: str) -> None:
    folders = []
    pending = [root] if os.path.lexists(root) else []
    while pending:
        path = pending.pop()
        if os.path.islink(path) or not os.path.isdir(path):
            os.unlink(path)
            continue
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK, effective_ids=True):
            os.chmod(path, 0o700)
        folders.append(path)
        pending += [os.path.join(path, name) for name in os.listdir(path)]
    for folder in reversed(folders):
        with suppress(OSError):  # the workspace itself, or a mount, stays behind empty
            os.rmdir(folder)


def new_temporary_path() -> str:
    parent = os.environ.get("TMPDIR", "/tmp").rstrip("/")
    return f"{parent}/{os.urandom(8).hex()}"


def make_scratch_folder() -> str:
    folder = new_temporary_path()
    os.makedirs(folder)
    scratch_names.append(os.path.basename(folder))
    return folder
