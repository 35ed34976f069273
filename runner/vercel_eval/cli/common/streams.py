"""Standard streams that cannot fail, so that losing one changes neither a run nor its exit code."""

import errno
import io
import os
import select
import sys
from typing import TYPE_CHECKING, TextIO

from vercel_eval.errors import Fault

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDIN, _STDOUT, _STDERR = range(3)


class _SafeWriter(io.FileIO):
    """A stream that never raises. It keeps its first error, and discards all later output."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.failure: OSError | None = None
        # Asked now, since `isatty` is False once the terminal has gone.
        self._was_terminal = self.isatty()

    @property
    def reader_left(self) -> bool:
        """Whether writing failed only because nobody reads the stream any more."""
        if not self.failure:
            return False
        # EBADF: the stream was closed, and a script that started us reused its descriptor for a
        # file of its own.
        was_closed = self.failure.errno == errno.EBADF
        return was_closed or self._was_terminal or isinstance(self.failure, ConnectionError)

    def write(self, data: "ReadableBuffer", /) -> int:
        while not self.failure:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # another process has made the shared pipe non-blocking
                select.select([], [self], [])
            except OSError as error:
                self.failure = error
        return memoryview(data).nbytes


_writers: dict[int, _SafeWriter] = {}


def install_safe_streams() -> None:
    """Replace the standard streams. Call this before any file is opened."""
    # Fill any closed standard descriptor with /dev/null. A new file takes the lowest free number,
    # so a record could otherwise become our stdout.
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= _STDERR:
        os.set_inheritable(descriptor, True)
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)
    sys.stdin = sys.stdin or os.fdopen(_STDIN, closefd=False)
    sys.stdout = _open(_STDOUT, sys.stdout)
    sys.stderr = _open(_STDERR, sys.stderr)


def _open(descriptor: int, original: TextIO | None) -> TextIO:
    _writers[descriptor] = _SafeWriter(descriptor)
    return io.TextIOWrapper(
        io.BufferedWriter(_writers[descriptor]),
        encoding=original.encoding if original else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )


def is_stdout_lost() -> bool:
    return _STDOUT in _writers and _writers[_STDOUT].failure is not None


def has_stdout_no_reader() -> bool:
    """Whether stdout is lost, or is a pipe that its reader has closed since the last write."""
    poller = select.poll()
    poller.register(_STDOUT, select.POLLERR | select.POLLHUP)
    is_closed = any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))
    return is_closed or is_stdout_lost()


def stdout_problem() -> str | None:
    """Why stdout could not be written, or None. A reader that left, as `head` does, is fine."""
    sys.stdout.flush()
    writer = _writers.get(_STDOUT)
    if not writer or not writer.failure or writer.reader_left:
        return None
    return f"cannot write to stdout: {writer.failure.strerror}"


def require_stdout_written() -> None:
    """Raise `Fault` if stdout could not be written. For commands whose result is their output."""
    problem = stdout_problem()
    if problem:
        raise Fault(problem)
