"""Reports the stderr of the child process behind a supervisor's stream, when the stream ends."""

from dataclasses import dataclass

import anyio
from anyio.abc import ByteStream, Process

from vercel_eval.errors import Fault
from vercel_eval.text import clip

STDERR_TIMEOUT = 2.0  # seconds; stderr does not end if the process is in fact still running


async def read_final_stderr(process: Process | None) -> str:
    """Return what a process that is ending has written to stderr."""
    stderr = b""
    if process and process.stderr:
        with anyio.move_on_after(STDERR_TIMEOUT):
            async for chunk in process.stderr:
                stderr += chunk
    return clip(stderr.decode(errors="replace").strip(), 2000)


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
            stderr = await read_final_stderr(self.process)
            if stderr:
                raise Fault(stderr) from None
            raise

    async def send(self, item: bytes) -> None:
        await self.stream.send(item)

    async def send_eof(self) -> None:
        await self.stream.send_eof()

    async def aclose(self) -> None:
        await self.stream.aclose()
