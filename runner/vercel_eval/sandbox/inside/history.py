"""The latest frames that were sent, for a stream that can lose some on the way."""

from __future__ import annotations

from collections import deque

MAX_HISTORY = 64 * 2**20  # bytes; the history takes from the sandbox's own memory


class History:
    def __init__(self) -> None:
        self._lines: deque[tuple[int, bytes]] = deque()
        self._size = 0
        self._last_forgotten = 0

    def add(self, number: int, line: bytes) -> None:
        self._lines.append((number, line))
        self._size += len(line)
        while self._size > MAX_HISTORY:
            self._last_forgotten, oldest = self._lines.popleft()
            self._size -= len(oldest)

    def since(self, first: int) -> bytes:
        """Return the frames from number `first` on, or else a line that says why not."""
        if first <= self._last_forgotten:
            return b"more output was lost than the supervisor keeps\n"
        return b"".join(line for number, line in self._lines if number >= first)
