"""Serves an ASGI app on a Unix socket, inside the caller's event loop."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import cast

import anyio
from hypercorn.asyncio import serve
from hypercorn.config import Config
from hypercorn.typing import ASGIFramework
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vercel_eval.errors import is_shortage
from vercel_eval.gateway.error_collector import report_error

_BACKLOG = 2048  # lets a burst of connections wait, where a full queue would refuse them
_FIRST_REQUEST_SECONDS = 600  # how long a new connection may stay silent; a link can be slow
_STOP_SECONDS = 5  # reached only by a request that does not end when it is cancelled


@asynccontextmanager
async def serve_on_socket(app: ASGIApp, path: Path, max_body: int) -> AsyncIterator[None]:
    """Serve `app` at `path` during the block, and cancel the requests in flight when it ends.

    The app gets no lifespan events, and must itself refuse a body of more than `max_body` bytes.
    Clients should be disconnected before the block ends.
    """
    ended = anyio.Event()
    # Hypercorn closes its sockets only in an orderly shutdown, so it must not be cancelled.
    shield = anyio.CancelScope(shield=True)

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        try:
            await answer(scope, receive, send)
        except Exception as error:
            # Hypercorn would tell only the client. Only a shortage on the host is sure to be the
            # runner's trouble: a bad request can cause any other error.
            if is_shortage(error):
                report_error(error)
            raise

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        body = await _read_body(receive, max_body)
        if body is None:
            return
        async with anyio.create_task_group() as request:
            request.start_soon(_cancel_when, ended, request.cancel_scope)
            await app(scope, replay_body(body, receive), send)
            request.cancel_scope.cancel()

    async def run(config: Config) -> None:
        with shield:
            # Given a trigger, Hypercorn leaves the process's signals alone.
            await serve(cast(ASGIFramework, handle), config, shutdown_trigger=ended.wait)

    async with anyio.create_task_group() as tasks:
        try:
            tasks.start_soon(run, _config(_listen_at(path)))
            yield
        finally:
            ended.set()
            shield.deadline = anyio.current_time() + _STOP_SECONDS
            path.unlink(missing_ok=True)


def _listen_at(path: Path) -> int:
    """Return the descriptor of a socket that clients can connect to before the server starts."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen(_BACKLOG)
        return listener.detach()


def _config(descriptor: int) -> Config:
    config = Config()
    config.bind = [f"fd://{descriptor}"]
    config.backlog = _BACKLOG
    config.errorlog = None  # it would log a client's mistakes and hang-ups
    # A connection serves one request. Hypercorn closes an idle connection only by its timer, even
    # after the client has left: a long timer would pile up descriptors, and on a slow link a short
    # timer could close a connection just as a request is sent.
    config.keep_alive_max_requests = 1
    config.keep_alive_timeout = _FIRST_REQUEST_SECONDS
    return config


async def _read_body(receive: Receive, limit: int) -> bytes | None:
    """Read a request to its end, keeping just over `limit` bytes. None if the client has left.

    If an app answers a large request without reading it, the client would never get the answer.
    """
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        if len(body) <= limit:
            body += message["body"]
        if not message.get("more_body"):
            return bytes(body)


def replay_body(body: bytes, receive: Receive) -> Receive:
    """Return a `receive` that first gives the body that was already read."""
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        if unread:
            return unread.pop()
        return await receive()

    return replay


async def _cancel_when(event: anyio.Event, scope: anyio.CancelScope) -> None:
    await event.wait()
    scope.cancel()
