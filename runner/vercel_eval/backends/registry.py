"""Backends by name. Each is imported only when it is used."""

import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from vercel_eval.backends.protocol import Backend, Notify, Settings
from vercel_eval.errors import Refusal
from vercel_eval.text import suggest

BACKENDS = {
    "local": "vercel_eval.backends.local.backend:LocalBackend",
    "docker": "vercel_eval.backends.docker.backend:DockerBackend",
    "vercel": "vercel_eval.backends.vercel.backend:VercelBackend",
}


def new_client(settings: Settings, notify: Notify = lambda message: None) -> Backend:
    name = settings["name"]
    if name not in BACKENDS:
        raise Refusal(f"there is no backend `{name}`; {suggest(name, BACKENDS)}")
    backend: Backend = pkgutil.resolve_name(BACKENDS[name])(settings, notify)
    return backend


@asynccontextmanager
async def client(settings: Settings, notify: Notify = lambda message: None) -> AsyncIterator[Backend]:
    backend = new_client(settings, notify)
    try:
        yield backend
    finally:
        with anyio.move_on_after(10, shield=True):
            await backend.aclose()
