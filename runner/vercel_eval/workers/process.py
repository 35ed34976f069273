"""The main loop of a worker process: runs one piece of work after another, each on a budget."""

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

# Bytes; ample for the largest state, and stops a runaway before the host suffers.
MAX_MEMORY = 4 * 2**30
_TICK = 0.05  # seconds between checks of the budget
_GRACE = 2.0  # extra CPU seconds, after which work that cannot be interrupted is killed
_MAX_RECURSION = 4000  # room for a recursive schema on the deepest JSON that is read
_LIBRARIES = ("jsonpath", "jsonschema", "regex")


class LimitExceeded(Fault):
    """The work needed too much CPU time or memory. Whoever supplied the data is to blame."""


class CpuBudget(NamedTuple):
    """Limits in CPU seconds, which unlike wall-clock time do not run out on a busy machine."""

    seconds: float
    seconds_when_late: float  # the lower limit that applies from `late_at` on
    late_at: float  # on the monotonic clock, which all processes share


class _BudgetSpent(BaseException):
    """Interrupts the work. Not an `Exception`, so that no library catches it."""


def serve() -> None:
    """Answer each request on stdin with its result or a `Fault`, until the runner is gone."""
    runner = os.getppid()
    sys.setrecursionlimit(_MAX_RECURSION)
    # A signal that the runner ignores or blocks would be ignored or blocked here too.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    has_own_memory_limit = _limit_memory()
    for library in _LIBRARIES:  # imported now, so that no budget is charged for an import
        importlib.import_module(library)
    with suppress(EOFError, BrokenPipeError):
        while True:
            _answer_one(runner, has_own_memory_limit)


def _limit_memory() -> bool:
    """Apply `MAX_MEMORY` on Linux, unless the host has set a limit. Returns whether it applies."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if sys.platform != "linux" or soft != resource.RLIM_INFINITY:
        return False
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, hard))
    return True


def _answer_one(runner: int, has_own_memory_limit: bool) -> None:
    work = pickle.load(sys.stdin.buffer)
    budget = pickle.load(sys.stdin.buffer)
    try:
        answer = _run_within_budget(budget, work, runner)
    except _BudgetSpent as spent:
        answer = LimitExceeded(str(spent))
    except Exception as error:
        if isinstance(error, MemoryError) and has_own_memory_limit:
            answer = LimitExceeded(f"it needs more than {MAX_MEMORY // 2**30} GiB of memory")
        else:
            answer = Fault(explain(error))
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _run_within_budget(budget: CpuBudget, work: Callable[[], object], runner: int) -> object:
    started = time.process_time()

    def tick(*_: object) -> None:
        if os.getppid() != runner:
            raise SystemExit
        is_late = time.monotonic() >= budget.late_at
        limit = budget.seconds_when_late if is_late else budget.seconds
        used = time.process_time() - started
        if used > limit:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise _BudgetSpent(f"it was stopped after {used:.1f}s of CPU time")

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_PROF, budget.seconds + _GRACE)
    signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)
