"""The runner's end of a service of `functions`. Nothing here imports `mcp`."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from vercel_eval.errors import Fault
from vercel_eval.gateway.functions.server import ERROR, FAULT, MAX_REPLY, RESULT, TOO_LONG
from vercel_eval.gateway.interface import (
    McpServer,
    ProgressCallback,
    RequestRejected,
    Tool,
    ToolResult,
)
from vercel_eval.gateway.tools import has_small_arguments
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.sandbox.channels import Process
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Service
from vercel_eval.text import clip

# A call that nobody waits for may go on this long after the next call has come.
_GRACE_SECONDS = 1.0
_MAX_HEADER = 64
_MAX_FAULT = 1000
_PAST_THE_LIMIT = f"past the limit of {MAX_REPLY // 2**20} MiB"

# The program comes over stdin, so no image needs it. `signatures` and `arguments` are compiled only
# when they are imported. The working directory leaves `sys.path`, since the agent may write there.
_LOADER = """\
import sys
if sys.version_info < (3, 8):
    sys.exit("`functions` needs Python 3.8 or later, and python3 is " + sys.version.split()[0])
sys.path[:] = filter(None, sys.path)
import json, os
from importlib.machinery import ModuleSpec
data = b""
while len(data) < {size}:
    data += os.read(0, {size} - len(data)) or sys.exit(1)
sources = json.loads(data)
class Importer:
    def find_spec(name, *_):
        return ModuleSpec(name, Importer, is_package=True) if name in sources else None
    def create_module(spec):
        pass
    def exec_module(module):
        exec(compile(sources[module.__name__], module.__name__, "exec"), vars(module))
sys.meta_path.insert(0, Importer)
from vercel_eval.gateway.functions.server import main
main()
"""


@cache
def _program() -> bytes:
    """The source of each module that runs in the sandbox, and of the packages around them."""
    package = "vercel_eval.gateway.functions"
    sources = dict.fromkeys(("vercel_eval", "vercel_eval.gateway", package), "")
    for name in ("server", "signatures", "arguments"):
        sources[f"{package}.{name}"] = Path(__file__).with_name(f"{name}.py").read_text("utf-8")
    return json.dumps(sources).encode()


def server_command() -> list[str]:
    """The task's own Python has its packages. `-B` keeps `__pycache__` out of the agent's work."""
    return ["python3", "-B", "-u", "-c", _LOADER.format(size=len(_program()))]


class _Ended(Exception):
    """The service's process will send no more replies."""


class FunctionsClient(McpServer):
    """Calls the functions one at a time, in a `process` that runs `server_command`.

    To the gateway it is an MCP server that has only tools, and whose tools never change.
    """

    def __init__(self, service: Service, sandbox: Sandbox, process: Process, log: str) -> None:
        super().__init__()
        self.has_unanswered_call = False
        self._service = service
        self._sandbox = sandbox.as_user(service.user)
        self._process = process
        self._log = log
        self._replies = BufferedByteReceiveStream(process.pipe)
        self._header: bytes | None = None  # of a reply whose text has not been read yet
        self._lock = anyio.Lock()
        self._tools: list[Tool] = []
        self._pid = 0

    @property
    def tools(self) -> Sequence[Tool]:
        return self._tools

    async def load(self, folder: str | None) -> None:
        """Import the file, or the package that is in the sandbox's `folder`. Raises `Fault`."""
        source = self._service.functions
        assert source
        request = {"name": source.path.name}
        if folder:
            request["folder"] = folder
        else:
            # Latin-1 carries any bytes, so the file's own encoding is for its Python to read.
            request["source"] = source.files[0].path.read_bytes().decode("latin-1")
        await self._process.pipe.send(_program())
        await self._send(request)
        try:
            kind, text = await self._receive()
        except _Ended:
            raise Fault("its Python did not start the functions") from None
        if kind != RESULT:
            raise Fault(clip(text, _MAX_FAULT) or f"the list of its tools is {_PAST_THE_LIMIT}")
        loaded = json.loads(text)
        self._pid = loaded["pid"]
        self._tools = [Tool(f"{self._service.name}.{it['name']}", it) for it in loaded["tools"]]

    async def call(
        self, tool: str, args: Mapping[str, Json], progress: ProgressCallback | None = None
    ) -> ToolResult:
        try:
            async with self._lock:
                if self.has_unanswered_call:
                    await self._end_abandoned_call()
                await self._send([tool.partition(".")[2], dict(args)])
                kind, text = await self._receive()
        except _Ended:
            await self._sandbox.ping()  # raises if it is the sandbox that has gone
            return ToolResult(f"`{tool}` failed: its service has ended", is_error=True)
        if kind == FAULT:
            raise Fault(f"`{tool}` {clip(text, _MAX_FAULT)}", at=self._service.at, logs=[self._log])
        if kind == TOO_LONG:
            text = f"the result of `{tool}` is {_PAST_THE_LIMIT}"
            if has_small_arguments(args):
                self.faults.append(text)
        return ToolResult(text, is_error=kind != RESULT)

    async def _end_abandoned_call(self) -> None:
        """Drop the reply to a call that timed out. A function that still runs is interrupted."""
        while True:
            with anyio.move_on_after(_GRACE_SECONDS):
                await self._receive()
                return
            await self._sandbox.run(["sh", "-c", f"kill -INT {self._pid}"])

    async def _send(self, request: object) -> None:
        self.has_unanswered_call = True
        await self._process.pipe.send(json.dumps(request).encode() + b"\n")

    async def _receive(self) -> tuple[str, str]:
        """Return the next reply's kind and text. Nothing is lost if the wait is cancelled."""
        try:
            if self._header is None:
                self._header = await self._replies.receive_until(b"\n", _MAX_HEADER)
            kind, size = self._header.decode().split()
            if kind not in (RESULT, ERROR, TOO_LONG, FAULT) or not 0 <= int(size) <= MAX_REPLY:
                raise ValueError
            data = await self._replies.receive_exactly(int(size))
        except anyio.IncompleteRead:
            raise _Ended from None
        except (anyio.DelimiterNotFound, ValueError):
            self._process.kill()  # something else writes to its pipe, so no reply can be trusted
            raise _Ended from None
        self._header = None
        self.has_unanswered_call = False
        return kind, data.decode(errors="replace")

    async def request(self, method: str, params: JsonObject) -> JsonObject:
        raise RequestRejected(f"`{self._service.name}` has only tools")

    async def refresh(self) -> None:
        pass

    async def declare_capabilities(self, capabilities: JsonObject) -> None:
        pass

    async def withheld_tools(self) -> list[str]:
        return []

    async def confirm_state(self, tool: str, args: Mapping[str, Json], text: str | None) -> None:
        pass
