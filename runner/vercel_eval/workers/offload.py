"""Keeps long work off the event loop, which every trial, deadline and signal depends on.

Work on large data goes straight to a worker process. Work on small data starts on the loop with a
slice of CPU time, and starts again in a worker if it uses the slice up. For that, code that can be
slow even on small data calls `check_time_slice` as it goes, or calls `move_to_worker` before a
step that cannot be interrupted.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import ParamSpec, TypeVar

import anyio

from vercel_eval.json_types import Json
from vercel_eval.spec.introspection import named_parts, walk
from vercel_eval.spec.templates.rendering import is_template

P = ParamSpec("P")
T = TypeVar("T")

# Several times what an ordinary check of small data takes, so that such a check starts no worker.
_TIME_SLICE = 0.1  # seconds of CPU time
_MAX_SMALL_VALUES = 2000  # one pass over this many values takes a few milliseconds
_CHARACTERS_PER_VALUE = 8  # text counts towards that size too

# The `time.thread_time` at which the current slice ends. None outside `compute`, and in a worker.
_slice_end = ContextVar[float | None]("end of the time slice", default=None)


class _MoveToWorker(BaseException):
    """Abandons the attempt on the event loop. Not an `Exception`, so that no library catches it."""


def is_on_event_loop() -> bool:
    return _slice_end.get() is not None


def move_to_worker() -> None:
    """Restart the current work in a worker. In a worker, this does nothing."""
    if is_on_event_loop():
        raise _MoveToWorker


def check_time_slice() -> None:
    """Restart the current work in a worker if it has used up its time on the event loop."""
    end = _slice_end.get()
    if end is not None and time.thread_time() > end:
        raise _MoveToWorker


@contextmanager
def pause_time_slice() -> Iterator[None]:
    """For the first import of a library, which can take longer than the whole slice."""
    started = time.thread_time()
    yield
    end = _slice_end.get()
    if end is not None:
        _slice_end.set(end + time.thread_time() - started)


async def compute(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function`, which may be started twice and so must have no side effects.

    Raises `LimitExceeded` if the call needs more CPU time or memory than a worker may use.
    A worker turns every other exception into a plain `Fault`. So `function` must catch the errors
    that it expects, and return them as a value.
    """
    work = partial(function, *args, **kwargs)
    return await (compute_from_loop if _is_small([args, kwargs]) else _in_worker)(work)


async def compute_from_loop(work: Callable[[], T]) -> T:
    """Like `compute`, for work that keeps to its time slice however large its data is."""
    token = _slice_end.set(time.thread_time() + _TIME_SLICE)
    try:
        with suppress(_MoveToWorker, RecursionError):
            return work()
    finally:
        _slice_end.reset(token)
    return await _in_worker(work)


async def _in_worker(work: Callable[[], T]) -> T:
    from vercel_eval.workers.pool import in_worker  # loading a spec has no need of it

    return await in_worker(work)


async def render_off_loop(
    render: Callable[[Json, Mapping[str, Json]], T], value: Json, scope: Mapping[str, Json]
) -> T:
    """Call `render(value, scope)`, on a thread if that waits for the process of templates.

    That process has its own limits of time and memory, so no worker is needed.
    """
    templates = [each for each in walk(value) if isinstance(each, str) and is_template(each)]
    if templates:
        from vercel_eval.spec.templates.jinja import needs_limited_process  # slow to import

        if any(map(needs_limited_process, templates)):
            return await anyio.to_thread.run_sync(render, value, scope, abandon_on_cancel=True)
    return render(value, scope)


def _is_small(value: object) -> bool:
    """Stops counting at the limit, so a huge `value` costs no more than a small one."""
    room = _MAX_SMALL_VALUES
    pending = [value]
    while pending:
        each = pending.pop()
        if isinstance(each, str | bytes):
            room -= len(each) // _CHARACTERS_PER_VALUE
        elif isinstance(each, list | tuple | Mapping):
            room -= len(each)
        if room < 0:
            return False
        named = named_parts(each)
        if named is not None:
            pending += [*named, *named.values()]
        elif isinstance(each, list | tuple):
            pending += each
    return True
