"""The runner's end of the stream to a supervisor: frames, and the channels that share them."""

import itertools
import json
import logging
from typing import Any, Protocol

import anyio
from anyio.abc import ByteStream

from vercel_eval.errors import Fault, explain
from vercel_eval.text import clip

MAX_FRAME = 64 * 2**20

Frame = dict[str, Any]

# When a read of a Unix socket is cancelled just as it can go on, anyio wakes it twice. That is harmless, but logged.
logging.getLogger("asyncio").addFilter(lambda record: "in callback Future.set_result(" not in record.getMessage())


class Lost(Fault):
    """The sandbox, or the stream to it, is gone."""


class Declined(Exception):
    """The supervisor could not do one thing, such as open a file. The sandbox is sound."""

    def __init__(self, message: str, missing: bool = False) -> None:
        super().__init__(message)
        self.missing = missing


class Channel(Protocol):
    def feed(self, frame: Frame) -> None:
        """Take a frame. One of type `lost` is the last."""


class Decoder:
    """Turns chunks of the stream into frames. Repeats are dropped; a gap or a damaged frame raises ValueError."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._count = 0

    def feed(self, chunk: bytes) -> list[Frame]:
        self._buffer += chunk
        if len(self._buffer) > MAX_FRAME:
            raise ValueError(f"a frame is past the limit of {MAX_FRAME // 2**20} MiB")
        if b"\n" not in chunk:
            return []
        *lines, self._buffer = self._buffer.split(b"\n")
        frames = []
        for line in lines:
            try:
                frame = json.loads(line)
                whole = type(frame["n"]) is int and type(frame["id"]) is int and isinstance(frame["t"], str)
            except (ValueError, KeyError, TypeError, RecursionError):
                whole = False
            if not whole:
                raise ValueError(f"this is no frame: {clip(line.decode(errors='replace'), 300)}")
            if frame["n"] > self._count + 1:
                raise ValueError(f"frame {self._count + 1} is missing")
            if frame["n"] > self._count:
                self._count += 1
                frames.append(frame)
        return frames


class _Answer:
    def __init__(self) -> None:
        self.arrived = anyio.Event()
        self.frame: Frame = {}

    def feed(self, frame: Frame) -> None:
        if not self.arrived.is_set():
            self.frame = frame
            self.arrived.set()


class Link:
    """`pump` alone touches the stream, so that no caller's timeout ever cancels a read or tears a frame."""

    def __init__(self, name: str, stream: ByteStream) -> None:
        self.name = name
        self.lost: str | None = None
        self._stream = stream
        self._ids = itertools.count(1)
        self._hello = _Answer()
        self._channels: dict[int, Channel] = {0: self._hello}
        self._outbox: list[bytes] = []
        self._posted = anyio.Event()
        self._pumping = anyio.CancelScope(shield=True)
        self._closed = anyio.Event()

    async def pump(self) -> None:
        try:
            with self._pumping:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write)
                    await self._read()
                    tasks.cancel_scope.cancel()
            self._lose("the connection was closed")
        finally:
            with anyio.move_on_after(10, shield=True):
                await self._stream.aclose()
            self._closed.set()

    def abandon(self) -> None:
        self._pumping.cancel()

    async def aclose(self) -> None:
        self.abandon()
        await self._closed.wait()

    async def _read(self) -> None:
        decoder = Decoder()
        try:
            async for chunk in self._stream:
                for frame in decoder.feed(chunk):
                    if channel := self._channels.get(frame["id"]):
                        channel.feed(frame)
            self._lose("its supervisor has ended")
        except Exception as error:  # whatever a transport raises, the sandbox is out of reach
            self._lose("its supervisor has ended" if isinstance(error, anyio.BrokenResourceError) else explain(error))

    async def _write(self) -> None:
        try:
            while True:
                await self._posted.wait()
                self._posted = anyio.Event()
                batch, self._outbox = self._outbox, []
                await self._stream.send(b"".join(batch))
        except anyio.BrokenResourceError:
            return  # the reader will hear why
        except Exception as error:
            self._lose(explain(error))

    def _lose(self, reason: str) -> None:
        self.lost = self.lost or f"lost sandbox `{self.name}`: {reason}"
        for channel in list(self._channels.values()):
            channel.feed({"t": "lost"})

    def check(self) -> None:
        if self.lost:
            raise Lost(self.lost)

    def attach(self, channel: Channel, id: int | None = None) -> int:
        self.check()
        id = id or next(self._ids)
        self._channels[id] = channel
        return id

    def detach(self, id: int) -> None:
        self._channels.pop(id, None)

    def post(self, op: str, id: int = 0, **fields: Any) -> None:
        """Queue a request. What is queued together travels together, which on Vercel saves API calls."""
        if not self.lost:
            self._outbox.append(json.dumps({"id": id, "op": op, **fields}).encode() + b"\n")
            self._posted.set()

    async def ask(self, op: str, **fields: Any) -> Frame:
        answer = _Answer()
        id = self.attach(answer)
        try:
            self.post(op, id, **fields)
            return await self._outcome(answer)
        finally:
            self.detach(id)

    async def hello(self) -> Frame:
        return await self._outcome(self._hello)

    async def _outcome(self, answer: _Answer) -> Frame:
        await answer.arrived.wait()
        if answer.frame["t"] == "lost":
            self.check()
        if answer.frame["t"] == "error":
            raise Declined(answer.frame["message"], answer.frame["missing"])
        return answer.frame
