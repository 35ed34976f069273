"""How pauses add up, and when they cast doubt on a time limit."""

import asyncio
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import Mock

import anyio
import pytest

from vercel_eval import timeouts
from vercel_eval.timeouts import (
    PausedTime,
    PauseMeter,
    is_decisive,
    pausable_timeout,
    pause_deadline,
)


def test_a_pause_that_is_dated_back_counts_what_it_overlaps_once(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(timeouts, "time", clock)
    with PausedTime().as_current():
        meter = PauseMeter()
        totals = []
        for since, end in [(0, 2), (4, 6), (5, 8), (20, 21), (3, 22)]:
            clock.now = end
            with PausedTime().as_current(), pause_deadline(since):  # as in a sandbox's stream
                pass
            totals.append(meter.seconds)
    assert totals == [2, 4, 6, 7, 21]


@pytest.mark.parametrize(
    ("used", "waits", "expected"),
    [(10, 89, False), (10, 92, True), (100, 0.5, False), (100, 2, True), (150, 0, False)],
)
def test_waits_matter_if_they_lead_past_the_limit_by_more_than_a_hundredth(used, waits, expected):
    assert is_decisive(waits, used=used, limit=100) is expected


@pytest.mark.anyio
async def test_one_timer_extends_every_deadline(monkeypatch):
    loop = asyncio.get_running_loop()
    call_at = Mock(wraps=loop.call_at)
    with PausedTime().as_current(), ExitStack() as stack:
        monkeypatch.setattr(loop, "call_at", call_at)
        for _ in range(50):
            stack.enter_context(pausable_timeout(None))  # has no timer of its own
        assert call_at.call_count == 1
        scopes = [stack.enter_context(pausable_timeout(1000)) for _ in range(2)]
        with pause_deadline():
            before = [scope.deadline for scope in scopes]
            await anyio.sleep(0.3)
            assert all(now.deadline > then for now, then in zip(scopes, before, strict=True))
