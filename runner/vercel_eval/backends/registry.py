"""Backends by name. Each is imported only when it is used."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from vercel_eval.backends.protocol import Backend, Notify, Settings
from vercel_eval.plugins import find

BACKENDS = {
    "local": "vercel_eval.backends.local.backend:LocalBackend",
    "docker": "vercel_eval.backends.docker.backend:DockerBackend",
    "vercel": "vercel_eval.backends.vercel.backend:VercelBackend",
}


def new_client(settings: Settings, notify: Notify = lambda message: None) -> Backend:
    backend: Backend = find("backend", settings["name"], BACKENDS)(settings, notify)
    return backend


@asynccontextmanager
async def client(settings: Settings, notify: Notify = lambda message: None) -> AsyncIterator[Backend]:
    backend = new_client(settings, notify)
    try:
        yield backend
    finally:
        with anyio.move_on_after(10, shield=True):
            await backend.aclose()
