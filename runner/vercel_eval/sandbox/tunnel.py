"""Joins a sandbox's loopback to a private Unix socket on the host, which any HTTP library can use."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteStream

from vercel_eval.paths import socket_dir
from vercel_eval.sandbox.link import Declined, Lost
from vercel_eval.sandbox.session import Sandbox

_HANGUPS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError, Declined, Lost)


def new_socket_path(owner: str) -> Path:
    """Named after a sandbox, so that removing the sandbox after a crash can remove this too."""
    return socket_dir() / f"{owner}.{secrets.token_hex(4)}"


async def _splice(one: ByteStream, other: ByteStream) -> None:
    async def copy(source: ByteStream, sink: ByteStream) -> None:
        try:
            async for chunk in source:
                await sink.send(chunk)
            await sink.send_eof()
        except _HANGUPS:
            both.cancel_scope.cancel()

    async with one, other, anyio.create_task_group() as both:
        both.start_soon(copy, one, other)
        both.start_soon(copy, other, one)


@asynccontextmanager
async def forward(sandbox: Sandbox, port: int) -> AsyncIterator[str]:
    """A socket path that leads to `port` in the sandbox."""

    async def carry(client: ByteStream) -> None:
        async with client:
            with suppress(*_HANGUPS):
                await _splice(client, await sandbox.dial(port))

    path = new_socket_path(sandbox.id)
    try:
        async with await anyio.create_unix_listener(path) as listener, anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, carry)
            yield str(path)
            tasks.cancel_scope.cancel()
    finally:
        path.unlink(missing_ok=True)
