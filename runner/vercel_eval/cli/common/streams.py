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
    """From its first failure on, it drops what it is given."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.failure: OSError | None = None
        self._was_terminal = self.isatty()  # one that has gone denies it

    @property
    def reader_left(self) -> bool:
        if not self.failure:
            return False
        # EBADF: a script that started us has opened a file of its own under a closed number.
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


_outlets: dict[int, _SafeWriter] = {}


def install_safe_streams() -> None:
    """Replace the standard streams. Call it before any file is opened."""
    # A new descriptor takes the lowest free number, so a record could become our stdout.
    spare = os.open(os.devnull, os.O_RDWR)
    while spare <= _STDERR:
        os.set_inheritable(spare, True)
        spare = os.open(os.devnull, os.O_RDWR)
    os.close(spare)
    sys.stdin = sys.stdin or os.fdopen(_STDIN, closefd=False)
    sys.stdout = _open(_STDOUT, sys.stdout)
    sys.stderr = _open(_STDERR, sys.stderr)


def _open(descriptor: int, original: TextIO | None) -> TextIO:
    _outlets[descriptor] = _SafeWriter(descriptor)
    return io.TextIOWrapper(
        io.BufferedWriter(_outlets[descriptor]),
        encoding=original.encoding if original else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )


def is_stdout_lost() -> bool:
    return _STDOUT in _outlets and _outlets[_STDOUT].failure is not None


def stdout_problem() -> str | None:
    """Why output that somebody wanted is missing, if any is. A reader that left wanted none."""
    sys.stdout.flush()
    outlet = _outlets.get(_STDOUT)
    if not outlet or not outlet.failure or outlet.reader_left:
        return None
    return f"cannot write to stdout: {outlet.failure.strerror}"


def require_stdout_written() -> None:
    """For a command whose product is what it prints: raise `Fault` if that was not written."""
    problem = stdout_problem()
    if problem:
        raise Fault(problem)
