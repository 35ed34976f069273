"""Keeps long work off the event loop, which every trial, deadline and signal depends on.

Work on small data is done on the spot. It moves to a worker process if the data is large, or when
it comes to a step whose cost does not follow from the size, and so calls `move_to_worker`.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import ParamSpec, TypeVar

from vercel_eval.checks.protocol import Verdict
from vercel_eval.checks.workers.process import LimitExceeded
from vercel_eval.json_types import Json
from vercel_eval.spec.parts import named_parts, walk
from vercel_eval.spec.templates.rendering import TemplateError, is_template

P = ParamSpec("P")
T = TypeVar("T")

_SMALL = 2000  # values
_CHARACTERS_PER_VALUE = 8
_MAY_REPEAT = re.compile(r"\{%|\{\{[^}]*[(*%]")  # a loop, a call, a product or a padded format

_on_the_loop = ContextVar("on the loop", default=False)


class _MoveToWorker(BaseException):
    """Ends an attempt on the spot. It is no `Exception`, so that nothing on the way catches it."""


def is_on_event_loop() -> bool:
    return _on_the_loop.get()


def move_to_worker() -> None:
    """Start the present work again in a worker, unless it is in one."""
    if is_on_event_loop():
        raise _MoveToWorker


async def compute(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function that has no side effects. Raises `LimitExceeded` if it passes its limit."""
    work = partial(function, *args, **kwargs)
    if _is_small([args, kwargs]):
        token = _on_the_loop.set(True)
        try:
            with suppress(_MoveToWorker, RecursionError):
                return work()
        finally:
            _on_the_loop.reset(token)
    return await _in_worker(work)


async def compute_verdict(
    function: Callable[P, Verdict], *args: P.args, **kwargs: P.kwargs
) -> Verdict:
    """As `compute`, for a verdict on the agent's data. Data that takes too long fails."""
    try:
        return await compute(function, *args, **kwargs)
    except LimitExceeded as overrun:
        return Verdict(False, f"the value is too costly to check: {overrun}")


async def render_off_loop(
    render: Callable[[Json, Mapping[str, Json]], T], value: Json, scope: Mapping[str, Json]
) -> T:
    """`render(value, scope)`. Templates are the author's, so one that overruns is an error."""
    templates = [each for each in walk(value) if isinstance(each, str) and is_template(each)]
    if not any(map(_MAY_REPEAT.search, templates)):
        return render(value, scope)
    try:
        return await _in_worker(partial(render, value, dict(scope)))
    except LimitExceeded as overrun:
        raise TemplateError(f"a template is too costly to render: {overrun}") from None


async def _in_worker(work: Callable[[], T]) -> T:
    from vercel_eval.checks.workers.pool import in_worker  # loading a spec has no need of it

    return await in_worker(work)


def _is_small(value: object) -> bool:
    """Looks at no more of `value` than it takes to tell."""
    room = _SMALL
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
