"""One command, seen from outside its sandbox: its pipes, its output so far and its exit."""

import asyncio
import codecs
import fcntl
import os
import secrets
import time

from .rules import Refusal, between, require


class Command:
    def __init__(self, body, cwd, session):
        self.id = f"cmd_{secrets.token_hex(12)}"
        self.fields = {
            "id": self.id,
            "name": body["command"],
            "args": body.get("args", []),
            "cwd": cwd,
        }
        self.fields |= {"sessionId": session, "startedAt": int(time.time() * 1000)}
        self.loop = asyncio.get_running_loop()
        self.started = self.loop.create_future()
        self.changed, self.writing = asyncio.Event(), asyncio.Lock()
        self.output, self.exit, self.over = [], None, False
        self.stdin, self.written, self.readers = None, 0, {}
        if body.get("attachStdin"):
            source, self.stdin = os.pipe()
            os.set_blocking(self.stdin, False)
        else:
            source = os.open(os.devnull, os.O_RDONLY)
        self.child_ends = [source]
        for stream in ("stdout", "stderr"):
            our_end, child_end = os.pipe()
            os.set_blocking(our_end, False)
            self.child_ends.append(child_end)
            self.readers[our_end] = stream, codecs.getincrementaldecoder("utf-8")("replace")
            self.loop.add_reader(our_end, self.read, our_end)

    def wire(self):
        return {"command": {**self.fields, "exitCode": self.exit}}

    def notify(self):
        self.changed.set()
        self.changed = asyncio.Event()

    def read(self, fd, last=False):
        stream, decoder = self.readers[fd]
        try:
            data = os.read(fd, fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ))
        except BlockingIOError:
            data = None
        if not self.over and (text := decoder.decode(data or b"", last or data == b"")):
            self.output.append({"stream": stream, "data": text})
            self.notify()
        if data == b"":
            self.loop.remove_reader(fd)
            os.close(fd)
            del self.readers[fd]

    def finish(self, exit):
        """`exit` is None if the sandbox went away first. What background children print later is discarded."""
        for fd in list(self.readers):
            self.read(fd, last=True)
        self.exit, self.over = exit, True
        self.close_stdin()
        self.notify()

    def close_stdin(self):
        if self.stdin is not None:
            self.loop.remove_writer(self.stdin)
            os.close(self.stdin)
            self.stdin = None

    async def write(self, data, offset, close):
        async with self.writing:
            offset = self.written if offset is None else offset
            require(
                between(offset, 0, self.written),
                f"offset is beyond the {self.written} bytes written",
            )
            resent = (data or close) and self.written and offset + len(data) <= self.written
            unavailable = Refusal(
                400, "command_stdin_unavailable", "stdin is not attached or is closed"
            )
            if self.stdin is None and (self.over or not resent):
                raise unavailable
            while rest := data[self.written - offset :]:
                if self.stdin is None:
                    raise unavailable
                try:
                    self.written += os.write(self.stdin, rest)
                except BlockingIOError:
                    self.loop.add_writer(self.stdin, self.notify)
                    await self.changed.wait()
                    if self.stdin is not None:
                        self.loop.remove_writer(self.stdin)
                except BrokenPipeError:
                    self.close_stdin()
            if close:
                self.close_stdin()

    async def wait(self):
        while not self.over:
            await self.changed.wait()

    async def follow(self, cap=None):
        """Replays the output so far, or its last `cap` characters, and then yields what is new."""
        sent = 0
        excess = sum(len(record["data"]) for record in self.output) - cap if cap else 0
        while excess > 0:
            record = self.output[sent]
            if len(record["data"]) > excess:
                yield record | {"data": record["data"][excess:]}
            excess -= len(record["data"])
            sent += 1
        while sent < len(self.output) or not self.over:
            if sent < len(self.output):
                yield self.output[sent]
                sent += 1
            else:
                await self.changed.wait()
        if self.exit is None:
            yield {
                "stream": "error",
                "data": {"code": "sandbox_stream_closed", "message": "the sandbox stopped"},
            }
