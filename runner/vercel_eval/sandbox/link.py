"""The runner's end of the stream to a supervisor: frames, and the channels that share them."""

import itertools
import json
import logging
from typing import Literal, Protocol, Unpack, cast, overload

import anyio
from anyio.abc import ByteStream

from vercel_eval.errors import Fault, explain
from vercel_eval.sandbox import frames
from vercel_eval.sandbox.frames import Frame
from vercel_eval.text import clip
from vercel_eval.timeouts import PausedTime

MAX_FRAME = 64 * 2**20  # bounds the memory that a line without an end can take
CLOSE_TIMEOUT = 10.0  # a stream that does not close must not hold up cleanup
_EXPLANATION_TIMEOUT = 5.0  # after a failed write, the time for the reader to learn the cause
# A write to a `MeteredStream` waits this many seconds for further requests to batch. It waits
# longer if it only closes connections, or only carries the middle of a streamed response.
_BATCH_DELAY = 0.01
_CLOSE_BATCH_DELAY = 0.2
_STREAM_BATCH_DELAY = 1.0  # far below the time for which clients let a stream be idle
_CONTROL = 0  # the id of frames that belong to no request

# If a read of a Unix socket is cancelled just as data arrives, anyio wakes the reader twice.
# That is harmless, but asyncio would log it as an error.
logging.getLogger("asyncio").addFilter(
    lambda record: "in callback Future.set_result(" not in record.getMessage()
)


class SandboxLost(Fault):
    """The sandbox, or the stream to it, is gone."""


class OperationFailed(Exception):
    """One operation failed in the sandbox, such as opening a file. The sandbox still works."""

    def __init__(self, message: str, missing: bool = False) -> None:
        super().__init__(message)
        self.missing = missing


class MeteredStream(ByteStream):
    """A stream on which each write costs an API call, so that `Link` batches its writes."""


class Channel(Protocol):
    """Receives the frames that have one id: those of a request, a command or a connection."""

    def feed(self, frame: Frame) -> None:
        """Take the next frame of this channel. No frame follows one of type `lost`."""


def _parse_frame(line: bytearray) -> Frame:
    try:
        frame: Frame = json.loads(line)
        numbered = type(frame["n"]) is int and type(frame["id"]) is int
        if numbered and isinstance(frame["t"], str):
            return frame
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ValueError(f"this line is not a frame: {clip(line.decode(errors='replace'), 300)}")


class FrameDecoder:
    """Turns chunks of the stream into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._count = 0

    def feed(self, chunk: bytes) -> list[Frame]:
        """Return the frames that `chunk` completes, without repeats of earlier ones.

        Raises ValueError for a damaged frame, or a gap in their numbers.
        """
        self._buffer += chunk
        if len(self._buffer) > MAX_FRAME:
            raise ValueError(f"a frame is past the limit of {MAX_FRAME // 2**20} MiB")
        if b"\n" not in chunk:
            return []
        *lines, self._buffer = self._buffer.split(b"\n")
        fresh = []
        for line in lines:
            frame = _parse_frame(line)
            expected = self._count + 1
            if frame["n"] > expected:
                raise ValueError(f"frame {expected} is missing")
            if frame["n"] == expected:
                self._count = expected
                fresh.append(frame)
        return fresh


class _FirstFrame:
    """A channel that waits for one frame and ignores the rest."""

    def __init__(self) -> None:
        self._arrived = anyio.Event()
        self._frame: Frame

    def feed(self, frame: Frame) -> None:
        if not self._arrived.is_set():
            self._frame = frame
            self._arrived.set()

    async def wait(self) -> Frame:
        await self._arrived.wait()
        return self._frame


class Link:
    """Sends requests to a supervisor, and hands each frame from it to its channel.

    Only the `pump` task touches the stream, so a caller's timeout never cuts a frame in half.
    """

    def __init__(self, name: str, stream: ByteStream) -> None:
        self.name = name
        self.lost: str | None = None  # once the sandbox is out of reach, the message that says why
        # The time that the stream waits on its provider, which the current trial is not charged.
        self.paused_time = PausedTime()
        # The part of `paused_time` in which the sandbox ran on, but frames could not be read.
        with self.paused_time.as_current():
            self.reading_paused_time = PausedTime()
        self._stream = stream
        self._ids = itertools.count(1)
        self._request_numbers = itertools.count(1)
        self._hello = _FirstFrame()
        self._channels: dict[int, Channel] = {_CONTROL: self._hello}
        self._outbox: list[bytes] = []
        self._posted = anyio.Event()
        self._holding = anyio.CancelScope()  # its deadline is when the outbox is due
        self._pumping = anyio.CancelScope(shield=True)
        self._closed = anyio.Event()

    async def pump(self) -> None:
        """Read and write the stream until it ends or is abandoned, then close it."""
        try:
            with self._pumping, self.paused_time.as_current():
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write)
                    with self.reading_paused_time.as_current():
                        await self._read()
                    tasks.cancel_scope.cancel()
            self._mark_lost("the connection was closed")
        finally:
            with anyio.move_on_after(CLOSE_TIMEOUT, shield=True):
                await self._stream.aclose()
            self._closed.set()

    def abandon(self) -> None:
        """Start closing the stream, without waiting for that to finish."""
        self._pumping.cancel()

    async def aclose(self) -> None:
        self.abandon()
        await self._closed.wait()

    async def _read(self) -> None:
        decoder = FrameDecoder()
        try:
            async for chunk in self._stream:
                for frame in decoder.feed(chunk):
                    if frame["t"] == "gap":
                        raise Fault("a request did not reach its supervisor")
                    channel = self._channels.get(frame["id"])
                    if channel:
                        channel.feed(frame)
            self._mark_lost("its supervisor has ended")
        except anyio.BrokenResourceError:
            self._mark_lost("its supervisor has ended")
        except Exception as error:  # Whatever a transport raises, the sandbox is out of reach.
            self._mark_lost(explain(error))

    async def _write(self) -> None:
        try:
            while True:
                await self._posted.wait()
                if isinstance(self._stream, MeteredStream):
                    with self._holding:
                        await anyio.sleep_forever()
                    await anyio.sleep(_BATCH_DELAY)
                    self._holding = anyio.CancelScope()
                self._posted = anyio.Event()
                batch, self._outbox = self._outbox, []
                await self._stream.send(b"".join(batch))
        except anyio.BrokenResourceError:
            await anyio.sleep(_EXPLANATION_TIMEOUT)  # `_read` most often finds out why.
            self._mark_lost("its supervisor takes no more requests")
        except Exception as error:
            self._mark_lost(explain(error))

    def _mark_lost(self, reason: str) -> None:
        self.lost = self.lost or f"lost sandbox `{self.name}`: {reason}"
        for channel in list(self._channels.values()):
            channel.feed({"t": "lost"})

    def check(self) -> None:
        """Raise `SandboxLost` if the sandbox is out of reach."""
        if self.lost:
            raise SandboxLost(self.lost)

    def check_descriptors(self, error: frames.ErrorFrame) -> None:
        """Raise `Fault` if the supervisor is out of descriptors: that is no tool result."""
        if error["cause"] == "descriptors":
            raise Fault(
                f"sandbox `{self.name}` has reached its limit of open files; "
                "for a local sandbox, raise it with `ulimit -n`"
            )

    def attach(self, channel: Channel, id: int | None = None) -> int:
        """Give `channel` the frames of `id`, or of a new id. Return that id."""
        self.check()
        id = id or next(self._ids)
        self._channels[id] = channel
        return id

    def forget_channel(self, id: int) -> None:
        self._channels.pop(id, None)

    @overload
    def post(
        self, op: Literal["spawn"], id: int, **fields: Unpack[frames.SpawnRequest]
    ) -> None: ...
    @overload
    def post(self, op: Literal["send"], **fields: Unpack[frames.SendRequest]) -> None: ...
    @overload
    def post(self, op: Literal["credit"], **fields: Unpack[frames.CreditRequest]) -> None: ...
    @overload
    def post(
        self, op: Literal["end", "close", "kill"], **fields: Unpack[frames.ChannelRequest]
    ) -> None: ...
    def post(self, op: str, id: int = _CONTROL, **fields: object) -> None:
        """Send a request that has no answer."""
        delay = _CLOSE_BATCH_DELAY if op in ("end", "close") else 0.0
        self._queue({"id": id, "op": op, **fields}, delay)

    def post_streamed(self, **fields: Unpack[frames.SendRequest]) -> None:
        """Post a `send` that a `MeteredStream` may hold back, until `flush` at the latest."""
        self._queue({"id": _CONTROL, "op": "send", **fields}, _STREAM_BATCH_DELAY)

    def flush(self) -> None:
        """Have the requests that are held back written now."""
        self._write_within(0.0)

    @overload
    async def ask(self, op: Literal["ping"]) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["peek"], **fields: Unpack[frames.ChannelRequest]
    ) -> frames.PeekAnswer: ...
    @overload
    async def ask(
        self, op: Literal["sweep"], **fields: Unpack[frames.SweepRequest]
    ) -> frames.SweepAnswer: ...
    @overload
    async def ask(
        self, op: Literal["missing"], **fields: Unpack[frames.MissingRequest]
    ) -> frames.MissingAnswer: ...
    @overload
    async def ask(
        self, op: Literal["read"], **fields: Unpack[frames.ReadRequest]
    ) -> frames.ReadAnswer: ...
    @overload
    async def ask(
        self, op: Literal["write"], **fields: Unpack[frames.WriteRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["walk"], **fields: Unpack[frames.PathRequest]
    ) -> frames.WalkAnswer: ...
    @overload
    async def ask(
        self, op: Literal["remove"], **fields: Unpack[frames.RemoveRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["track"], **fields: Unpack[frames.TrackRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["changes"], **fields: Unpack[frames.ChangesRequest]
    ) -> frames.ChangesAnswer: ...
    @overload
    async def ask(
        self, op: Literal["survivors"], **fields: Unpack[frames.SweepRequest]
    ) -> frames.SurvivorsAnswer: ...
    @overload
    async def ask(self, op: Literal["count"]) -> frames.CountAnswer: ...
    @overload
    async def ask(
        self, op: Literal["scratch"], **fields: Unpack[frames.AsUser]
    ) -> frames.PathAnswer: ...
    @overload
    async def ask(
        self, op: Literal["enter"], **fields: Unpack[frames.PathRequest]
    ) -> frames.PathAnswer: ...
    @overload
    async def ask(
        self, op: Literal["hosts"], **fields: Unpack[frames.HostsRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["drain"], **fields: Unpack[frames.ChannelRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["ports"], **fields: Unpack[frames.PortsRequest]
    ) -> frames.PortsAnswer: ...
    @overload
    async def ask(
        self, op: Literal["dial"], **fields: Unpack[frames.DialRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["listen"], **fields: Unpack[frames.ListenRequest]
    ) -> frames.ListenAnswer: ...
    @overload
    async def ask(
        self, op: Literal["digests"], **fields: Unpack[frames.DigestsRequest]
    ) -> frames.DigestsAnswer: ...
    @overload
    async def ask(
        self, op: Literal["watch"], **fields: Unpack[frames.WatchRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["used"], **fields: Unpack[frames.UsedRequest]
    ) -> frames.UsedAnswer: ...
    @overload
    async def ask(
        self, op: Literal["attributes"], **fields: Unpack[frames.AttributesRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["special"], **fields: Unpack[frames.SpecialRequest]
    ) -> frames.Empty: ...
    @overload
    async def ask(
        self, op: Literal["times"], **fields: Unpack[frames.TimesRequest]
    ) -> frames.TimesAnswer: ...
    async def ask(self, op: str, **fields: object) -> object:
        """Send a request and return its answer. Raises `OperationFailed` or `SandboxLost`."""
        answer = _FirstFrame()
        id = self.attach(answer)
        try:
            self._queue({"id": id, "op": op, **fields})
            return self._raise_if_failed(await answer.wait())
        finally:
            self.forget_channel(id)

    async def hello(self) -> frames.HelloFrame:
        """Wait for the supervisor to start, and return its first frame."""
        return cast(frames.HelloFrame, self._raise_if_failed(await self._hello.wait()))

    def _queue(self, request: dict[str, object], delay: float = 0.0) -> None:
        # Requests that are queued together are written together, which on Vercel saves API calls.
        if not self.lost:
            numbered = {"n": next(self._request_numbers), **request}
            self._outbox.append(json.dumps(numbered).encode() + b"\n")
            self._posted.set()
            self._write_within(delay)

    def _write_within(self, seconds: float) -> None:
        if self._outbox:
            self._holding.deadline = min(self._holding.deadline, anyio.current_time() + seconds)

    def _raise_if_failed(self, frame: Frame) -> Frame:
        if frame["t"] == "lost":
            self.check()
        if frame["t"] == "error":
            self.check_descriptors(frame)
            raise OperationFailed(frame["message"], missing=frame["cause"] == "missing")
        return frame
