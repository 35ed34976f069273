"""Lists the files that have changed since the sandbox was made, to compare two seedings."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress

from vercel_eval.sandbox.inside.loop import to_base64
from vercel_eval.sandbox.inside.zones import Zones

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from vercel_eval.sandbox.frames import DigestsAnswer, DigestsRequest, FileDigest, Zone

MAX_BYTES = 2**30  # the supervisor serves nothing else while it reads
# What differs between seedings is mostly small and written last, such as a commit of Git's.
MAX_SENT_FILES = 100
MAX_SENT_BYTES = 2 * 2**20
_DIGEST_LENGTH = 16  # hex digits; the seed is the author's, so nothing seeks a collision
_PIECE_SIZE = 2**16
# File times come from a clock that may lag by a tick of the kernel.
_STARTED = time.time_ns() - 10**7


def seeded_files(workspace: str, request: DigestsRequest) -> DigestsAnswer:
    import hashlib  # slow to load, and most sandboxes never need it

    zones = Zones(workspace, request)
    found: list[FileDigest] = []
    in_workspace: list[tuple[int, str, int]] = []
    total = 0
    for path, zone, status in _changed_files(zones):
        total += status.st_size
        if len(found) >= request["max_held"] or total > MAX_BYTES:
            raise ValueError("too much has changed")
        is_link = stat.S_ISLNK(status.st_mode)
        digest = hashlib.sha256()
        try:
            pieces = [os.fsencode(os.readlink(path))] if is_link else _pieces(path, status.st_size)
            for piece in pieces:
                digest.update(piece)
        except OSError:
            digest.update(b"unreadable")
        mode, size = stat.S_IMODE(status.st_mode), None if is_link else status.st_size
        name = zones.as_recorded(path, "listed")
        found.append((name, mode, size, digest.hexdigest()[:_DIGEST_LENGTH]))
        if zone == "kept" and size is not None:
            in_workspace.append((status.st_ctime_ns, path, size))
    newest = sorted(in_workspace)[::-1][:MAX_SENT_FILES] if request["with_newest"] else []
    return {"files": found, "newest": list(_contents(newest))}


def _contents(files: list[tuple[int, str, int]]) -> Iterator[str]:
    room = MAX_SENT_BYTES
    for _, path, size in files:
        if size <= room:
            room -= size
            with suppress(OSError):
                yield to_base64(b"".join(_pieces(path, size)))


def _pieces(path: str, size: int) -> Iterator[bytes]:
    # Without O_NONBLOCK, a file that has just become a FIFO would block the supervisor.
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        for offset in range(0, size, _PIECE_SIZE):
            yield os.read(fd, min(_PIECE_SIZE, size - offset))
    finally:
        os.close(fd)


def _changed_files(zones: Zones) -> Iterator[tuple[str, Zone, os.stat_result]]:
    may_have_rule = zones.name_filter()
    pending = [(zones.top, zones.at_top())]
    while pending:
        folder, around = pending.pop()
        ways = zones.ways.get(folder, ())
        with suppress(OSError):
            if not ways and (around == "skipped" or zones.is_untouched(os.lstat(folder))):
                continue
            for entry in os.scandir(folder):
                is_plain = entry.name not in ways and not may_have_rule(entry.name)
                zone = around if is_plain else zones.of(entry.path, around)
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, zone))
                elif zone != "skipped" and (
                    entry.is_file(follow_symlinks=False) or entry.is_symlink()
                ):
                    with suppress(FileNotFoundError):  # a service has just removed it
                        status = entry.stat(follow_symlinks=False)
                        if status.st_ctime_ns >= _STARTED:
                            yield entry.path, zone, status
