"""Tries each thing that the runner needs from a backend, through the calls that a run makes."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

import anyio
from anyio.abc import TaskGroup

from vercel_eval.backends.protocol import Backend, Request
from vercel_eval.backends.registry import client
from vercel_eval.backends.resources import remove
from vercel_eval.errors import Fault, explain
from vercel_eval.records.store.runs import owner_suffix
from vercel_eval.sandbox.session import File, Sandbox

STEP_TIMEOUT = 180.0  # seconds; a step may have to pull an image
_DISCONNECT_TIMEOUT = 10.0  # a stream that does not close must not hold up the removal
# Every byte value, because some backends carry only text unless it is encoded.
_CONTENT = bytes(range(256)) * 256


@dataclass(frozen=True)
class ProbeResult:
    """How one step of the probe went."""

    name: str
    result: Literal["ok", "failed", "interrupted", "skipped"]
    seconds: float = 0.0
    detail: str = ""


def _expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Fault(otherwise)


class Probe:
    """A smoke test of a backend, which creates real sandboxes and removes them again."""

    _tasks: TaskGroup

    def __init__(self, backend: Backend) -> None:
        self.run = f"doctor-{secrets.token_hex(4)}"
        self.names: list[str] = []
        self.snapshot: str | None = None
        self.left: list[str] = []  # the sandboxes and the snapshot that may have survived
        self._backend = backend
        self._open: list[Sandbox] = []

    @property
    def created(self) -> list[str]:
        """The names of the probe's sandboxes, and the reference of its snapshot."""
        return [*self.names, self.snapshot] if self.snapshot else list(self.names)

    async def execute(self, interrupt: anyio.CancelScope) -> list[ProbeResult]:
        """Run the steps in order, and return the result of each.

        Each step depends on the step before, so a failure skips the rest. Removal always runs.
        """
        actions = {
            "create": self._create,
            "command": self._command,
            "file": self._file,
            "background process": self._background,
            "reconnect": self._reconnect,
            "snapshot": self._snapshot,
            "restore": self._restore,
        }
        steps = {name: ProbeResult(name, "skipped") for name in actions}
        async with anyio.create_task_group() as self._tasks:
            with interrupt:
                for name, action in actions.items():
                    await anyio.lowlevel.checkpoint()
                    steps[name] = ProbeResult(name, "interrupted")
                    steps[name] = await _timed(name, action)
                    if steps[name].result != "ok":
                        break
            steps["removal"] = await _timed("removal", self._remove_sandboxes)
            self._tasks.cancel_scope.cancel()
        return list(steps.values())

    async def _connect(self, backend: Backend) -> Sandbox:
        name = self.names[-1]
        stream = await backend.connect(name)
        sandbox = await Sandbox.connect(name, "probe", stream, self._tasks)
        self._open.append(sandbox)
        return sandbox

    async def _disconnect(self) -> None:
        while self._open:
            await self._open.pop().link.aclose()

    async def _create(self) -> None:
        name = f"ve-{self.run}-{len(self.names)}-{owner_suffix()}"
        self.names.append(name)
        tags = {"run": self.run, "phase": "doctor"}
        # Shielded, because a request that is cut short could create the sandbox after its removal.
        with anyio.fail_after(STEP_TIMEOUT, shield=True):
            await self._backend.create(
                Request(name, tags, snapshot=self.snapshot, builder=not self.snapshot)
            )
        await self._connect(self._backend)

    async def _command(self) -> None:
        output = await self._open[0].run(["sh", "-c", "echo out; echo err >&2; exit 3"])
        seen = (output.stdout, output.stderr, output.exit_code)
        _expect(seen == ("out\n", "err\n", 3), f"wrong output or exit code: {seen}")

    async def _file(self) -> None:
        await self._open[0].write([File("probe.bin", _CONTENT)])
        await self._read_back(self._open[0])

    async def _read_back(self, sandbox: Sandbox) -> None:
        _expect(await sandbox.read("probe.bin") == _CONTENT, "the file came back changed")

    async def _background(self) -> None:
        sandbox = self._open[0]
        process = sandbox.start(["sh", "-c", "touch started; exec sleep 600"], group="service")
        await sandbox.run(["sh", "-c", "until [ -e started ]; do sleep 0.05; done"])
        _expect(process.exit_code is None, "the process ended by itself")
        process.kill()
        await process.wait()

    async def _reconnect(self) -> None:
        async with client(self._backend.settings) as other:
            await self._read_back(await self._connect(other))
            await self._open.pop().link.aclose()

    async def _snapshot(self) -> None:
        await self._disconnect()
        # Shielded, because a snapshot whose reference never arrives could not be deleted.
        with anyio.fail_after(STEP_TIMEOUT, shield=True):
            self.snapshot = await self._backend.snapshot(self.names[0])
        _expect(await self._backend.has_snapshot(self.snapshot), "the new snapshot cannot be found")

    async def _restore(self) -> None:
        await self._create()
        await self._read_back(self._open[0])

    async def _remove_sandboxes(self) -> None:
        self.left = self.created
        with anyio.move_on_after(_DISCONNECT_TIMEOUT, shield=True):
            await self._disconnect()
        problems = await remove(self._backend, self.names)
        for name, problem in problems.items():
            if not problem:
                self.left.remove(name)
        if self.snapshot:
            await self._delete_snapshot(self.snapshot)
        _expect(not self.left, "; ".join(problem for problem in problems.values() if problem))

    async def _delete_snapshot(self, reference: str) -> None:
        with anyio.fail_after(STEP_TIMEOUT, shield=True):
            await self._backend.delete_snapshot(reference)
            async with client(self._backend.settings) as fresh_client:
                _expect(
                    not await fresh_client.has_snapshot(reference), "the snapshot is still there"
                )
            self.left.remove(reference)


async def _timed(name: str, action: Callable[[], Awaitable[None]]) -> ProbeResult:
    started = time.monotonic()
    failure = None
    try:
        with anyio.fail_after(STEP_TIMEOUT):
            await action()
    except TimeoutError:
        failure = f"no answer within {STEP_TIMEOUT:g}s"
    except Exception as error:  # The probe is there to report any error at all.
        failure = explain(error)
    seconds = round(time.monotonic() - started, 2)
    if failure is None:
        return ProbeResult(name, "ok", seconds)
    return ProbeResult(name, "failed", seconds, failure)
