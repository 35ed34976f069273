"""The gateway's HTTP server: it ends at once, leaves nothing behind, and keeps off the signals."""

import signal
import tempfile
from pathlib import Path

import anyio
import psutil
import pytest

from vercel_eval.gateway.server.asgi import serve_on_socket

MAX_BODY = 1000


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        yield Path(folder) / "socket"


async def tell_size(scope, receive, send):
    body = (await receive())["body"]
    status = 413 if len(body) > MAX_BODY else 200
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body", "body": b""})


def request(size):
    return b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % size + b"x" * size


async def status_of(path, size):
    """Reads until the server closes the connection."""
    async with await anyio.connect_unix(path) as client:
        await client.send(request(size))
        answer = b"".join([chunk async for chunk in client])
    return int(answer.split()[1])


def test_requests_are_answered_and_signals_are_left_alone(path):
    async def main():
        before = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        with anyio.fail_after(60):
            async with serve_on_socket(tell_size, path, MAX_BODY):
                assert await status_of(path, MAX_BODY) == 200
                assert await status_of(path, 5_000_000) == 413
                assert (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)) == before

    anyio.run(main)


def test_a_cancelled_block_ends_its_requests_and_leaves_nothing(path, caplog):
    async def main():
        arrived = anyio.Event()

        async def never_answer(scope, receive, send):
            arrived.set()
            await anyio.sleep_forever()

        descriptors = psutil.Process().num_fds()
        with anyio.CancelScope() as clock:
            async with (
                serve_on_socket(never_answer, path, MAX_BODY),
                await anyio.connect_unix(path),
                await anyio.connect_unix(path) as half_sent,
                await anyio.connect_unix(path) as waiting,
            ):
                await half_sent.send(request(10)[:-1])
                await waiting.send(request(10))
                await arrived.wait()
                clock.cancel()
                await anyio.sleep_forever()
        await anyio.wait_all_tasks_blocked()
        assert len(anyio.get_running_tasks()) == 1
        assert psutil.Process().num_fds() <= descriptors

    anyio.run(main)
    assert not path.exists()
    assert not caplog.records
