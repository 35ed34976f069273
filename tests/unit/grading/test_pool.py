"""Worker processes wait for more work, and never for long."""

import os

import psutil
import pytest

from harness import eventually
from vercel_eval.checks import pool


@pytest.fixture
def idle(monkeypatch):
    """No worker of an earlier test is waiting here."""
    idle = pool._Idle()
    monkeypatch.setattr(pool, "_idle", idle)
    yield idle
    idle.end_all()


@pytest.mark.anyio
async def test_an_idle_worker_soon_ends(idle, monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.01)
    worker = await pool.in_worker(os.getpid)
    eventually(lambda: not psutil.pid_exists(worker), 5)


@pytest.mark.anyio
async def test_idle_workers_can_be_ended_at_once(idle):
    worker = await pool.in_worker(os.getpid)
    idle.end_all()
    assert not psutil.pid_exists(worker)


@pytest.mark.anyio
async def test_a_timer_that_was_cancelled_too_late_spares_a_worker_that_has_work_again(idle):
    await pool.in_worker(os.getpid)
    worker = idle.take()
    idle._retire(worker)
    assert worker.is_alive
    worker.end()


def test_a_worker_can_be_ended_in_the_middle_of_a_request():
    worker = pool._Worker()
    worker._requests.write(b"half of a request")
    worker.end()
    assert not worker.is_alive
