"""Lists the files and folders that have changed since the sandbox was made, to compare seedings."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from vercel_eval.sandbox.inside.commands import command_env
from vercel_eval.sandbox.inside.loop import to_base64
from vercel_eval.sandbox.inside.zones import STARTED, Zones

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from vercel_eval.sandbox.frames import DigestsAnswer, DigestsRequest, FileDigest, Zone

MAX_BYTES = 2**30  # the supervisor serves nothing else while it reads
# What differs between seedings is mostly small and written last, such as a commit of Git's.
MAX_SENT_FILES = 100
MAX_SENT_BYTES = 2 * 2**20
_DIGEST_LENGTH = 16  # hex digits; the seed is the author's, so nothing seeks a collision
FOLDER_DIGEST = "folder"
_PIECE_SIZE = 2**16


def seeded_files(workspace: str, request: DigestsRequest) -> DigestsAnswer:
    import hashlib  # slow to load, and most sandboxes never need it

    zones = Zones(workspace, request)
    found: list[FileDigest] = []
    in_workspace: list[tuple[int, str, int]] = []
    total = 0
    for path, zone, status in _changed_files(zones):
        is_folder = stat.S_ISDIR(status.st_mode)
        total += 0 if is_folder else status.st_size
        if len(found) >= request["max_held"] or total > MAX_BYTES:
            raise ValueError("too much has changed")
        name, mode = zones.as_recorded(path, "listed"), stat.S_IMODE(status.st_mode)
        if is_folder:
            found.append((name, mode, None, FOLDER_DIGEST))
            continue
        is_link = stat.S_ISLNK(status.st_mode)
        digest = hashlib.sha256()
        try:
            pieces = [os.fsencode(os.readlink(path))] if is_link else _pieces(path, status.st_size)
            for piece in pieces:
                digest.update(piece)
        except OSError:
            digest.update(b"unreadable")
        size = None if is_link else status.st_size
        found.append((name, mode, size, digest.hexdigest()[:_DIGEST_LENGTH]))
        if zone == "kept" and size is not None:
            in_workspace.append((status.st_ctime_ns, path, size))
    newest = sorted(in_workspace)[::-1][:MAX_SENT_FILES] if request["with_newest"] else []
    return {"files": found, "newest": list(_contents(newest, zones.top))}


def _contents(files: list[tuple[int, str, int]], top: str) -> Iterator[str]:
    room = MAX_SENT_BYTES
    for _, path, size in files:
        if size <= room:
            room -= size
            with suppress(OSError):
                data = b"".join(_pieces(path, size))
                # Without isolation, a file that names this sandbox's folder is useless to a replay.
                if top == "/" or os.fsencode(os.path.basename(top)) not in data:
                    yield to_base64(data)


def _pieces(path: str, size: int) -> Iterator[bytes]:
    # Without O_NONBLOCK, a file that has just become a FIFO would block the supervisor.
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        for offset in range(0, size, _PIECE_SIZE):
            yield os.read(fd, min(_PIECE_SIZE, size - offset))
    finally:
        os.close(fd)


def _changed_files(zones: Zones) -> Iterator[tuple[str, Zone, os.stat_result]]:
    """A folder counts only if all in it has changed, so that removing it loses nothing older."""
    may_have_rule = zones.name_filter()
    pending = [(zones.top, zones.at_top())]
    folders = []
    # These folders count as old, since the backend makes them, and each backend in other places.
    env = {**os.environ, **command_env}
    old = {*zones.starts, "/tmp", *(env.get(name, "/") for name in ("HOME", "TMPDIR"))}
    while pending:
        folder, around = pending.pop()
        leading = zones.names_toward_starts.get(folder, ())
        if not leading and around == "skipped":
            continue
        try:
            status = os.lstat(folder)
            if status.st_ctime_ns < STARTED or around == "skipped":
                old.add(folder)
            else:
                folders.append((folder, around, status))
            if not leading and zones.is_untouched(status):
                continue
            for entry in os.scandir(folder):
                is_plain = entry.name not in leading and not may_have_rule(entry.name)
                zone = around if is_plain else zones.of(entry.path, around)
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, zone))
                elif zone != "skipped":
                    with suppress(FileNotFoundError):  # a service has just removed it
                        status = entry.stat(follow_symlinks=False)
                        is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
                        if is_file and status.st_ctime_ns >= STARTED:
                            yield entry.path, zone, status
                        else:
                            old.add(folder)
        except OSError:
            old.add(folder)
    for path in list(old):
        while (path := os.path.dirname(path)) not in old:
            old.add(path)
    yield from (it for it in folders if it[0] not in old)
