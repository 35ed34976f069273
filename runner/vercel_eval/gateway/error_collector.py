"""Collects the runner's own exceptions from inside libraries that would swallow them.

The MCP SDK, the A2A SDK and Hypercorn turn what is raised inside them into a protocol error, which
looks like the doing of a server or an agent. Code that runs inside them reports its exceptions to
the `ErrorCollector` of its task, and the collector's owner raises them.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from vercel_eval.errors import is_shortage


class ErrorCollector:
    """Keeps the first exception that is reported to it, and calls `on_error` for each."""

    def __init__(self, on_error: Callable[[], None] | None = None) -> None:
        self._error: BaseException | None = None
        self._on_error = on_error

    @contextmanager
    def active(self) -> Iterator[None]:
        """Collect the errors that are reported in the block, and in the tasks that it starts."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def record(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error
        if self._on_error:
            self._on_error()

    def check(self) -> None:
        """Raise the exception that was reported, if there is one."""
        if self._error is not None:
            raise self._error


_current: ContextVar[ErrorCollector | None] = ContextVar("error_collector", default=None)


def report_error(error: BaseException) -> None:
    """Give `error` to the active collector, if there is one."""
    collector = _current.get()
    if collector:
        collector.record(error)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Report whatever the block raises, and re-raise it."""
    try:
        yield
    except Exception as error:
        report_error(error)
        raise


class _ShortageReporter(logging.Handler):
    """Reports a logged exception if the host ran short of a resource, and drops other records."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if error and is_shortage(error):
            report_error(error)


# The SDK logs what it swallows. Most of that is a peer's mistake or hang-up, and no concern of the
# user's.
logging.getLogger("mcp").addHandler(_ShortageReporter())
logging.getLogger("client").addHandler(_ShortageReporter())
