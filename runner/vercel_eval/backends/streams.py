"""Streams to a supervisor that a child process of the runner carries."""

from dataclasses import dataclass

import anyio
from anyio.abc import ByteStream, Process

from vercel_eval.errors import Fault
from vercel_eval.text import clip

STDERR_TIMEOUT = 2.0


async def read_final_stderr(process: Process | None) -> str:
    """Return what a process that is ending has written to stderr."""
    said = b""
    if process and process.stderr:
        with anyio.move_on_after(STDERR_TIMEOUT):
            async for chunk in process.stderr:
                said += chunk
    return clip(said.decode(errors="replace").strip(), 2000)


@dataclass
class StreamWithStderr(ByteStream):
    """A stream that, at its end, raises `Fault` with anything that `process` wrote to stderr.

    That is how the user learns why a supervisor could not start.
    """

    stream: ByteStream
    process: Process | None

    async def receive(self, max_bytes: int = 65536) -> bytes:
        try:
            return await self.stream.receive(max_bytes)
        except (anyio.EndOfStream, anyio.BrokenResourceError):
            said = await read_final_stderr(self.process)
            if said:
                raise Fault(said) from None
            raise

    async def send(self, item: bytes) -> None:
        await self.stream.send(item)

    async def send_eof(self) -> None:
        await self.stream.send_eof()

    async def aclose(self) -> None:
        await self.stream.aclose()
