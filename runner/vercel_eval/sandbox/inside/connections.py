"""TCP connections and listeners on the sandbox's loopback.

Many sandboxes use none, so `socket` is imported on first use.
"""

from __future__ import annotations

import binascii
import errno
import os
from contextlib import ExitStack, suppress

from vercel_eval.sandbox.inside.commands import STDOUT
from vercel_eval.sandbox.inside.loop import (
    Sink,
    close_watched,
    half_of_descriptors_are_taken,
    read_available,
    to_base64,
    unwatch,
    watch,
    watch_connecting,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable

    from vercel_eval.sandbox import frames
    from vercel_eval.sandbox.inside.peer import Peer


_HOSTS_FILE = "/etc/hosts"
_HOSTS_MARKER = " # vercel-eval\n"
_BACKLOG = 1024  # connections wait here while the supervisor is short of descriptors


class SocketSink(Sink):
    """The sending half of a connection. Closing it leaves the receiving half open."""

    def __init__(self, connection: socket.socket) -> None:
        import socket

        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection.dup()
        super().__init__(self._connection.fileno())

    def close(self) -> None:
        import socket

        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        self._connection.close()


def free_ports(wanted: list[int]) -> list[int]:
    """Return `wanted` with a free port in place of each 0. Raise ValueError if one is taken."""
    import socket

    ports = []
    # All stay bound until the end, so that no port is given twice.
    with ExitStack() as bound:
        for port in wanted:
            probe = bound.enter_context(socket.socket())
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(port))
            try:
                probe.bind(("127.0.0.1", port))
            except OSError as error:
                raise ValueError(f"port {port}: {error.strerror}") from None
            ports.append(probe.getsockname()[1])
    return ports


class Dial:
    """Connects to a port without blocking.

    A busy server may accept only once the supervisor has passed on its earlier requests.
    """

    def __init__(self, port: int, on_outcome: Callable[[socket.socket | OSError], None]) -> None:
        import socket

        self._port = port
        self._on_outcome = on_outcome
        # A Node.js server on "localhost" may listen only on the IPv6 address.
        self._untried = [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]

    def start(self) -> None:
        import socket

        family, address = self._untried.pop(0)
        try:
            self._socket = socket.socket(family)
        except OSError as error:
            self._on_outcome(error)
            return
        self._socket.setblocking(False)
        code = self._socket.connect_ex((address, self._port))
        if code == errno.EINPROGRESS:
            watch_connecting(self._socket.fileno(), self._on_writable)
        else:
            self._finish_attempt(code)

    def cancel(self) -> None:
        unwatch(self._socket.fileno())
        self._socket.close()

    def _on_writable(self) -> None:
        import socket

        unwatch(self._socket.fileno())
        self._finish_attempt(self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

    def _finish_attempt(self, code: int) -> None:
        if not code:
            self._on_outcome(self._socket)
            return
        self._socket.close()
        if self._untried:
            self.start()
        else:
            self._on_outcome(OSError(code, os.strerror(code)))


def open_listener(address: str, port: int) -> socket.socket:
    """Return a listening socket. A `port` of 0 stands for any free port."""
    import socket

    return socket.create_server((address, port), backlog=_BACKLOG)


def write_hosts_file(addresses: dict[str, str]) -> None:
    """Put these names into the hosts file, in place of those that an earlier trial put there."""
    with open(_HOSTS_FILE, encoding="latin-1") as file:
        lines = [line.rstrip("\n") + "\n" for line in file if not line.endswith(_HOSTS_MARKER)]
    lines += [f"{address} {name}{_HOSTS_MARKER}" for name, address in addresses.items()]
    if os.path.islink(_HOSTS_FILE):  # to a file that other sandboxes share
        os.unlink(_HOSTS_FILE)
    with open(_HOSTS_FILE, "w", encoding="latin-1") as file:
        file.writelines(lines)


class _ReceivingHalf:
    """The receiving half of a connection, and how many more bytes the runner will take."""

    def __init__(self, fd: int, window: int | None) -> None:
        self.fd = fd
        self.credit = window or float("inf")


class Connections:
    """The connections and listeners of one peer, each under the id of its channel.

    The sending half of a connection is in the peer's `inputs`.
    """

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._receiving: dict[int, _ReceivingHalf] = {}
        self._dials: dict[int, Dial] = {}
        self._listeners: dict[int, socket.socket] = {}
        self._accepted = 0

    def dial(self, id: int, request: frames.DialRequest) -> None:
        """Connect, and then answer the request `id`."""
        channel = request["channel"]

        def answer(outcome: socket.socket | OSError) -> None:
            self._dials.pop(channel, None)
            try:
                if isinstance(outcome, OSError):
                    raise outcome
                self._attach(channel, outcome, request.get("window"))
                self._peer.inputs[channel].write(binascii.a2b_base64(request.get("first", "")))
            except OSError as error:
                self._peer.send_error(id, error)
            else:
                self._peer.send(id, {"t": "done"})

        self._dials[channel] = Dial(request["port"], answer)
        try:
            self._dials[channel].start()
        except Exception:
            self._dials.pop(channel, None)
            raise

    def listen(self, request: frames.ListenRequest) -> int:
        """Start to accept connections, and return the port."""
        listener = open_listener(request.get("address", "127.0.0.1"), request.get("port", 0))
        self._listeners[request["channel"]] = listener

        def accept() -> None:
            connection, _ = listener.accept()
            self._accepted += 1
            # The runner's channels are positive, so a negative one cannot clash with them.
            channel = -self._accepted
            self._attach(channel, connection, request.get("window"))
            self._peer.send(request["channel"], {"t": "accept", "channel": channel})

        # A flood of connections must leave enough descriptors to run the graders.
        watch(listener.fileno(), accept, paused_while=half_of_descriptors_are_taken)
        port: int = listener.getsockname()[1]
        return port

    def add_credit(self, channel: int, size: int) -> None:
        if channel in self._receiving:
            self._receiving[channel].credit += int(size)

    def end(self, channel: int) -> None:
        """Close a listener, or give up a connection that is not yet made."""
        if channel in self._listeners:
            close_watched(self._listeners.pop(channel).detach())
        if channel in self._dials:
            self._dials.pop(channel).cancel()

    def stop_reading(self, channel: int) -> None:
        if channel in self._receiving:
            close_watched(self._receiving.pop(channel).fd)

    def _attach(self, channel: int, connection: socket.socket, window: int | None) -> None:
        """Pass bytes both ways between a connection and a channel of the stream."""
        peer = self._peer
        peer.inputs[channel] = SocketSink(connection)
        half = self._receiving[channel] = _ReceivingHalf(connection.detach(), window)

        def forward() -> None:
            data = read_available(half.fd)
            if data:
                half.credit -= len(data)
                peer.send(channel, {"t": "data", "stream": STDOUT, "data": to_base64(data)})
            elif data == b"":
                self.stop_reading(channel)
                peer.send(channel, {"t": "exit"})

        def is_paused() -> bool:
            return half.credit <= 0 or peer.sink.is_backed_up()

        watch(half.fd, forward, paused_while=is_paused)
