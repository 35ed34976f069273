"""A sandbox's connections take only so many of the runner's descriptors, and so much memory."""

import select
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from anyio.abc import SocketAttribute

from vercel_eval.sandbox import tunnel

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def exposed(open_factory):
    """Yield a sandbox, a port in it, and the listener that the port leads to."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, anyio.fail_after(120):
        path = Path(folder) / "socket"
        async with open_factory() as factory, await anyio.create_unix_listener(path) as listener:
            box = await factory.create()
            async with tunnel.forward_sandbox_port(box, path) as port:
                yield box, port, listener


async def test_a_connection_waits_until_an_earlier_one_has_ended(open_factory, monkeypatch):
    monkeypatch.setattr(tunnel, "MAX_SERVED", 1)
    async with exposed(open_factory) as (box, port, listener):
        await box.dial(port)  # silent, so it takes no turn
        await (await box.dial(port)).send(b"first")
        async with await listener.accept() as first:
            later = await box.dial(port)
            await later.send(b"second")
            await box.run(["true"])  # by its end, the runner has heard of the second
            await anyio.wait_all_tasks_blocked()
            waiting, _, _ = select.select([listener.extra(SocketAttribute.raw_socket)], [], [], 0)
            assert not waiting
            assert await first.receive() == b"first"
        async with await listener.accept() as second:
            assert await second.receive() == b"second"
        assert [chunk async for chunk in later] == []


async def test_a_connection_that_sends_too_much_is_cut_off_and_the_next_is_not(
    open_factory, monkeypatch
):
    monkeypatch.setattr(tunnel, "MAX_RECEIVED", 200_000)
    async with exposed(open_factory) as (box, port, listener):
        for size, arrives_whole in ((1_000_000, False), (140_000, True)):
            client = await box.dial(port)
            await client.send(b"x" * size)
            await client.send_eof()
            async with await listener.accept() as server:
                received = b"".join([chunk async for chunk in server])
            assert (len(received) == size) == arrives_whole
            assert [chunk async for chunk in client] == []
