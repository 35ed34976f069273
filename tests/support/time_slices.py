"""Fixtures for tests of which work is done on the event loop and which in a worker."""

import sys

import pytest

from vercel_eval.workers import offload, pool

SECONDS_PER_CALL = 1e-6
CALLS_IN_A_SLICE_AND_A_HALF = 150_000  # a slice is 0.1 s


class CallClock:
    """A clock that advances with each function call, whatever the speed of the machine."""

    def __init__(self):
        self.calls = 0

    def count(self, frame, event, argument):
        self.calls += event in ("call", "c_call")

    def thread_time(self):
        return self.calls * SECONDS_PER_CALL

    async def calls_made_by(self, work):
        """Runs `work` twice and counts the second run, since the first also imports libraries."""
        await work()
        started = self.calls
        await work()
        return self.calls - started


@pytest.fixture
def call_clock(monkeypatch):
    """Measure time slices in calls. One garbage collection of pytest's heap outlasts a real slice."""
    clock = CallClock()
    monkeypatch.setattr(offload, "time", clock)
    sys.setprofile(clock.count)
    yield clock
    sys.setprofile(None)


@pytest.fixture
def no_workers(call_clock, monkeypatch):
    monkeypatch.setattr(pool, "in_worker", lambda _: pytest.fail("it went to a worker"))
