"""The gateway as an MCP server, for an agent that lives in a sandbox."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server

from vercel_eval.gateway.tools import Gateway
from vercel_eval.records.transcript import dotted_name, wire_name
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.sandbox.tunnel import expose, new_socket_path
from vercel_eval.version import __version__

MAX_REQUEST = 16 * 2**20
_IDLE = 7 * 24 * 3600  # in effect never: on a slow link an idle timer could close a connection under a request

# Both log a client's mistakes and hang-ups, which are the agent's affair.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("uvicorn").addHandler(logging.NullHandler())


def _mcp_server(gateway: Gateway, fail: Callable[[Exception], None]) -> Server[Any]:
    offered = {wire_name(name): tool for name, tool in gateway.tools.items()}
    listing = [types.Tool.model_validate({**tool.definition, "name": name}) for name, tool in offered.items()]

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listing)

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        name = offered[params.name].name if params.name in offered else dotted_name(params.name)
        try:
            result = await gateway.call(name, params.arguments or {}, spell=wire_name)
        except Exception as error:  # the SDK would only tell the agent, who would then be graded on a broken harness
            fail(error)
            raise
        content = list(result.content) or ([{"type": "text", "text": result.text}] if result.text else [])
        data = {} if result.data is None else {"structuredContent": result.data}
        return types.CallToolResult.model_validate({"content": content, "isError": result.is_error, **data})

    return Server("gateway", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


@asynccontextmanager
async def _listening(app: Any, path: Path) -> AsyncIterator[None]:
    """Not uvicorn's own `serve`, which takes over the process's signals and waits for requests to finish."""
    config = uvicorn.Config(
        app,
        uds=str(path),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_IDLE,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    try:
        with anyio.CancelScope(shield=True):
            await server.startup()
        yield
    finally:
        path.unlink(missing_ok=True)
        for listener in server.servers if server.started else ():
            listener.close()
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        if requests := set(server.server_state.tasks):
            for request in requests:
                request.cancel()
            with anyio.move_on_after(5, shield=True):
                await asyncio.wait(requests)


@asynccontextmanager
async def serve(gateway: Gateway, sandbox: Sandbox) -> AsyncIterator[str]:
    """The gateway's URL inside `sandbox`. A fault in a tool call cancels the block and is raised from it."""
    failures: list[Exception] = []
    block = anyio.CancelScope()

    def fail(error: Exception) -> None:
        failures.append(error)
        block.cancel()

    server = _mcp_server(gateway, fail)
    # The gateway only ever answers, so it needs neither sessions nor event streams.
    app = server.streamable_http_app(stateless_http=True, json_response=True, max_request_body_size=MAX_REQUEST)
    path = new_socket_path(sandbox.id)
    try:
        async with server.session_manager.run(), _listening(app, path), expose(sandbox, path) as port:
            with block:
                yield f"http://127.0.0.1:{port}/mcp"
    finally:
        if failures:  # whatever else ended the block, the agent's time limit included
            raise failures[0]
