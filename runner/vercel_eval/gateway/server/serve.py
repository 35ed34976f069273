"""Serves the gateway over streamable HTTP, on a port in the agent's sandbox."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.server.lowlevel import Server
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vercel_eval.gateway.error_collector import ErrorCollector
from vercel_eval.gateway.server.asgi import replay_body, serve_on_socket
from vercel_eval.gateway.server.handlers import mcp_server
from vercel_eval.gateway.server.notifications import NotificationForwarder
from vercel_eval.gateway.server.request_broker import RequestBroker
from vercel_eval.gateway.tools import Gateway
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.sandbox.tunnel import forward_sandbox_port, new_socket_path

MAX_REQUEST = 16 * 2**20  # a request is held in memory whole
_MAX_HANDSHAKE = 2**16  # a handshake is short, so a longer request need not be parsed to find out


@asynccontextmanager
async def serve(gateway: Gateway, sandbox: Sandbox) -> AsyncIterator[str]:
    """Serve the gateway during the block, and yield its URL inside `sandbox`.

    A fault in a tool call cancels the block and is raised from it.
    """
    block = anyio.CancelScope()
    errors = ErrorCollector(on_error=block.cancel)
    path = new_socket_path(sandbox.id)
    try:
        with errors.active():
            async with anyio.create_task_group() as tasks:
                broker = RequestBroker(tasks)
                notifications = NotificationForwarder(gateway)
                for server in gateway.mcp_servers.values():
                    server.on_request = broker.ask_agent
                tasks.start_soon(notifications.deliver)
                async with (
                    _http_app(mcp_server(gateway, broker, notifications)) as app,
                    serve_on_socket(app, path, MAX_REQUEST),
                    forward_sandbox_port(sandbox, path) as port,
                ):
                    with block:
                        yield f"http://127.0.0.1:{port}/mcp"
                tasks.cancel_scope.cancel()
    finally:
        for server in gateway.mcp_servers.values():
            server.on_request = server.on_notification = None
        # A fault matters more than whatever else ended the block, even the agent's time limit.
        errors.check()


@asynccontextmanager
async def _http_app(server: Server[Any]) -> AsyncIterator[ASGIApp]:
    """Yield an app that answers each request in the form that its client expects.

    A client that returns its session's id, or speaks 2026-07-28, can be sent event streams. Any
    other may be a few lines of script, and gets plain JSON with no handshake needed.
    """
    plain = server.streamable_http_app(
        stateless_http=True, json_response=True, max_request_body_size=MAX_REQUEST
    )
    plain_manager = server.session_manager
    streaming = server.streamable_http_app(
        session_idle_timeout=None, max_request_body_size=MAX_REQUEST
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        body = (await receive())["body"]  # `serve_on_socket` gives the body in one piece
        receive = replay_body(body, receive)
        accept = headers.get("accept", "")
        is_stateless = headers.get("mcp-protocol-version") in MODERN_PROTOCOL_VERSIONS
        if "mcp-session-id" in headers or (is_stateless and "text/event-stream" in accept):
            await streaming(scope, receive, send)
        elif "text/event-stream" in accept and _is_handshake(body):
            await streaming(scope, receive, _as_plain_json(send))
        else:
            await plain(scope, receive, send)

    async with plain_manager.run(), server.session_manager.run():
        yield app


def _is_handshake(body: bytes) -> bool:
    if len(body) <= _MAX_HANDSHAKE:
        with suppress(ValueError, RecursionError):
            match json.loads(body):
                case {"method": "initialize"}:
                    return True
    return False


def _as_plain_json(send: Send) -> Send:
    """Return a `send` that turns a stream of one event into that event's data."""
    is_stream = False
    stream = bytearray()

    async def convert(message: Message) -> None:
        nonlocal is_stream
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            is_stream = headers.get("content-type", "").startswith("text/event-stream")
            if is_stream:
                headers["content-type"] = "application/json"
        elif is_stream:
            stream.extend(message.get("body", b""))
            if message.get("more_body"):
                return
            data = [line[5:] for line in stream.splitlines() if line.startswith(b"data:")]
            message = {"type": "http.response.body", "body": b"".join(data).strip()}
        await send(message)

    return convert
