"""The supervisor's event loop: the file descriptors that it reads from and writes to."""

from __future__ import annotations

import binascii
import os
import select
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    PauseCondition = Callable[[], bool]

READ_SIZE = 64 * 1024  # a pipe's default capacity on Linux
MAX_BACKLOG = 4 * 2**20  # unsent bytes at which reading from uncapped sources pauses

_readers: dict[int, Reader] = {}
_sinks: dict[int, Sink] = {}


class Sink:
    """Buffers bytes for a file descriptor, and closes it when all are written after `end`."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self.fd = fd
        self.pending = bytearray()
        self.ended = False
        self._on_drained: list[Callable[[], None]] = []
        _sinks[fd] = self

    def write(self, data: bytes) -> None:
        if not self.ended:
            self.pending += data

    def end(self) -> None:
        self.ended = True

    def is_backed_up(self) -> bool:
        return len(self.pending) >= MAX_BACKLOG

    def when_drained(self, call: Callable[[], None]) -> None:
        """Call `call` once all that is pending has been written or dropped."""
        if self.pending:
            self._on_drained.append(call)
        else:
            call()

    def flush(self) -> None:
        """Write as much as the descriptor takes without blocking."""
        try:
            while self.pending:
                written = os.write(self.fd, self.pending)
                del self.pending[:written]
        except BlockingIOError:
            return
        except OSError:
            self.pending.clear()
            self.ended = True
        while self._on_drained:
            self._on_drained.pop()()
        if self.ended:
            del _sinks[self.fd]
            self.close()

    def close(self) -> None:
        os.close(self.fd)


class Reader:
    """What to call when a descriptor is readable, and a condition under which it is not read."""

    def __init__(
        self, on_readable: Callable[[], None], paused_while: PauseCondition | None
    ) -> None:
        self.on_readable = on_readable
        self.paused_while = paused_while
        self.event = select.POLLIN

    @property
    def paused(self) -> bool:
        return self.paused_while is not None and self.paused_while()


def watch(
    fd: int, on_readable: Callable[[], None], paused_while: PauseCondition | None = None
) -> None:
    os.set_blocking(fd, False)
    _readers[fd] = Reader(on_readable, paused_while)


def watch_connecting(fd: int, on_outcome: Callable[[], None]) -> None:
    """Call `on_outcome` when the socket's attempt to connect is over, which makes it writable."""
    watch(fd, on_outcome)
    _readers[fd].event = select.POLLOUT


def unwatch(fd: int) -> None:
    del _readers[fd]


def close_watched(fd: int) -> None:
    unwatch(fd)
    os.close(fd)


def watched_descriptors() -> list[int]:
    return [*_readers, *_sinks]


def half_of_descriptors_are_taken() -> bool:
    return len(_readers) + len(_sinks) >= os.sysconf("SC_OPEN_MAX") // 2


def read_available(fd: int) -> bytes | None:
    """Return what `fd` holds: None if nothing has arrived yet, and empty bytes at its end."""
    try:
        return os.read(fd, READ_SIZE)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def run_once(timeout: float) -> None:
    """Flush the sinks, wait up to `timeout` seconds, and call the readers that have input."""
    for sink in list(_sinks.values()):
        sink.flush()

    poller = select.poll()
    active = {fd: reader for fd, reader in _readers.items() if not reader.paused}
    for fd, each in active.items():
        poller.register(fd, each.event)
    for fd, sink in _sinks.items():
        if sink.pending:
            poller.register(fd, select.POLLOUT)

    for fd, _ in poller.poll(timeout * 1000):
        reader = active.get(fd)
        # An earlier reader may have closed this descriptor, and its number may be in use again.
        if reader is None or _readers.get(fd) is not reader:
            continue
        try:
            reader.on_readable()
        except OSError:
            # A passing shortage, such as of descriptors, must not end the sandbox.
            time.sleep(0.01)
