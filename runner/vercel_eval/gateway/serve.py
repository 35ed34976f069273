"""The gateway as an MCP server, for an agent that lives in a sandbox."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from vercel_eval.gateway.breakdown import Watch
from vercel_eval.gateway.handlers import mcp_server
from vercel_eval.gateway.listener import listening
from vercel_eval.gateway.news import News
from vercel_eval.gateway.questions import Desk
from vercel_eval.gateway.routing import MAX_REQUEST, http_app
from vercel_eval.gateway.tools import Gateway
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.sandbox.tunnel import expose, new_socket_path


@asynccontextmanager
async def serve(gateway: Gateway, sandbox: Sandbox) -> AsyncIterator[str]:
    """Serve the gateway during the block, and yield its URL inside `sandbox`.

    A fault in a tool call cancels the block and is raised from it.
    """
    block = anyio.CancelScope()
    watch = Watch(on_error=block.cancel)
    path = new_socket_path(sandbox.id)
    try:
        with watch.active():
            async with anyio.create_task_group() as tasks:
                desk = Desk(tasks)
                news = News(gateway)
                for server in gateway.mcp_servers.values():
                    server.ask = desk.ask
                tasks.start_soon(news.deliver)
                async with (
                    http_app(mcp_server(gateway, desk, news)) as app,
                    listening(app, path, MAX_REQUEST),
                    expose(sandbox, path) as port,
                ):
                    with block:
                        yield f"http://127.0.0.1:{port}/mcp"
                tasks.cancel_scope.cancel()
    finally:
        for server in gateway.mcp_servers.values():
            server.ask = server.hear = None
        # A fault matters more than whatever else ended the block, even the agent's time limit.
        watch.check()
