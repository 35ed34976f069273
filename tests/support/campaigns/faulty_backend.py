"""The plug-in backend `faulty`: a real one, with faults in its calls and streams.

It runs in the runner's process. `faults.py` installs it, and configures it through `FAULTY`.
"""

import asyncio
import errno
import json
import math
import os
import pkgutil
import resource
import time
from contextlib import suppress

import anyio
import psutil
from anyio.abc import ByteStream

from campaigns.fault_schedule import IN_CALLS, IN_RECEIVING, IN_SENDING, LOST_REQUESTS, Schedule
from vercel_eval.backends.registry import BACKENDS
from vercel_eval.errors import Fault

CONFIG = json.loads(os.environ["FAULTY"])
REAL_BACKEND = pkgutil.resolve_name(BACKENDS[CONFIG["settings"]["name"]])
SCHEDULE = Schedule(CONFIG["seed"], CONFIG["kinds"], CONFIG["events"], CONFIG["log"])
DELAY_SECONDS = 0.3
BLOCK_SECONDS = 0.1
SHORTAGE_SECONDS = 0.03
FEW_DESCRIPTORS = 1024
# A stream that has lost a request ends after this long, or its trial could wait for many minutes.
# This wait is longer than the spec's limits on the agent, states and graders.
SECONDS_UNTIL_CUT = 30

ERRORS = {
    "EMFILE": lambda: OSError(errno.EMFILE, os.strerror(errno.EMFILE)),
    "ENOSPC": lambda: OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
    "MemoryError": MemoryError,
    "Fault": lambda: Fault("an injected fault"),
}


class DescriptorShortage:
    """Holds all of the process's free descriptors for a moment."""

    def __init__(self):
        self._held = []
        self._limits = None

    def begin(self):
        if self._limits:
            return
        self._limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        soft, hard = self._limits
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, FEW_DESCRIPTORS), hard))
        with suppress(OSError):
            while True:
                self._held.append(os.open(os.devnull, os.O_RDONLY))
        asyncio.get_running_loop().call_later(SHORTAGE_SECONDS, self._end)

    def _end(self):
        while self._held:
            os.close(self._held.pop())
        resource.setrlimit(resource.RLIMIT_NOFILE, self._limits)
        self._limits = None


SHORTAGE = DescriptorShortage()


async def inject(kind):
    """Bring about a fault of a kind that can happen anywhere. Other kinds do nothing here."""
    if kind in ERRORS:
        raise ERRORS[kind]()
    if kind == "delay":
        await anyio.sleep(DELAY_SECONDS)
    elif kind == "block-loop":
        time.sleep(BLOCK_SECONDS)
    elif kind == "use-up-descriptors":
        SHORTAGE.begin()


def garbled(data):
    middle = len(data) // 2
    return data[:middle] + b'\xff"\x00' + data[middle:]


class FaultyStream(ByteStream):
    def __init__(self, stream, name, backend):
        self._stream = stream
        self._name = name
        self._backend = backend
        self._ends_at = math.inf

    async def _disturbed(self, where, kinds, data, when_cut):
        """Return what is left of `data` after any fault that is due."""
        kind = SCHEDULE.due(self._name, where, kinds)
        await inject(kind)
        if kind in LOST_REQUESTS:
            self._ends_at = time.monotonic() + SECONDS_UNTIL_CUT
        if kind == "cut" or time.monotonic() > self._ends_at:
            await self._stream.aclose()
            raise when_cut
        if kind == "cut-requests":  # Frames still arrive.
            raise when_cut
        if kind in ("garble-frame", "garble-request"):
            return garbled(data)
        if kind in ("drop-frame", "drop-request"):
            return b""
        if kind == "kill-supervisor":
            await self._backend.kill_supervisor(self._name)
        return data

    async def receive(self, max_bytes=65536):
        while True:
            data = await self._stream.receive(max_bytes)
            data = await self._disturbed("receive", IN_RECEIVING, data, anyio.EndOfStream)
            if data:
                return data

    async def send(self, item):
        item = await self._disturbed("send", IN_SENDING, item, anyio.BrokenResourceError)
        if item:
            await self._stream.send(item)

    async def send_eof(self):
        await self._stream.send_eof()

    async def aclose(self):
        await self._stream.aclose()


class FaultyBackend(REAL_BACKEND):
    def __init__(self, settings, notify):
        super().__init__({**settings, **CONFIG["settings"]}, notify)
        self.settings = {**self.settings, "name": "faulty"}

    async def create(self, request):
        await _call(super().create, request.name, request)

    async def connect(self, name):
        return FaultyStream(await _call(super().connect, name, name), name, self)

    async def snapshot(self, name):
        return await _call(super().snapshot, name, name)

    async def destroy(self, name):
        await _call(super().destroy, name, name)

    async def exists(self, name):
        return await _call(super().exists, name, name)

    async def kill_supervisor(self, name):
        backend = CONFIG["settings"]["name"]
        if backend == "docker":
            await anyio.run_process(["docker", "kill", name], check=False)
        elif backend == "vercel":
            await self.stop(name)
        else:
            _kill_below_bubblewrap(name)


async def _call(method, name, argument):
    kind = SCHEDULE.due(name, method.__name__, IN_CALLS)
    await inject(kind)
    result = await method(argument)
    if kind == "lose-reply":
        if isinstance(result, ByteStream):
            await result.aclose()
        raise Fault(f"the reply to {method.__name__} was lost")
    return result


def _kill_below_bubblewrap(name):
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(name in word for word in child.cmdline()):
                for supervisor in child.children():
                    supervisor.kill()
