"""The TCP connections and listeners that one runner has in the sandbox."""

from __future__ import annotations

import binascii

from vercel_eval.sandbox.inside.commands import STDOUT
from vercel_eval.sandbox.inside.loop import (
    close_watched,
    half_of_descriptors_are_taken,
    read_available,
    to_base64,
    watch,
)
from vercel_eval.sandbox.inside.network import Dial, SocketSink, listen

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket

    from vercel_eval.sandbox import frames
    from vercel_eval.sandbox.inside.peer import Peer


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
        listener = listen(request.get("address", "127.0.0.1"), request.get("port", 0))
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
