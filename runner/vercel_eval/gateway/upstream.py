"""The MCP client of one service, over its sandbox's stream."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import anyio
import httpx2
from anyio.abc import ByteStream, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCMessage, jsonrpc_message_adapter

from vercel_eval.errors import Fault, explain
from vercel_eval.gateway.encoding import encodable_data
from vercel_eval.gateway.tools import Tool, ToolResult
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.sandbox.tunnel import forward
from vercel_eval.text import parse_json

MAX_MESSAGE = 16 * 2**20
MAX_PAGES = 1000

Transport = AbstractAsyncContextManager[Any]

# The SDK logs tracebacks for what is reported here as a result or a fault.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())


def _parse(line: bytes) -> JSONRPCMessage:
    try:
        return jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError:  # pydantic refuses text that was cut within a character, and the call would never be answered
        mended = encodable_data(parse_json(line.decode(errors="replace")))
        return jsonrpc_message_adapter.validate_python(mended, by_name=False)


@asynccontextmanager
async def over_stdio(pipe: ByteStream, stray: Callable[[bytes], None]) -> AsyncIterator[Any]:
    """`stray` gets the lines that are not MCP, such as a server's debugging prints."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        lines = BufferedByteReceiveStream(pipe)
        strays = 0
        with to_client:
            while True:
                try:
                    line = await lines.receive_until(b"\n", MAX_MESSAGE)
                    await to_client.send(SessionMessage(_parse(line)))
                except ValueError:
                    if (strays := strays + 1) <= 1000:
                        stray(line[:1000] + b"\n")
                except anyio.DelimiterNotFound:
                    stray(f"a message is past the limit of {MAX_MESSAGE // 2**20} MiB\n".encode())
                    return
                except (anyio.IncompleteRead, anyio.BrokenResourceError):
                    return

    async def write() -> None:
        with from_client:
            async for each in from_client:
                await pipe.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    with incoming, outgoing:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def http_client(sandbox: Sandbox, port: int) -> AsyncIterator[httpx2.AsyncClient]:
    """With no time limit of its own: the step's limit is the only one."""
    async with forward(sandbox, port) as path:
        # A connection is never reused: on a slow link the server's idle timer could close it under a request.
        limits = httpx2.Limits(max_keepalive_connections=0)
        transport = httpx2.AsyncHTTPTransport(
            uds=path, verify=False, limits=limits
        )  # no TLS here, so load no certificates
        address = f"http://127.0.0.1:{port}"
        async with httpx2.AsyncClient(
            base_url=address, transport=transport, timeout=None, follow_redirects=True
        ) as client:
            yield client


@asynccontextmanager
async def over_http(sandbox: Sandbox, port: int, path: str) -> AsyncIterator[Any]:
    async with (
        http_client(sandbox, port) as client,
        streamable_http_client(
            f"http://127.0.0.1:{port}{path}",
            http_client=client,
            terminate_on_close=False,
            max_sse_event_size=MAX_MESSAGE,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


class Upstream:
    def __init__(self, service: str, sandbox: Sandbox) -> None:
        self.tools: Sequence[Tool] = ()
        self.unanswered = 0  # calls that are under way, or that were given up on
        self._service, self._sandbox = service, sandbox
        self._client: Client | None = None
        self._ended = "the connection is closed"

    async def hold(self, transport: Transport, scope: anyio.CancelScope, *, task_status: TaskStatus[None]) -> None:
        """Connect, list the tools, and keep the connection until `scope` is cancelled."""
        try:
            # The handshake that 1.x and 2.x servers share; probing for the newer one fills a 1.x server's log.
            with scope:
                async with Client(transport, mode="legacy", cache=None, validate_tool_results=False) as client:
                    self.tools = await self._list(client)
                    self._client = client
                    task_status.started()
                    await anyio.sleep_forever()
        except Exception as error:
            if self._client is None:
                self._sandbox.link.check()
                raise Fault(f"the MCP handshake with `{self._service}` failed: {explain(error)}") from None
            self._ended = explain(error)
        finally:
            self._client = None

    async def _list(self, client: Client) -> list[Tool]:
        tools, cursor = [], None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                tools.append(
                    Tool(f"{self._service}.{tool.name}", tool.model_dump(mode="json", by_alias=True, exclude_none=True))
                )
            if not (cursor := page.next_cursor):
                return tools
        raise Fault(f"its tool list is past the limit of {MAX_PAGES} pages")

    async def call(self, tool: str, args: Mapping[str, Any]) -> ToolResult:
        self.unanswered += 1
        result = await self._call(tool, args)
        self.unanswered -= 1
        return result

    async def _call(self, tool: str, args: Mapping[str, Any]) -> ToolResult:
        try:
            if self._client is None:
                raise Fault(self._ended)
            result = await self._client.call_tool(tool.partition(".")[2], encodable_data(args))
        except Exception as error:  # a protocol error or a dead server, which the agent may have caused
            await self._sandbox.link.ask("ping")
            return ToolResult(f"`{tool}` failed: {explain(error)}", is_error=True)
        content = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        text = "\n".join(
            block.get("text", block.get("resource", {}).get("text", f"[{block['type']}]")) for block in content
        )
        return ToolResult(text, result.is_error, result.structured_content, content)
