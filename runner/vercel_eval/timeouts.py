"""Timeouts that do not count time which the timed work could not use.

Such time is a pause, which is a wait for a quota or a rate limit inside `pause_deadline`, or a
stall, during which the runner's event loop did not run at all. A process in a sandbox runs on
during a pause, so `is_decisive` tells whether a verdict may rest on one.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

import anyio
from anyio.lowlevel import RunVar

_TICK_SECONDS = 0.1  # how often a deadline is extended
_MIN_STALL_SECONDS = 0.25  # a shorter delay of the event loop is ordinary scheduling
_MAX_STALL_ALLOWANCE = 60.0  # seconds; must be less than the margin in the run phase's deadline
_NEGLIGIBLE_SHARE = 0.01  # of a limit; the load on a machine changes a duration by more than that


class PausedTime:
    """The total time that a trial or a sandbox has spent paused. Overlapping pauses count once."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[], None]] = []  # called as a pause begins or ends
        self._parent = _current.get()  # a pause here is also a pause of the parent
        self._open_pauses = 0
        self._since = 0.0
        self._ended: list[tuple[float, float]] = []  # starts and ends, in order and disjoint
        self._past = 0.0  # the length of all in `_ended`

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
    def pause(self, since: float) -> Iterator[None]:
        """Count the time from `since`, on the monotonic clock, to the end of the block."""
        self._begin(since)
        try:
            with self._parent.pause(since) if self._parent else nullcontext():
                yield
        finally:
            self._end()

    def _begin(self, since: float) -> None:
        self._since = min(since, self._since) if self._open_pauses else since
        while self._ended and self._ended[-1][1] > self._since:
            start, end = self._ended.pop()
            self._past -= end - start
            self._since = min(self._since, start)
        self._open_pauses += 1
        self._notify()

    def _end(self) -> None:
        self._open_pauses -= 1
        if not self._open_pauses:
            now = time.monotonic()
            self._ended.append((self._since, now))
            self._past += now - self._since
        self._notify()

    def _notify(self) -> None:
        for listener in self.listeners:
            listener()


_current: ContextVar[PausedTime | None] = ContextVar("paused_time", default=None)


def _current_paused_time() -> PausedTime:
    """The total of the current trial or sandbox, or a throwaway total if there is neither."""
    return _current.get() or PausedTime()


@contextmanager
def pause_deadline(since: float | None = None) -> Iterator[None]:
    """Stop the current trial's timeouts while the block waits for a quota or a rate limit.

    With `since`, a time on the monotonic clock, the pause is taken to have begun then.
    """
    with _current_paused_time().pause(time.monotonic() if since is None else since):
        yield


class PauseMeter:
    """Measures the current trial's pauses from now on."""

    def __init__(self) -> None:
        self._paused = _current_paused_time()
        self._left_out = self._paused.seconds

    @property
    def seconds(self) -> float:
        return max(self._paused.seconds - self._left_out, 0.0)

    def leave_out(self, seconds: float) -> None:
        self._left_out += seconds


def is_decisive(waits: float, *, used: float, limit: float) -> bool:
    """Whether work passes `limit` if `waits` are added to the seconds that it has `used`."""
    return min(waits, used + waits - limit) > limit * _NEGLIGIBLE_SHARE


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
    deadline = _ExtendedDeadline(scope, stall_allowance)
    ticker = _ticker.get(None)
    if ticker is None:
        ticker = _Ticker()
        _ticker.set(ticker)
    deadline.paused.listeners.append(deadline.grant_pauses)
    ticker.add(deadline)
    try:
        yield
    finally:
        ticker.remove(deadline)
        deadline.paused.listeners.remove(deadline.grant_pauses)


class _ExtendedDeadline:
    """The deadline of one cancel scope, with the pauses and stalls that it has been granted."""

    def __init__(self, scope: anyio.CancelScope, stall_allowance: float) -> None:
        self.paused = _current_paused_time()
        self._scope = scope
        self._stall_allowance = stall_allowance
        self._granted = self.paused.seconds
        self._granted_at_last_tick = self._granted
        self._last_tick = anyio.current_time()

    def grant_pauses(self) -> None:
        total = self.paused.seconds
        if total != self._granted:
            self._scope.deadline += total - self._granted
            self._granted = total

    def tick(self, now: float) -> None:
        self.grant_pauses()
        late = now - self._last_tick - _TICK_SECONDS
        if late > _MIN_STALL_SECONDS and self._stall_allowance:
            stall = min(late, self._stall_allowance)
            self._stall_allowance -= stall
            # A stall during a pause is part of that pause.
            self._scope.deadline += max(stall - (self._granted - self._granted_at_last_tick), 0.0)
        self._last_tick = now
        self._granted_at_last_tick = self._granted


class _Ticker:
    """Extends all deadlines of an event loop from one timer, however many trials are running.

    It uses a callback and not a task, because after a stall the tick must run before the timers of
    the cancel scopes do.
    """

    def __init__(self) -> None:
        self._deadlines: set[_ExtendedDeadline] = set()
        self._is_scheduled = False

    def add(self, deadline: _ExtendedDeadline) -> None:
        self._deadlines.add(deadline)
        self._schedule()

    def remove(self, deadline: _ExtendedDeadline) -> None:
        self._deadlines.remove(deadline)

    def _schedule(self) -> None:
        if self._deadlines and not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._is_scheduled = False
        self._schedule()
        now = asyncio.get_running_loop().time()
        for deadline in self._deadlines:
            deadline.tick(now)


_ticker = RunVar[_Ticker]("the ticker of deadlines")
