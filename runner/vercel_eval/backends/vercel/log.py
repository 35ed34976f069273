"""Keeps the place in a supervisor's output log across reconnections.

Vercel replays the log each time that it is opened, but the replay may lack its beginning.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_FRAME_START = re.compile(r'\{"n":(\d+),"id":')


class LogDisconnected(Exception):
    """The SDK lost its connection to a log, and was kept from making another."""


class ReconnectGuard:
    """Keeps the SDK from reconnecting to a log, so that the runner can do so itself.

    The SDK would reconnect by itself and skip as many characters as it has read. If the replay
    lacks its beginning, that joins parts of different frames, and the result may look sound.
    """

    def __init__(self) -> None:
        self.is_used = False

    @contextmanager
    def enforced(self) -> Iterator[None]:
        token = _active_guard.set(self)
        try:
            yield
        finally:
            _active_guard.reset(token)


_active_guard: ContextVar[ReconnectGuard | None] = ContextVar("active_guard", default=None)


def claim_connection() -> None:
    """Record that a log is being opened. Raises `LogDisconnected` if this is a reconnection."""
    guard = _active_guard.get()
    if not guard:
        return
    if guard.is_used:
        raise LogDisconnected
    guard.is_used = True


class LogPosition:
    """Tracks the number of the next frame, so that replayed frames are dropped and gaps seen."""

    def __init__(self) -> None:
        self.next_frame = 1
        self._is_first_of_replay = False
        self._has_gap = False
        self._reported_gap: int | None = None

    def reopened(self) -> None:
        self._is_first_of_replay = True
        self._reported_gap = None

    def accept(self, line: str) -> bool:
        """Return whether to pass `line` on. A damaged line is passed on, for `Link` to report."""
        may_be_cut = self._is_first_of_replay
        self._is_first_of_replay = False
        start = _FRAME_START.match(line)
        if not start:
            self._has_gap = may_be_cut
            return not may_be_cut
        number = int(start[1])
        self._has_gap = number > self.next_frame
        if number != self.next_frame:
            return False
        self.next_frame += 1
        return True

    def take_gap(self) -> bool:
        """Return True, once, if the latest line showed that the next frame may be lost."""
        if not self._has_gap or self._reported_gap == self.next_frame:
            return False
        self._reported_gap = self.next_frame
        return True
