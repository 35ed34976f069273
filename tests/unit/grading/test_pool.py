"""Worker processes: how they are started, what they are allowed, and how they end."""

import os
import pickle
import signal
import threading
from functools import partial

import anyio
import psutil
import pytest

from harness import eventually
from vercel_eval.workers import pool
from vercel_eval.workers.process import LimitExceeded


@pytest.fixture
def idle(monkeypatch):
    """No worker of an earlier test is waiting here."""
    idle = pool._IdleWorkers()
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


@pytest.mark.anyio
async def test_a_worker_keeps_away_from_the_runners_terminal(idle, capfd):
    assert await pool.in_worker(partial(os.getsid, 0)) != os.getsid(0)
    await pool.in_worker(partial(os.write, 2, b"noise"))
    assert capfd.readouterr().err == ""


@pytest.mark.anyio
async def test_an_idle_worker_does_not_hold_up_the_runners_exit(idle):
    await pool.in_worker(os.getpid)
    timers = [each for each in threading.enumerate() if isinstance(each, threading.Timer)]
    assert timers and all(timer.daemon for timer in timers)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("cause", "error"), [(signal.SIGPROF, LimitExceeded), (signal.SIGKILL, pool.WorkerLost)]
)
async def test_only_a_worker_that_dies_of_its_limit_is_the_datas_fault(idle, cause, error):
    with pytest.raises(error):
        await pool.in_worker(partial(signal.raise_signal, cause))


@pytest.mark.anyio
async def test_the_cpu_budget_goes_by_the_size_of_the_work_and_the_time_left(idle, monkeypatch):
    asked = []
    cpu_budget = pool.cpu_budget

    def noting(size, now, time_left):
        asked.append((size, time_left))
        return cpu_budget(size, now, time_left)

    monkeypatch.setattr(pool, "cpu_budget", noting)
    work = partial(len, b"x" * 2**20)
    with anyio.fail_after(60):
        await pool.in_worker(work)
    ((size, time_left),) = asked
    assert size == len(pickle.dumps(work))
    assert 0 < time_left <= 60
