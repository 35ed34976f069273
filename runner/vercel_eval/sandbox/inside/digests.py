"""Lists the files that have changed since the sandbox was made, to compare two seedings."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress

from vercel_eval.sandbox.inside.zones import Zones

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from vercel_eval.sandbox.frames import FileDigest, TrackRequest

MAX_BYTES = 2**30  # the supervisor serves nothing else while it reads
_DIGEST_LENGTH = 16  # hex digits; the seed is the author's, so nothing seeks a collision
_PIECE_SIZE = 2**16
# File times come from a clock that may lag by a tick of the kernel.
_STARTED = time.time_ns() - 10**7


def seeded_files(workspace: str, request: TrackRequest) -> list[FileDigest]:
    import hashlib  # slow to load, and most sandboxes never need it

    zones = Zones(workspace, request)
    found: list[FileDigest] = []
    total = 0
    for path, status in _changed_files(zones):
        total += status.st_size
        if len(found) >= request["max_held"] or total > MAX_BYTES:
            raise ValueError("too much has changed")
        digest = hashlib.sha256()
        try:
            for piece in _pieces(path, status.st_size):
                digest.update(piece)
        except OSError:
            digest.update(b"unreadable")
        mode = stat.S_IMODE(status.st_mode)
        name = zones.as_recorded(path, "listed")
        found.append((name, mode, status.st_size, digest.hexdigest()[:_DIGEST_LENGTH]))
    return found


def _pieces(path: str, size: int) -> Iterator[bytes]:
    # Without O_NONBLOCK, a file that has just become a FIFO would block the supervisor.
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        for offset in range(0, size, _PIECE_SIZE):
            yield os.read(fd, min(_PIECE_SIZE, size - offset))
    finally:
        os.close(fd)


def _changed_files(zones: Zones) -> Iterator[tuple[str, os.stat_result]]:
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
                elif zone != "skipped" and entry.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):  # a service has just removed it
                        status = entry.stat(follow_symlinks=False)
                        if status.st_ctime_ns >= _STARTED:
                            yield entry.path, status
