"""Things in a sandbox that last longer than one request: connections and processes."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass

import anyio
from anyio.abc import ByteStream

from vercel_eval.errors import Fault
from vercel_eval.sandbox.link import Frame, Link
from vercel_eval.text import cut_mark

MAX_UNREAD = 64 * 2**20
_PIECE = 256 * 1024

Listener = Callable[[int, bytes], None]  # gets 1 or 2, for stdout or stderr, and the bytes


class Pipe(ByteStream):
    """A TCP connection in the sandbox, or a process's stdin and stdout."""

    def __init__(self, link: Link, id: int | None = None) -> None:
        self.id = link.attach(self, id)
        self._link = link
        self._unread = bytearray()
        self._changed = anyio.Event()
        self._ended = self._eof_sent = False

    def feed(self, frame: Frame) -> None:
        if frame["t"] == "data" and not self._ended and len(self._unread) < MAX_UNREAD:
            self._unread += b64decode(frame["data"])
        else:
            self._ended = True
        self._changed.set()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        await anyio.lowlevel.checkpoint()
        while not self._unread:
            if self._ended:
                raise anyio.EndOfStream
            self._changed = anyio.Event()
            await self._changed.wait()
        data = bytes(self._unread[:max_bytes])
        del self._unread[:max_bytes]
        return data

    async def send(self, item: bytes) -> None:
        for start in range(0, len(item), _PIECE):
            self._link.post("send", to=self.id, data=b64encode(item[start : start + _PIECE]).decode())

    async def send_eof(self) -> None:
        if not self._eof_sent:
            self._eof_sent = True
            self._link.post("end", to=self.id)

    async def aclose(self) -> None:
        await self.send_eof()
        self._link.detach(self.id)
        self.feed({"t": "exit"})


@dataclass(frozen=True)
class Output:
    stdout: str
    stderr: str
    exit_code: int | None  # None while the command runs
    timed_out: bool
    truncated: bool


class Process:
    """With `raw`, stdin and stdout are the uncapped `pipe`. Otherwise stdin is at its end from the start."""

    def __init__(self, link: Link, *, raw: bool, listener: Listener | None) -> None:
        self.pipe = Pipe(link)
        self.id = link.attach(self, self.pipe.id)
        self.exit_code: int | None = None
        self._link, self._raw, self._listener = link, raw, listener
        self._heads = {1: bytearray(), 2: bytearray()}
        self._overflow: dict[str, tuple[int, str]] = {}
        self._last: Frame = {}
        self._ended = anyio.Event()

    def feed(self, frame: Frame) -> None:
        if frame["t"] != "data":
            self._last = frame
            self.exit_code = frame.get("code")
            self._overflow = frame.get("overflow", self._overflow)
            self.flush()
            self.pipe.feed(frame)
            self._link.detach(self.id)
            self._ended.set()
        elif self._raw and frame["stream"] == 1:
            self.pipe.feed(frame)
        else:
            data = b64decode(frame["data"])
            self._heads[frame["stream"]] += data
            if self._listener:
                self._listener(frame["stream"], data)

    def _rest(self, stream: int) -> bytes:
        dropped, tail = self._overflow.get(str(stream), (0, ""))
        return (cut_mark(dropped, "bytes").encode() if dropped else b"") + b64decode(tail)

    def flush(self) -> None:
        """Hand the listener the tails of streams that went past their limit. It hears nothing after this."""
        listener, self._listener = self._listener, None
        for stream in (1, 2):
            if listener and (rest := self._rest(stream)):
                listener(stream, rest)

    @property
    def output(self) -> Output:
        stdout, stderr = ((self._heads[stream] + self._rest(stream)).decode(errors="replace") for stream in (1, 2))
        truncated = any(dropped for dropped, _ in self._overflow.values())
        return Output(stdout, stderr, self.exit_code, self._last.get("timed_out", False), truncated)

    async def peek(self) -> Output:
        """The output so far, with the newest tail."""
        if not self._ended.is_set():
            answer = await self._link.ask("peek", to=self.id)
            self._overflow = self._overflow if self._ended.is_set() else answer["overflow"]
        return self.output

    async def wait(self) -> Output:
        await self._ended.wait()
        if self._last["t"] == "lost":
            self._link.check()
        if self._last["t"] == "error":
            raise Fault(f"sandbox `{self._link.name}` cannot start a command: {self._last['message']}")
        return self.output

    def kill(self) -> None:
        """Stop the command and all that it started."""
        self._link.post("kill", to=self.id)
