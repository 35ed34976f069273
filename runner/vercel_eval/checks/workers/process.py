"""A worker process: does one piece of work after another, each within its allowance."""

import importlib
import os
import pickle
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from vercel_eval.errors import Fault, explain

MAX_MEMORY = 4 * 2**30
_TICK = 0.05  # seconds between two looks at the clocks
_GRACE = 2.0  # seconds of CPU time after which work that ignores the ticks is killed
_MAX_RECURSION = 4000  # room for a recursive schema on the deepest JSON that is read
_LIBRARIES = ("jsonpath", "jsonschema", "regex")


class LimitExceeded(Fault):
    """The work needed more than it is allowed. Whoever supplied its data is to blame."""


class CpuBudget(NamedTuple):
    """Seconds of CPU time, which a busy machine does not use up as it does the time of day."""

    seconds: float
    seconds_when_late: float
    late_at: float  # on the monotonic clock, which all processes share


class _BudgetSpent(BaseException):
    """Interrupts the work. It is no `Exception`, so that no library swallows it."""


def serve() -> None:
    """Answer each request on stdin with its result or a `Fault`, until the runner is gone."""
    runner = os.getppid()
    sys.setrecursionlimit(_MAX_RECURSION)
    # A signal that the runner ignores or blocks would be ignored or blocked here too.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    memory_is_ours = _limit_memory()
    for library in _LIBRARIES:  # beforehand, so that no allowance pays for it
        importlib.import_module(library)
    with suppress(EOFError, BrokenPipeError):
        while True:
            _answer_one(runner, memory_is_ours)


def _limit_memory() -> bool:
    """Returns whether the limit is this one, and not one that the host had set."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if sys.platform != "linux" or soft != resource.RLIM_INFINITY:
        return False
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, hard))
    return True


def _answer_one(runner: int, memory_is_ours: bool) -> None:
    work = pickle.load(sys.stdin.buffer)
    allowance = pickle.load(sys.stdin.buffer)
    try:
        answer = _run_within_budget(allowance, work, runner)
    except _BudgetSpent as spent:
        answer = LimitExceeded(str(spent))
    except Exception as error:
        if isinstance(error, MemoryError) and memory_is_ours:
            answer = LimitExceeded(f"it needs more than {MAX_MEMORY // 2**30} GiB of memory")
        else:
            answer = Fault(explain(error))
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _run_within_budget(allowance: CpuBudget, work: Callable[[], object], runner: int) -> object:
    started = time.process_time()

    def tick(*_: object) -> None:
        if os.getppid() != runner:
            raise SystemExit
        is_late = time.monotonic() >= allowance.late_at
        limit = allowance.seconds_when_late if is_late else allowance.seconds
        used = time.process_time() - started
        if used > limit:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise _BudgetSpent(f"it was stopped after {used:.1f}s of CPU time")

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_PROF, allowance.seconds + _GRACE)
    signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)
