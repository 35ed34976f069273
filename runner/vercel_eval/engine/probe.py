"""A short trial of what the runner needs from a backend, through the same calls that a run makes."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from vercel_eval.backends.protocol import Backend, Request
from vercel_eval.backends.registry import client
from vercel_eval.engine.resources import remove
from vercel_eval.errors import Fault, explain
from vercel_eval.records.runs import owner
from vercel_eval.sandbox.session import File, Sandbox

STEP_TIMEOUT = 180.0
_CONTENT = bytes(range(256)) * 256  # not text, which is all that some backends carry unaided


@dataclass(frozen=True)
class Step:
    name: str
    result: str  # ok, failed, interrupted or skipped
    seconds: float = 0.0
    detail: str = ""


def _expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Fault(otherwise)


class Probe:
    _tasks: TaskGroup

    def __init__(self, backend: Backend) -> None:
        self.run = f"doctor-{secrets.token_hex(4)}"
        self.names: list[str] = []
        self.snapshot: str | None = None
        self.left: list[str] = []  # what may have survived, by its id
        self._backend = backend
        self._open: list[Sandbox] = []

    async def execute(self, interrupt: anyio.CancelScope) -> list[Step]:
        """Steps after a failed one are skipped, as each builds on the last. Removal never is."""
        actions = {
            "create": self._create,
            "command": self._command,
            "file": self._file,
            "background process": self._background,
            "reconnect": self._reconnect,
            "snapshot": self._snapshot,
            "restore": self._restore,
        }
        steps = {name: Step(name, "skipped") for name in actions}
        async with anyio.create_task_group() as self._tasks:
            with interrupt:
                for name, action in actions.items():
                    await anyio.lowlevel.checkpoint()
                    steps[name] = Step(name, "interrupted")
                    steps[name] = await _timed(name, action)
                    if steps[name].result != "ok":
                        break
            steps["removal"] = await _timed("removal", self._remove)
            self._tasks.cancel_scope.cancel()
        return list(steps.values())

    async def _connect(self, backend: Backend) -> Sandbox:
        name = self.names[-1]
        self._open.append(await Sandbox.over(name, "probe", await backend.connect(name), self._tasks))
        return self._open[-1]

    async def _disconnect(self) -> None:
        while self._open:
            await self._open.pop().link.aclose()

    async def _create(self) -> None:
        self.names.append(name := f"ve-{self.run}-{len(self.names)}-{owner()}")
        tags = {"run": self.run, "phase": "doctor"}
        # A request that is cut short could land after the removal.
        with anyio.fail_after(STEP_TIMEOUT, shield=True):
            await self._backend.create(Request(name, tags, snapshot=self.snapshot, builder=not self.snapshot))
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
        with anyio.fail_after(STEP_TIMEOUT, shield=True):  # without its reference it could not be deleted
            self.snapshot = await self._backend.snapshot(self.names[0])
        _expect(await self._backend.has_snapshot(self.snapshot), "the new snapshot cannot be found")

    async def _restore(self) -> None:
        await self._create()
        await self._read_back(self._open[0])

    async def _remove(self) -> None:
        self.left = [*self.names, *filter(None, [self.snapshot])]
        with anyio.move_on_after(10, shield=True):
            await self._disconnect()
        outcomes = await remove(self._backend, self.names)
        self.left = [each for each in self.left if outcomes.get(each, "unknown")]
        if self.snapshot:
            with anyio.fail_after(STEP_TIMEOUT, shield=True):
                await self._backend.delete_snapshot(self.snapshot)
                async with client(self._backend.settings) as witness:
                    _expect(not await witness.has_snapshot(self.snapshot), "the snapshot is still there")
                self.left.remove(self.snapshot)
        _expect(not self.left, "; ".join(filter(None, outcomes.values())))


async def _timed(name: str, action: Callable[[], Awaitable[None]]) -> Step:
    started, detail = time.monotonic(), None
    try:
        with anyio.fail_after(STEP_TIMEOUT):
            await action()
    except TimeoutError:
        detail = f"no answer within {STEP_TIMEOUT:g}s"
    except Exception as error:  # whatever broke is the finding
        detail = explain(error)
    return Step(name, "ok" if detail is None else "failed", round(time.monotonic() - started, 2), detail or "")
