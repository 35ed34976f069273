"""Tracks a run's sandboxes: each is recorded before its creation, and its removal is confirmed."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup

from vercel_eval.backends.protocol import Backend, Request
from vercel_eval.backends.registry import client
from vercel_eval.errors import explain
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.runs import owner_suffix
from vercel_eval.records.types.events import ResourceChange, ResourceState
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.sandbox.tunnel import remove_sockets
from vercel_eval.spec.deadlines import CLEANUP_SECONDS
from vercel_eval.timeouts import pausable_timeout

# For each sandbox, the reason why it may have survived its removal, or None if it is gone.
Removals = dict[str, str | None]


async def remove(
    backend: Backend, names: Sequence[str], timeout: float = CLEANUP_SECONDS
) -> Removals:
    """Destroy each sandbox, and ask a new client whether it is gone. This cannot be cancelled."""
    removals: Removals = dict.fromkeys(names, f"not confirmed gone within {timeout:g}s")

    async def remove_one(name: str, fresh_client: Backend) -> None:
        try:
            await backend.destroy(name)
            survived = await fresh_client.exists(name)
            removals[name] = "it is still there after being removed" if survived else None
            remove_sockets(name)
        except Exception as error:  # one failure must not keep the others from being removed
            removals[name] = explain(error)

    with anyio.CancelScope(shield=True), pausable_timeout(timeout):
        async with client(backend.settings) as fresh_client, anyio.create_task_group() as tasks:
            for name in names:
                tasks.start_soon(remove_one, name, fresh_client)
    return removals


def record_change(folder: RunFolder, change: ResourceChange) -> None:
    """Record `change`, ignoring a full disk: at worst, a later `cleanup` repeats a removal."""
    with suppress(OSError):
        folder.commit(change)


def record_removals(folder: RunFolder, removals: Mapping[str, str | None]) -> list[str]:
    """Record the result of `remove`. Returns a message for each sandbox that may have survived."""
    survivors = []
    for name, problem in removals.items():
        if problem:
            reason = folder.redactor.text(problem)
            record_change(folder, ResourceChange(name=name, state="leaked", reason=reason))
            survivors.append(f"could not remove {name}: {problem}")
        else:
            record_change(folder, ResourceChange(name=name, state="removed"))
    return survivors


class Resources:
    """The sandboxes of one run.

    A sandbox's `role` is what the spec calls it, and its `name` is what the backend calls it.
    """

    def __init__(self, run: str, backend: Backend, folder: RunFolder, tasks: TaskGroup) -> None:
        self.outstanding: dict[str, ResourceState] = {}  # the sandboxes not known to be gone
        self._run = run
        self._backend = backend
        self._folder = folder
        self._tasks = tasks
        self._connected: dict[str, Sandbox] = {}
        self._owner = owner_suffix()

    def reserve(self, role: str, trial: str | None) -> str:
        """Choose and record the name of a new sandbox, so that `cleanup` finds it after a crash."""
        label = role.lower()[:12].strip("-_")
        name = f"ve-{self._run}-{secrets.token_hex(3)}-{label}-{self._owner}"
        self._folder.commit(ResourceChange(name=name, state="recorded", role=role, trial=trial))
        self.outstanding[name] = "recorded"
        return name

    async def create(self, role: str, request: Request, phase: str) -> Sandbox:
        name = request.name
        tags = {**request.tags, "run": self._run, "phase": phase}
        await self._backend.create(replace(request, tags=tags))
        stream = await self._backend.connect(name)
        self._connected[name] = await Sandbox.connect(name, role, stream, self._tasks)
        return self._connected[name]

    async def disconnect(self, name: str) -> None:
        if name in self._connected:
            await self._connected.pop(name).link.aclose()

    async def keep(self, name: str, trial: str) -> bool:
        """Stop a sandbox and keep its files. Returns False if it has none, or cannot be stopped."""
        try:
            await self.disconnect(name)
            if not await self._backend.exists(name):
                return False
            await self._backend.stop(name)
        except Exception as error:
            self._folder.notice(f"could not keep {name}, so it is removed: {explain(error)}")
            return False
        self.outstanding[name] = "kept"
        record_change(self._folder, ResourceChange(name=name, state="kept", trial=trial))
        return True

    async def release(self, names: Sequence[str], timeout: float = CLEANUP_SECONDS) -> list[str]:
        """Remove sandboxes, even while being cancelled. Returns a message for each survivor."""
        if not names:
            return []
        with anyio.CancelScope(shield=True):
            for name in names:
                await self.disconnect(name)
            removals = await remove(self._backend, names, timeout)
        for name, problem in removals.items():
            if problem:
                self.outstanding[name] = "leaked"
            else:
                self.outstanding.pop(name, None)
        return record_removals(self._folder, removals)
