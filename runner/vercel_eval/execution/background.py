"""Carries out a run on a thread of its own, for the Python API."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import anyio

from vercel_eval.errors import first_cause
from vercel_eval.records.types.events import Event, Observer
from vercel_eval.records.types.results import RunResult
from vercel_eval.spec.model import Spec

_POLL_SECONDS = 0.02  # short, so that an interrupt or the run's end is noticed at once

# Runs or regrades the specs, until the scope is cancelled.
Work = Callable[[Sequence[Spec], Observer, anyio.CancelScope], Awaitable[RunResult]]


class BackgroundRun:
    """A run on its own thread, so that an interruption of the caller cannot cut cleanup short.

    On KeyboardInterrupt or `task.cancel()`, `wait` and `wait_async` stop the run, and raise the
    interruption only once the sandboxes are gone.
    """

    def __init__(
        self, load: Callable[[], Sequence[Spec]], work: Work, observer: Observer | None
    ) -> None:
        self._load = load
        self._work = work
        self._observer = observer
        self._thread = threading.Thread(target=self._run, name="vercel-eval", daemon=False)
        self._stop = threading.Event()
        self._done = threading.Event()
        self._errors: list[BaseException] = []
        self._result: RunResult | None = None

    def wait(self) -> RunResult:
        try:
            self._thread.start()
            while not self._done.wait(_POLL_SECONDS):
                pass
        finally:
            self._stop.set()
            while self._is_busy():
                with suppress(KeyboardInterrupt):  # a second Ctrl-C must not leave sandboxes behind
                    self._done.wait(_POLL_SECONDS)
        return self._outcome()

    async def wait_async(self) -> RunResult:
        try:
            self._thread.start()
            await _until(self._done)
        finally:
            self._stop.set()
            with anyio.CancelScope(shield=True):
                while self._is_busy():
                    with suppress(anyio.get_cancelled_exc_class()):  # a second `task.cancel()`
                        await _until(self._done)
        return self._outcome()

    def _is_busy(self) -> bool:
        has_started = self._thread.ident is not None
        return has_started and not self._done.is_set()

    def _outcome(self) -> RunResult:
        if self._errors:
            raise self._errors[0]
        assert self._result
        return self._result

    def _run(self) -> None:
        try:
            anyio.run(self._execute, self._load())
        except BaseException as error:
            self._errors.append(first_cause(error))
        finally:
            self._done.set()

    async def _execute(self, specs: Sequence[Spec]) -> None:
        interrupt = anyio.CancelScope()

        async def interrupt_on_stop() -> None:
            await _until(self._stop)
            interrupt.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(interrupt_on_stop)
            self._result = await self._work(specs, self._observe, interrupt)
            tasks.cancel_scope.cancel()

    def _observe(self, event: Event) -> None:
        if not self._observer or self._errors:
            return
        try:
            self._observer(event)
        except BaseException as error:  # raised later, since raising here could break cleanup
            self._errors.append(error)
            self._stop.set()


async def _until(event: threading.Event) -> None:
    while not event.is_set():
        await anyio.sleep(_POLL_SECONDS)
