"""The life of sandboxes: recorded before they are created, and confirmed gone after they are removed."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio
from anyio.abc import TaskGroup

from vercel_eval.backends.protocol import Backend, Request
from vercel_eval.backends.registry import client
from vercel_eval.errors import explain
from vercel_eval.records.folder import RunFolder
from vercel_eval.records.runs import owner
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.sandbox.tunnel import remove_sockets

CLEANUP_TIMEOUT = 300.0


async def remove(backend: Backend, names: Sequence[str], timeout: float = CLEANUP_TIMEOUT) -> dict[str, str | None]:
    """Destroy each sandbox and ask a new client whether it is gone. Gives for each the reason if it may not be."""
    outcomes: dict[str, str | None] = dict.fromkeys(names, f"not confirmed gone within {timeout:g}s")

    async def one(name: str, witness: Backend) -> None:
        try:
            await backend.destroy(name)
            outcomes[name] = "it is still there after being removed" if await witness.exists(name) else None
            remove_sockets(name)
        except Exception as error:  # one failure must not keep the others from being removed
            outcomes[name] = explain(error)

    with anyio.move_on_after(timeout, shield=True):
        async with client(backend.settings) as witness, anyio.create_task_group() as tasks:
            for name in names:
                tasks.start_soon(one, name, witness)
    return outcomes


def record(folder: RunFolder, name: str, state: str, **fields: Any) -> None:
    with suppress(OSError):  # at worst a later `cleanup` removes it once more
        folder.commit("resource", name=name, state=state, **fields)


def record_removals(folder: RunFolder, outcomes: Mapping[str, str | None]) -> list[str]:
    """Note what `remove` gave. Returns a sentence for each sandbox that may have survived."""
    for name, problem in outcomes.items():
        if problem:
            record(folder, name, "leaked", reason=folder.redactor.text(problem))
        else:
            record(folder, name, "removed")
    return [f"could not remove {name}: {problem}" for name, problem in outcomes.items() if problem]


class Resources:
    def __init__(self, run: str, backend: Backend, folder: RunFolder, tasks: TaskGroup) -> None:
        self.outstanding: dict[str, str] = {}  # by name: recorded, kept or leaked
        self._run, self._backend, self._folder, self._tasks = run, backend, folder, tasks
        self._connected: dict[str, Sandbox] = {}
        self._owner = owner()

    def reserve(self, role: str, trial: str | None) -> str:
        """A name for a sandbox, on disk before any backend hears of it."""
        name = f"ve-{self._run}-{secrets.token_hex(3)}-{role.lower()[:12].strip('-_')}-{self._owner}"
        self._folder.commit("resource", name=name, state="recorded", role=role, trial=trial)
        self.outstanding[name] = "recorded"
        return name

    async def create(self, role: str, request: Request, phase: str) -> Sandbox:
        tags = {**request.tags, "run": self._run, "phase": phase}
        await self._backend.create(replace(request, tags=tags))
        return await self.connect(request.name, role)

    async def connect(self, name: str, role: str) -> Sandbox:
        self._connected[name] = await Sandbox.over(name, role, await self._backend.connect(name), self._tasks)
        return self._connected[name]

    async def disconnect(self, name: str) -> None:
        if sandbox := self._connected.pop(name, None):
            await sandbox.link.aclose()

    async def keep(self, name: str, trial: str) -> bool:
        """Stop a sandbox and keep its files, if it has got far enough to have any."""
        try:
            await self.disconnect(name)
            if not await self._backend.exists(name):
                return False
            await self._backend.stop(name)
        except Exception as error:
            self._folder.notice(f"could not keep {name}, so it is removed: {explain(error)}")
            return False
        self.outstanding[name] = "kept"
        record(self._folder, name, "kept", trial=trial)
        return True

    async def release(self, names: Sequence[str], timeout: float = CLEANUP_TIMEOUT) -> list[str]:
        """Remove sandboxes, whatever is being cancelled. Returns a sentence for each that may have survived."""
        if not names:
            return []
        with anyio.CancelScope(shield=True):
            for name in names:
                await self.disconnect(name)
            outcomes = await remove(self._backend, names, timeout)
        for name, problem in outcomes.items():
            if problem:
                self.outstanding[name] = "leaked"
            else:
                self.outstanding.pop(name, None)
        return record_removals(self._folder, outcomes)
