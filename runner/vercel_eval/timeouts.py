"""Time limits that leave out what is not the work's own doing.

That is the time for which the runner stands still, and its waits for a quota or a rate limit.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import anyio

_TICK = 0.1  # seconds
_NOTICEABLE = 0.25
MAX_REFUND = 60.0  # for stalls; less than the margin in the run phase's deadline


class PausedTime:
    """How long one trial, or one sandbox, has been held up. Waits that overlap count once."""

    def __init__(self) -> None:
        self._owner = _current.get()  # whatever holds this up holds up its owner too
        self._waiting = 0
        self._since = 0.0
        self._past = 0.0

    @property
    def seconds(self) -> float:
        if not self._waiting:
            return self._past
        return self._past + time.monotonic() - self._since

    def attach_to_current(self) -> None:
        """Count later waits for the trial that calls this."""
        self._owner = _current.get()

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Count the waits of the block, and of every task that it starts."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count the block as a wait."""
        self._add_waiters(1)
        try:
            with ExitStack() as owners:
                if self._owner:
                    owners.enter_context(self._owner.counting())
                yield
        finally:
            self._add_waiters(-1)

    def _add_waiters(self, count: int) -> None:
        self._past = self.seconds
        self._since = time.monotonic()
        self._waiting += count


_current: ContextVar[PausedTime | None] = ContextVar("waits", default=None)


def _current_waits() -> PausedTime:
    """Return those of the current trial or sandbox. Outside one, nothing reads or adds to them."""
    return _current.get() or PausedTime()


@contextmanager
def pause_deadline() -> Iterator[None]:
    """Keep the block, a wait for a quota or a rate limit, off the current trial's time limits."""
    with _current_waits().counting():
        yield


@contextmanager
def pausable_timeout(seconds: float | None) -> Iterator[anyio.CancelScope]:
    """Like `anyio.move_on_after`, but each `pause_deadline` wait moves the deadline on."""
    with anyio.move_on_after(seconds) as clock, _refunding(clock, for_stalls=0.0):
        yield clock


@contextmanager
def stall_tolerant_timeout(seconds: float | None) -> Iterator[anyio.CancelScope]:
    """Like `pausable_timeout`, but each stall of the event loop moves the deadline on as well."""
    with anyio.move_on_after(seconds) as clock, _refunding(clock, for_stalls=MAX_REFUND):
        yield clock


@contextmanager
def _refunding(clock: anyio.CancelScope, for_stalls: float) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    waits = _current_waits()
    timer: asyncio.TimerHandle

    # A callback and not a task: after a stall, it must run before the clock's own timer does.
    def tick(due: float, waited_before: float) -> None:
        nonlocal for_stalls, timer
        refund = waits.seconds - waited_before
        late = loop.time() - due
        if late > _NOTICEABLE:
            stall = min(late, for_stalls)
            for_stalls -= stall
            refund = max(refund, stall)  # a stall during a wait is part of that wait
        if refund:
            clock.deadline += refund
        timer = schedule()

    def schedule() -> asyncio.TimerHandle:
        due = loop.time() + _TICK
        return loop.call_at(due, tick, due, waits.seconds)

    timer = schedule()
    try:
        yield
    finally:
        timer.cancel()
