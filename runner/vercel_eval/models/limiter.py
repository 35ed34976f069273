"""Paces the requests that all trials of a process send to one provider."""

import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.lowlevel import RunVar

from vercel_eval.models.retries import patience
from vercel_eval.spec.model import Model
from vercel_eval.timeouts import pause_deadline

_DECREASE = 0.75
_CAUTION = 4  # how many times slower the limit grows back to where it was last refused


class Limiter:
    """Lets any number of requests through until the first 429, and then finds how many fit.

    Call `throttled` and `succeeded` inside the slot of the attempt that they report.
    """

    def __init__(self) -> None:
        self.last_reply = -math.inf  # on the event loop's clock
        self._limit = math.inf
        self._refused_at = math.inf  # requests in flight at the last 429
        self._closed_until = -math.inf
        self._in_flight = 0
        self._queue: deque[anyio.Event] = deque()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Hold a place for one attempt. The wait for it is off the trial's time limits."""
        if self._queue or not self._has_room():
            with pause_deadline():
                await self._wait_in_line()
        self._in_flight += 1
        self._wake_the_first()
        try:
            yield
        finally:
            self._in_flight -= 1
            self._wake_the_first()

    def throttled(self, retry_after: float | None) -> None:
        """Report a 429, with the seconds that its `Retry-After` asks for."""
        # Taken from what is in flight, so that a burst of refusals stops at what was accepted.
        self._limit = max(1.0, min(self._limit, self._in_flight * _DECREASE))
        self._refused_at = self._in_flight
        # A longer wait is a spent quota, often of one model, and must not stop the others.
        if retry_after and retry_after <= patience():
            self._closed_until = max(self._closed_until, anyio.current_time() + retry_after)

    def succeeded(self) -> None:
        """Report a reply. A full round of them makes room for one more request."""
        self.last_reply = anyio.current_time()
        is_close = self._refused_at - 1 <= self._limit < self._refused_at
        self._limit += 1 / (self._limit * (_CAUTION if is_close else 1))
        self._wake_the_first()

    def _has_room(self) -> bool:
        return self._in_flight + 1 <= self._limit and anyio.current_time() >= self._closed_until

    def _wake_the_first(self) -> None:
        if self._queue:
            self._queue[0].set()

    async def _wait_in_line(self) -> None:
        """Return when it is this request's turn, or when nobody has had a reply for too long.

        In an outage each request must meet the failure itself, and not one after the other.
        """
        arrived = anyio.current_time()
        turn = anyio.Event()
        self._queue.append(turn)
        try:
            while not (self._queue[0] is turn and self._has_room()):
                now = anyio.current_time()
                look_again = self._closed_until
                if look_again <= now:
                    look_again = max(arrived, self.last_reply) + patience()
                if look_again <= now:
                    return
                if turn.is_set():  # an event serves only once
                    place = self._queue.index(turn)
                    turn = self._queue[place] = anyio.Event()
                with anyio.move_on_after(look_again - now):
                    await turn.wait()
        finally:
            self._queue.remove(turn)
            self._wake_the_first()


_limiters = RunVar[dict[tuple[str, str], Limiter]]("limiters by provider and address")


def limiter_for(model: Model) -> Limiter:
    """Return the limiter that `model` shares with all others at its provider and address."""
    if _limiters.get(None) is None:
        _limiters.set({})
    provider = model.provider.removesuffix("-chat").removesuffix("-responses")
    address = (model.base_url or "").rstrip("/")
    return _limiters.get().setdefault((provider, address), Limiter())
