"""Joins a sandbox's loopback to a private Unix socket on the host, which any HTTP library can use."""

import os
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteStream

from vercel_eval.errors import Fault
from vercel_eval.paths import socket_dir
from vercel_eval.sandbox.channels import Pipe
from vercel_eval.sandbox.link import Declined, Frame, Lost
from vercel_eval.sandbox.session import Sandbox

_HANGUPS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError, Declined, Lost)


def new_socket_path(owner: str) -> Path:
    """Named after a sandbox, so that removing the sandbox after a crash can remove this too."""
    return socket_dir() / f"{owner}.{secrets.token_hex(4)}"


def remove_sockets(owner: str) -> None:
    folder = socket_dir()
    for name in os.listdir(folder):  # `glob` would compile a pattern for each sandbox
        if name.startswith(f"{owner}."):
            (folder / name).unlink(missing_ok=True)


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


class _Arrivals:
    def __init__(self, accept: Callable[[int], None]) -> None:
        self._accept = accept

    def feed(self, frame: Frame) -> None:
        if frame["t"] == "accept":
            self._accept(frame["channel"])


@asynccontextmanager
async def expose(sandbox: Sandbox, socket_path: Path) -> AsyncIterator[int]:
    """A port on the sandbox's loopback that leads to `socket_path`."""
    link = sandbox.link

    async def carry(client: Pipe) -> None:
        async with client:
            with suppress(*_HANGUPS):
                await _splice(client, await anyio.connect_unix(socket_path))

    def accept(id: int) -> None:
        tasks.start_soon(carry, Pipe(link, id))  # attached at once: the very next frame may be its data

    async with anyio.create_task_group() as tasks:
        channel = link.attach(_Arrivals(accept))
        try:
            try:
                answer = await link.ask("listen", channel=channel)
            except Declined as error:
                raise Fault(f"cannot open a port in sandbox `{link.name}`: {error}") from None
            yield answer["port"]
        finally:
            link.detach(channel)
            link.post("end", to=channel)
        tasks.cancel_scope.cancel()
