"""Waits for one service to be ready for use."""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from vercel_eval.errors import Fault
from vercel_eval.sandbox.channels import Process
from vercel_eval.sandbox.link import Declined, Lost
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Service, Step
from vercel_eval.stalls import pausable_timeout
from vercel_eval.steps import Scope, StepContext, perform_step, render_arguments

SETTLE = 0.5  # how long a service with no sign of readiness must stay up to count as started
_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 0.5


async def stays_up(process: Process) -> str | None:
    """For a service that shows no readiness: how it failed at once, or None if it did not."""
    with anyio.move_on_after(SETTLE):
        await process.wait()
    return f"exited with {process.exit_code}" if process.exit_code else None


@dataclass(kw_only=True)
class Readiness:
    service: Service
    process: Process
    sandbox: Sandbox
    port: int
    stage: StepContext  # for its `ready` step
    scope: Scope
    connect: Callable[[], Awaitable[None]]  # makes the MCP connection
    _waiting_for: str | None = None  # the explanation if time runs out now

    async def wait(self) -> str | None:
        """Returns None once the service is ready, or else what kept it from being."""
        ready = False
        unusable = None
        with pausable_timeout(self.service.timeout):
            async with anyio.create_task_group() as race:
                race.start_soon(self._cancel_on_death, race.cancel_scope)
                try:
                    await self._become_ready()
                    ready = True
                except Lost:
                    raise
                except Fault as fault:
                    unusable = f"is not usable: {fault}"
                    await anyio.sleep(SETTLE)  # if it has died, that is the better explanation
                race.cancel_scope.cancel()
        if ready:
            return None
        if self.process.exit_code is not None:
            return f"exited with {self.process.exit_code} before it was ready"
        return unusable or f"was not ready within {self.service.timeout:g}s: {self._waiting_for}"

    async def _cancel_on_death(self, waiting: anyio.CancelScope) -> None:
        output = await self.process.wait()
        # A launcher may exit with 0 and leave its daemon running, which can still become ready.
        if output.exit_code or self.service.mcp == "stdio":
            waiting.cancel()

    async def _become_ready(self) -> None:
        service = self.service
        step = service.ready
        if service.mcp:  # slow to import, so that is done while the server starts
            await run_sync(importlib.import_module, "vercel_eval.gateway.upstream")
        if step and step.kind != "call":
            await self._await_step(step)
        if service.mcp != "stdio" and (service.mcp or not step):
            await self._until(self._try_port)
        if service.mcp:
            asked = "the MCP handshake"
            if service.protocol:
                asked = "the request for its card, or the MCP handshake"
            self._waiting_for = f"it did not answer {asked}"
            await self.connect()
        if step and step.kind == "call":  # it may call this very service, so it comes last
            await self._await_step(step)

    async def _await_step(self, step: Step) -> None:
        async def try_step() -> str | None:
            result = await perform_step(step, render_arguments(step, self.scope), self.stage)
            return result.failure and f"in `ready`, {result.failure}"

        await self._until(try_step)

    async def _try_port(self) -> str | None:
        try:
            connection = await self.sandbox.dial(self.port)
        except Declined as error:
            return str(error)
        await connection.aclose()
        return None

    async def _until(self, attempt: Callable[[], Awaitable[str | None]]) -> None:
        """Repeat `attempt`, which returns what is still lacking, until nothing is."""
        self._waiting_for = "its `ready` step did not finish"
        pause = _FIRST_PAUSE
        while True:
            lacking = await attempt()
            if not lacking:
                return
            self._waiting_for = lacking
            await anyio.sleep(pause)
            pause = min(pause * 1.4, _LONGEST_PAUSE)
