"""Backends by name. Each is imported only when it is used."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from vercel_eval.backends.protocol import Backend, Capabilities, Notify, Settings
from vercel_eval.plugins import find, locate

BACKENDS = {
    "local": "vercel_eval.backends.local.backend:LocalBackend",
    "docker": "vercel_eval.backends.docker.backend:DockerBackend",
    "vercel": "vercel_eval.backends.vercel.backend:VercelBackend",
}
CLOSE_TIMEOUT = 10.0  # closing a client cannot be cancelled, so it must not hang the runner's exit


def require_known(name: str) -> None:
    """Raise `Refusal` unless a backend has that name. Imports no backend."""
    locate("backend", name, BACKENDS)


def capabilities(name: str) -> Capabilities:
    """Return what the backend of that name declares, or the defaults. Makes no client."""
    return getattr(find("backend", name, BACKENDS), "capabilities", Capabilities())


def new_client(settings: Settings, notify: Notify = lambda message: None) -> Backend:
    backend: Backend = find("backend", settings["name"], BACKENDS)(settings, notify)
    return backend


@asynccontextmanager
async def client(
    settings: Settings, notify: Notify = lambda message: None
) -> AsyncIterator[Backend]:
    """Yield a new client of the backend that `settings` names, and close it afterwards."""
    backend = new_client(settings, notify)
    try:
        yield backend
    finally:
        with anyio.move_on_after(CLOSE_TIMEOUT, shield=True):
            await backend.aclose()
