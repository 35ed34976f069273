"""A file without a name, in which the supervisor keeps what would take too much memory."""

from __future__ import annotations

import os

from vercel_eval.sandbox.inside.commands import command_env
from vercel_eval.sandbox.inside.files import new_temporary_path

# A backend that limits the sandbox's disk hands over a file that lies elsewhere.
_GIVEN_FD = command_env.pop("SANDBOX_SPOOL", None)
_BUFFER_SIZE = 256 * 1024


class Spool:
    """Commands cannot open it, since they may not look at the supervisor's descriptors."""

    def __init__(self) -> None:
        self._fd = os.dup(int(_GIVEN_FD)) if _GIVEN_FD else _open_without_name()
        self._written = 0
        self._buffer = bytearray()

    def add(self, data: bytes) -> int:
        """Append `data`, and return its offset."""
        offset = self._written + len(self._buffer)
        self._buffer += data
        if len(self._buffer) >= _BUFFER_SIZE:
            self._flush()
        return offset

    def read(self, offset: int, size: int) -> bytes:
        if offset < self._written:
            return os.pread(self._fd, size, offset)
        start = offset - self._written
        return bytes(self._buffer[start : start + size])

    def _flush(self) -> None:
        while self._buffer:
            count = os.pwrite(self._fd, self._buffer, self._written)
            self._written += count
            del self._buffer[:count]

    def close(self) -> None:
        if _GIVEN_FD:
            os.ftruncate(self._fd, 0)
        os.close(self._fd)


def _open_without_name() -> int:
    path = new_temporary_path()
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return fd
