"""The process: listens, announces itself, and leaves nothing behind."""

import argparse
import asyncio
import os
import resource
import secrets
import signal
import socket
import tempfile
from pathlib import Path

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from . import disk
from .app import App
from .cloud import Cloud
from .rules import PROJECT, TEAM


class Protocol(H11Protocol):
    def connection_made(self, transport):
        super().connection_made(transport)
        # ASGI has no way to break a connection, and faults need one.
        self.app_state = {"transport": transport}


async def serve(port, folder):
    parent, token = os.getppid(), f"standin_{secrets.token_hex(12)}"
    cloud = Cloud(folder)
    config = uvicorn.Config(
        App(cloud, token),
        http=Protocol,
        ws="none",
        lifespan="off",
        log_level="warning",
        timeout_keep_alive=340,
    )
    server, done = uvicorn.Server(config), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, done.set)
    listener = socket.create_server(("127.0.0.1", port), backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Not `serve`: it takes over the signals, and would wait for replies that are meant to hang.
    config.load()
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print(
        f"export VERCEL_EVAL_API_URL={url} VERCEL_TOKEN={token} VERCEL_TEAM_ID={TEAM} VERCEL_PROJECT_ID={PROJECT}",
        flush=True,
    )
    while not done.is_set() and os.getppid() == parent:
        await asyncio.sleep(0.1)
    server.servers[0].close()
    for connection in list(server.server_state.connections):
        connection.transport.abort()
    await asyncio.gather(*(session.machine.halt() for session in cloud.sessions.values()))


def main():
    parser = argparse.ArgumentParser(
        prog="standin", description="A loopback stand-in for the Vercel Sandbox API."
    )
    parser.add_argument("--port", type=int, default=0)
    port = parser.parse_args().port
    # Every running command holds pipes here, and a hundred sandboxes outgrow the usual 1,024 descriptors.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    folder = Path(tempfile.mkdtemp(prefix="vercel-standin-"))
    try:
        asyncio.run(serve(port, folder))
    finally:
        disk.remove(folder)
