"""Timeouts that do not count time which the timed work could not use.

Such time is a pause, which is a wait for a quota or a rate limit inside `pause_deadline`, or a
stall, during which the runner's event loop did not run at all.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import anyio

_TICK_SECONDS = 0.1  # how often a deadline is extended
_MIN_STALL_SECONDS = 0.25  # a shorter delay of the event loop is ordinary scheduling
_MAX_STALL_ALLOWANCE = 60.0  # seconds; must be less than the margin in the run phase's deadline


class PausedTime:
    """The total time that a trial or a sandbox has spent paused. Overlapping pauses count once."""

    def __init__(self) -> None:
        self._parent = _current.get()  # a pause here is also a pause of the parent
        self._open_pauses = 0
        self._since = 0.0
        self._past = 0.0

    @property
    def seconds(self) -> float:
        if not self._open_pauses:
            return self._past
        return self._past + time.monotonic() - self._since

    def attach_to_current(self) -> None:
        """Count later pauses for the calling trial, as when that trial reuses a sandbox."""
        self._parent = _current.get()

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Add to this total the pauses in the block, and in every task that the block starts."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Count the duration of the block as a pause."""
        self._add_pauses(1)
        try:
            with ExitStack() as parents:
                if self._parent:
                    parents.enter_context(self._parent.pause())
                yield
        finally:
            self._add_pauses(-1)

    def _add_pauses(self, count: int) -> None:
        self._past = self.seconds
        self._since = time.monotonic()
        self._open_pauses += count


_current: ContextVar[PausedTime | None] = ContextVar("paused_time", default=None)


def _current_paused_time() -> PausedTime:
    """The total of the current trial or sandbox, or a throwaway total if there is neither."""
    return _current.get() or PausedTime()


@contextmanager
def pause_deadline() -> Iterator[None]:
    """Stop the current trial's timeouts while the block waits for a quota or a rate limit."""
    with _current_paused_time().pause():
        yield


@contextmanager
def pausable_timeout(seconds: float | None) -> Iterator[anyio.CancelScope]:
    """Like `anyio.move_on_after`, but time spent in `pause_deadline` does not count."""
    with anyio.move_on_after(seconds) as scope, _extending_deadline(scope, stall_allowance=0.0):
        yield scope


@contextmanager
def stall_tolerant_timeout(seconds: float | None) -> Iterator[anyio.CancelScope]:
    """Like `pausable_timeout`, but stalls of the event loop do not count either."""
    with (
        anyio.move_on_after(seconds) as scope,
        _extending_deadline(scope, stall_allowance=_MAX_STALL_ALLOWANCE),
    ):
        yield scope


@contextmanager
def _extending_deadline(scope: anyio.CancelScope, stall_allowance: float) -> Iterator[None]:
    """Extend the deadline of `scope` by every pause, and by stalls up to `stall_allowance`."""
    loop = asyncio.get_running_loop()
    paused = _current_paused_time()
    timer: asyncio.TimerHandle

    # A callback and not a task, because after a stall the tick must run before the cancel scope's
    # own timer does.
    def tick(due: float, paused_before: float) -> None:
        nonlocal stall_allowance, timer
        extension = paused.seconds - paused_before
        late = loop.time() - due
        if late > _MIN_STALL_SECONDS:
            stall = min(late, stall_allowance)
            stall_allowance -= stall
            extension = max(extension, stall)  # a stall during a pause is part of that pause
        if extension:
            scope.deadline += extension
        timer = schedule()

    def schedule() -> asyncio.TimerHandle:
        due = loop.time() + _TICK_SECONDS
        return loop.call_at(due, tick, due, paused.seconds)

    timer = schedule()
    try:
        yield
    finally:
        timer.cancel()
