"""The stream to a supervisor on Vercel: stdin by request, and stdout from a log that may be cut and replayed."""

import subprocess
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import httpx2
from anyio.abc import ByteStream
from vercel.sandbox import Process, SandboxError, SandboxRuntimeSession

from vercel_eval.backends import debian
from vercel_eval.backends.vercel.api import translated
from vercel_eval.backends.vercel.dockerfile import ENTER
from vercel_eval.errors import Fault
from vercel_eval.sandbox.boot import portable
from vercel_eval.text import clip

MAX_REOPENS = 8  # in a row with nothing new

_LAUNCH = f"""set -e
{debian.AS_ROOT}
[ ! -f {ENTER} ] || exec $root unshare --mount sh {ENTER} "$@"
{{
  {debian.ENSURE_PYTHON}
  for folder in /workspace /opt/image; do
    [ -w $folder ] || {{ $root mkdir -p $folder; $root chown "$(id -u)" $folder; }}
  done
}} </dev/null >&2
cd /workspace
export IMAGE_PREFIX=/opt/image
exec python3 "$@"
"""


class SupervisorStream(ByteStream):
    """Yields whole lines only. After a replay `Link` drops the repeats by their numbers."""

    def __init__(
        self, session: SandboxRuntimeSession, process: Process, on_life: Callable[[], Awaitable[None]]
    ) -> None:
        self._session, self._writer, self._reader = session, process, process
        self._on_life = on_life
        self._seen = self._most_seen = self._reopens = 0

    @classmethod
    async def open(cls, session: SandboxRuntimeSession, on_life: Callable[[], Awaitable[None]]) -> "SupervisorStream":
        boot = portable()
        with translated("start the supervisor"):
            process = await session.create_process(
                "sh", ["-c", _LAUNCH, "sh", *boot.arguments], cwd="/", stdin=subprocess.PIPE
            )
        stream = cls(session, process, on_life)
        with suppress(anyio.BrokenResourceError):  # it has ended already, and `receive` will say why
            await stream.send(boot.program)
        return stream

    async def receive(self, max_bytes: int = 65536) -> bytes:
        while True:
            line = ""
            with suppress(SandboxError, httpx2.HTTPError):  # the process's status says what happened
                line = await self._reader.stdout.readline() if self._reader.stdout else ""
            if line.endswith("\n"):
                self._seen += 1
                if self._seen > self._most_seen:
                    self._most_seen, self._reopens = self._seen, 0
                    await self._on_life()
                return line.encode()
            await self._reopen()

    async def _reopen(self) -> None:
        with translated("reach the sandbox, whose lifetime may have run out"):
            fresh = await self._session.get_process(self._writer.id)
            if fresh.returncode is not None:
                said = await fresh.stderr.read() if fresh.stderr else ""
                raise Fault(f"its supervisor exited with {fresh.returncode}. {clip(said.strip(), 2000)}".strip())
        self._reopens += 1
        if self._reopens > MAX_REOPENS:
            raise Fault(f"its output was cut {MAX_REOPENS} times in a row")
        await self.aclose()
        self._reader, self._seen = fresh, 0

    async def send(self, item: bytes) -> None:
        with translated("write to the sandbox"):
            if self._writer.stdin:
                await self._writer.stdin.send(item)

    async def send_eof(self) -> None:
        with translated("close the sandbox's input"):
            if self._writer.stdin:
                await self._writer.stdin.aclose()

    async def aclose(self) -> None:
        """Makes no request: the supervisor ends with its sandbox."""
        for reader in (self._reader.stdout, self._reader.stderr):
            if reader:
                await reader.aclose()
