"""Sandboxes on a backend, without a spec around them."""

import secrets
from contextlib import asynccontextmanager

import anyio
import pytest

from vercel_eval.backends.protocol import Request
from vercel_eval.backends.registry import client
from vercel_eval.sandbox.session import Sandbox


class SandboxFactory:
    """Creates sandboxes on one backend, and remembers what to close and remove."""

    def __init__(self, backend, tasks):
        self.backend = backend
        self.tasks = tasks
        self.run = f"conformance-{secrets.token_hex(4)}"
        self.names = []
        self.open = []

    async def create(self, **options):
        name = f"ve-{self.run}-{len(self.names)}"
        self.names.append(name)
        await self.backend.create(Request(name, {"run": self.run, "phase": "deploy"}, **options))
        return await self.connect(name, self.backend)

    async def connect(self, name, backend):
        sandbox = await Sandbox.connect(name, "box", await backend.connect(name), self.tasks)
        self.open.append(sandbox)
        return sandbox


@pytest.fixture
def open_factory(target, tmp_path, monkeypatch):
    """A context manager that yields a `SandboxFactory` for the target, and removes its sandboxes."""
    for name, value in {"XDG_STATE_HOME": str(tmp_path), **target.env}.items():
        monkeypatch.setenv(name, value)

    @asynccontextmanager
    async def opened():
        async with client(target.settings) as backend, anyio.create_task_group() as tasks:
            factory = SandboxFactory(backend, tasks)
            try:
                with anyio.fail_after(300):
                    yield factory
            finally:
                for sandbox in factory.open:
                    await sandbox.link.aclose()
                for name in factory.names:
                    await backend.destroy(name)

    return opened
