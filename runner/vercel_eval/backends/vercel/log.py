"""Follows a supervisor's log, whose replay may have lost its beginning."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_FRAME_START = re.compile(r'\{"n":(\d+),"id":')


class LogDisconnected(Exception):
    """The SDK lost its connection to a log, and was kept from making another."""


class ReconnectGuard:
    """Allows a reader of a log no second connection.

    The SDK would reconnect by itself and skip as many characters as it has read. If the replay
    lacks its beginning, that joins parts of different frames, and the result may look sound.
    """

    def __init__(self) -> None:
        self.is_used = False

    @contextmanager
    def enforced(self) -> Iterator[None]:
        token = _allowed.set(self)
        try:
            yield
        finally:
            _allowed.reset(token)


_allowed: ContextVar[ReconnectGuard | None] = ContextVar("allowed", default=None)


def claim_connection() -> None:
    """Record that a log is being opened. Raises `LogDisconnected` if this is a reconnection."""
    allowed = _allowed.get()
    if not allowed:
        return
    if allowed.is_used:
        raise LogDisconnected
    allowed.is_used = True


class LogPosition:
    """Knows which frame is due, however often the log is opened."""

    def __init__(self) -> None:
        self.due = 1
        self._is_first_of_replay = False
        self._has_gap = False
        self._reported_gap: int | None = None

    def reopened(self) -> None:
        self._is_first_of_replay = True
        self._reported_gap = None

    def accept(self, line: str) -> bool:
        """Return whether to pass `line` on. Damage is passed on, for `Link` to report."""
        may_be_cut = self._is_first_of_replay
        self._is_first_of_replay = False
        start = _FRAME_START.match(line)
        if not start:
            self._has_gap = may_be_cut
            return not may_be_cut
        number = int(start[1])
        self._has_gap = number > self.due
        if number != self.due:
            return False
        self.due += 1
        return True

    def take_gap(self) -> bool:
        """Return True, once, if the latest line showed that the frame that is due may be lost."""
        if not self._has_gap or self._reported_gap == self.due:
            return False
        self._reported_gap = self.due
        return True
