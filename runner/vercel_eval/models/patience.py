"""Decides when to give up on one request to a model."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from vercel_eval.errors import Fault
from vercel_eval.models.limiter import Limiter
from vercel_eval.models.retries import patience
from vercel_eval.spec.model import Model

_MAX_CROWDED_OUT = 20  # attempts, since a request may be too large for the rate limit by itself


class RetryPolicy:
    """It counts from the first failure, since one attempt that hangs could use all of it."""

    def __init__(self, limiter: Limiter) -> None:
        self._limiter = limiter
        self._failing_since = math.inf

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Hold the limiter's place for one attempt. A line that was moving uses up no patience."""
        queued = anyio.current_time()
        async with self._limiter.slot():
            self._failing_since += max(self._limiter.last_reply - queued, 0)
            yield

    def lasts(self, attempt: int, pause: float, *, is_throttled: bool) -> bool:
        """Note that `attempt` failed, and tell whether to make another after `pause` seconds."""
        self._failing_since = min(self._failing_since, anyio.current_time())
        if is_throttled and attempt < _MAX_CROWDED_OUT:
            self._failing_since = max(self._failing_since, self._limiter.last_reply)
        return anyio.current_time() + pause <= self._failing_since + patience()


def given_up(model: Model, attempt: int, problem: str) -> Fault:
    return Fault(f"model `{model.id}` failed, and was given up after attempt {attempt}: {problem}")
