"""Waits for room to start a sandbox, within the plan's cap on sandboxes and its quota of vCPUs.

No request tells which plan an account has, so its limits are learnt by meeting them.
"""

import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from vercel_eval.backends.protocol import Notify
from vercel_eval.backends.vercel.client import QuotaExceeded, api_settings
from vercel_eval.backends.vercel.plans import HOBBY
from vercel_eval.errors import Fault
from vercel_eval.timeouts import pause_deadline

_FIRST_PAUSE = 0.2  # seconds, when Vercel does not say how long to wait
_LONGEST_PAUSE = 5.0  # short, so that room is used soon after it becomes free
_NOTIFY_AGAIN_AFTER = 60.0  # after the first notice, only a pause this long gets another
_QUOTA_NOTICE = (
    "Vercel's plans limit the sandboxes at once and the new vCPUs a minute "
    f"(Hobby: {HOBBY.sandboxes} and {HOBBY.vcpus_a_minute}), so this run slows down; "
    "the wait counts against no time limit"
)

Started = TypeVar("Started")


class StartQueue:
    """Starts sandboxes side by side while there is room, and otherwise first come, first served.

    The order matters. A trial asks for all its sandboxes together, and if the room went to one
    sandbox of each trial, they would all wait for each other for ever.
    """

    def __init__(self, running: Callable[[], int], notify: Notify) -> None:
        self._running = running
        self._notify = notify
        self._tickets: list[object] = []  # of the starts that are under way or waiting
        self._queue_changed = anyio.Event()
        self._max_under_way = math.inf  # drops to 1 at a refusal, and grows with each start
        self._max_running: float = HOBBY.sandboxes  # assumed, until more have run at once
        self._has_notified = False

    async def start(self, attempt: Callable[[], Awaitable[Started]]) -> Started:
        """Call `attempt` until it finds room. Raises `Fault` if that takes too long."""
        ticket = object()
        self._tickets.append(ticket)
        try:
            started = await self._keep_trying(ticket, attempt)
        finally:
            self._tickets.remove(ticket)
            self._queue_changed.set()
            self._queue_changed = anyio.Event()
        self._max_under_way += 1
        if self._running() > HOBBY.sandboxes:
            self._max_running = math.inf
        return started

    async def _keep_trying(
        self, ticket: object, attempt: Callable[[], Awaitable[Started]]
    ) -> Started:
        timeout = api_settings().quota_timeout
        spent = 0.0  # not counting the time behind others in the queue
        backoff = _FIRST_PAUSE
        while True:
            with pause_deadline():
                while not self._has_turn(ticket):
                    await self._queue_changed.wait()
            began = time.monotonic()
            try:
                return await attempt()
            except QuotaExceeded as refusal:
                self._max_under_way = 1
                pause = max(refusal.retry_after or backoff, _FIRST_PAUSE)
                spent += time.monotonic() - began + pause
                if spent > timeout:
                    raise Fault(
                        f"{refusal}; gave up within {timeout:g}s. Check the account's usage, and "
                        "look for leftover sandboxes with `vercel-eval cleanup --backend vercel`"
                    ) from None
                self._notify_of_wait(refusal)
            with pause_deadline():
                await anyio.sleep(pause)
            backoff = min(backoff * 2, _LONGEST_PAUSE)

    def _has_turn(self, ticket: object) -> bool:
        ahead = self._tickets.index(ticket)
        if not ahead:
            return True
        return ahead < self._max_under_way and self._running() + ahead < self._max_running

    def _notify_of_wait(self, refusal: QuotaExceeded) -> None:
        asked = refusal.retry_after or 0.0
        if self._has_notified and asked < _NOTIFY_AGAIN_AFTER:
            return
        self._has_notified = True
        waiting = f"{asked:.0f}s as asked" if asked else "for room"
        self._notify(f"{refusal}; waiting {waiting}")
        self._notify(_QUOTA_NOTICE)
