"""Starts worker processes, hands them work, and ends them.

`multiprocessing` and `anyio.to_process` would run the caller's main script again in each worker.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TypeVar, cast

import anyio
from anyio.lowlevel import RunVar

from vercel_eval.errors import Fault
from vercel_eval.workers.process import CpuBudget, LimitExceeded

T = TypeVar("T")

# The CPU time of one piece of work. These are generous, since running out fails the agent.
BASE_SECONDS = 5.0
SECONDS_PER_MIB = 10.0
MAX_SECONDS = 60.0
_MIN_SECONDS = 0.2  # what small work still gets when the phase's deadline is near
_IDLE_SECONDS = 5.0  # an idle worker stays this long, so that the next check need not start one
# More than there are cores, so that a few pieces of endless work hold up no others.
_MAX_WORKERS = max(8, os.cpu_count() or 1)
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; from vercel_eval.workers.process import serve; serve()"
)


class WorkerLost(Fault):
    """A worker died because of the host, such as from a shortage of memory."""


def cpu_budget(size: int, now: float, time_left: float) -> CpuBudget:
    """The budget for work on `size` bytes, when the phase's deadline is `time_left` seconds away.

    Endless work must be stopped well before the deadline, which would make the trial an error.
    The reduced budget is still ample for the size, so that a busy machine fails no right answer.
    """
    for_size = SECONDS_PER_MIB * size / 2**20
    seconds = min(BASE_SECONDS + for_size, MAX_SECONDS)
    when_late = _MIN_SECONDS + min(for_size, max(time_left, 0) / 2)
    return CpuBudget(seconds, min(when_late, seconds), late_at=now + time_left / 4)


class _CountingWriter:
    """Passes bytes on to a file, and counts them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = 0

    def write(self, data: bytes) -> None:
        self.size += self._file.write(data)


class _Worker:
    def __init__(self) -> None:
        # A new session keeps Ctrl-C from the worker: the runner decides what an interrupt ends.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, work: Callable[[], object], time_left: float) -> object:
        """Send `work` and wait for its result. Pickles are streamed, so other threads can run."""
        now = time.monotonic()
        try:
            counting = _CountingWriter(self._requests)
            pickle.dump(work, counting)
            pickle.dump(cpu_budget(counting.size, now, time_left), self._requests)
            self._requests.flush()
            return pickle.load(self._answers)
        except RecursionError:
            raise LimitExceeded("it is nested too deeply") from None
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            code = self._process.wait()
        if code == -signal.SIGPROF:
            raise LimitExceeded("it was stopped at its limit of CPU time")
        raise WorkerLost(f"a worker process of the runner ended with {code}")

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._requests.close()
        self._answers.close()


class _IdleWorkers:
    """Workers that wait for more work. All event loops share them, and each ends on a timer."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._timers: dict[_Worker, threading.Timer] = {}

    def take(self) -> _Worker | None:
        with self._lock:
            while self._timers:
                worker, timer = self._timers.popitem()
                timer.cancel()
                if worker.is_alive:
                    return worker
                worker.end()
        return None

    def put(self, worker: _Worker) -> None:
        timer = threading.Timer(_IDLE_SECONDS, self._retire, [worker])
        timer.daemon = True
        with self._lock:
            timer.start()
            self._timers[worker] = timer

    def end_all(self) -> None:
        for worker in iter(self.take, None):
            worker.end()

    def _retire(self, worker: _Worker) -> None:
        with self._lock:
            if self._timers.pop(worker, None):
                worker.end()


_idle = _IdleWorkers()
atexit.register(_idle.end_all)
os.register_at_fork(after_in_child=_idle.forget)
_worker_slots = RunVar[anyio.Semaphore]("worker slots")


async def in_worker(work: Callable[[], T]) -> T:
    """Run `work` in a worker, which cancellation kills. Raises `LimitExceeded` or `Fault`."""
    if _worker_slots.get(None) is None:
        _worker_slots.set(anyio.Semaphore(_MAX_WORKERS))
    async with _worker_slots.get():
        time_left = anyio.current_effective_deadline() - anyio.current_time()
        worker = _idle.take() or _Worker()
        try:
            answer = await anyio.to_thread.run_sync(
                worker.ask, work, time_left, abandon_on_cancel=True
            )
            _idle.put(worker)
        except BaseException:
            worker.end()
            raise
    if isinstance(answer, Fault):
        raise answer
    return cast(T, answer)
