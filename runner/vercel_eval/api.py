"""The Python API."""

import json
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import anyio

from vercel_eval.engine.context import Options
from vercel_eval.engine.run import execute
from vercel_eval.errors import Refusal, SpecError, first_cause
from vercel_eval.records.folder import Observer
from vercel_eval.records.results import Record
from vercel_eval.spec.model import Spec
from vercel_eval.spec.suite import load_all

__all__ = ["CheckOutcome", "Refusal", "Result", "Spec", "SpecError", "TrialOutcome", "load", "run", "run_async"]

Status = Literal["pass", "fail", "error", "interrupted"]
AnyPath = str | os.PathLike[str]
Specs = Spec | AnyPath | Iterable[Spec | AnyPath]
Keep = Literal["failed", "never", "always"]
Isolation = Literal["none", "bubblewrap"]

_POLL = 0.02  # seconds
_loaded_with: dict[int, Record] = {}  # the vars of each live spec, so that `regrade` can load it the same way


@dataclass(frozen=True)
class CheckOutcome:
    name: str
    kind: str
    phase: str
    passed: bool
    score: float
    weight: float
    detail: str


@dataclass(frozen=True)
class TrialOutcome:
    id: str
    spec: str
    case: str
    agent: str
    repeat: int
    status: Status
    score: float | None
    failed_phase: str | None
    seconds: float
    message: str | None  # why it did not pass
    dir: Path
    checks: tuple[CheckOutcome, ...]

    @property
    def passed(self) -> bool:
        return self.status == "pass"


@dataclass(frozen=True)
class Result:
    status: Status
    dir: Path
    summary: Mapping[str, Any] = field(repr=False)
    trials: tuple[TrialOutcome, ...] = field(repr=False)
    record: Mapping[str, Any] = field(repr=False)  # all of `result.json`

    @property
    def passed(self) -> bool:
        return self.status == "pass"


def load(path: AnyPath, *, vars: Mapping[str, Any] | None = None) -> Spec:
    """Read and validate one spec. Raises `SpecError`, or `Refusal` for a var that it does not have."""
    if (file := _path("path", path)).is_dir():
        raise Refusal(f"{file} is a folder: `load` reads one spec, and `run` takes folders")
    (spec,) = load_all([file], overrides := _vars(vars))
    _loaded_with[id(spec)] = overrides
    weakref.finalize(spec, _loaded_with.pop, id(spec), None)
    return spec


def run(
    specs: Specs,
    *,
    backend: str = "local",
    isolation: Isolation | None = None,
    agents: Iterable[str] = (),
    vars: Mapping[str, Any] | None = None,
    cases: Iterable[str] = (),
    trials: int | None = None,
    jobs: int | None = None,
    retries: int = 0,
    keep: Keep = "failed",
    output: AnyPath | None = None,
    allow_unisolated: bool = False,
    on_event: Observer | None = None,
) -> Result:
    """Run specs. A trial that fails or breaks is in the result; `Refusal` means that nothing was started."""
    flags = _flags(agents, cases, trials, jobs, retries, keep, allow_unisolated)
    worker = _Worker(specs, _vars(vars), _settings(backend, isolation), flags, output, on_event)
    try:
        worker.start()
        while not worker.done.wait(_POLL):
            pass
    finally:
        worker.stop.set()
        while worker.busy:
            with suppress(KeyboardInterrupt):  # a second one must not leave sandboxes behind
                worker.done.wait(_POLL)
    return worker.result()


async def run_async(
    specs: Specs,
    *,
    backend: str = "local",
    isolation: Isolation | None = None,
    agents: Iterable[str] = (),
    vars: Mapping[str, Any] | None = None,
    cases: Iterable[str] = (),
    trials: int | None = None,
    jobs: int | None = None,
    retries: int = 0,
    keep: Keep = "failed",
    output: AnyPath | None = None,
    allow_unisolated: bool = False,
    on_event: Observer | None = None,
) -> Result:
    """As `run`. A cancellation goes through once the sandboxes are gone."""
    flags = _flags(agents, cases, trials, jobs, retries, keep, allow_unisolated)
    worker = _Worker(specs, _vars(vars), _settings(backend, isolation), flags, output, on_event)
    try:
        worker.start()
        await worker.wait()
    finally:
        worker.stop.set()
        with anyio.CancelScope(shield=True):
            while worker.busy:
                with suppress(anyio.get_cancelled_exc_class()):  # a second `task.cancel()`
                    await worker.wait()
    return worker.result()


class _Worker(threading.Thread):
    """A loop of its own, out of reach of KeyboardInterrupt and `task.cancel()`, which would cut cleanup short."""

    def __init__(
        self,
        specs: Specs,
        overrides: Record,
        settings: dict[str, str],
        flags: Record,
        output: AnyPath | None,
        on_event: Observer | None,
    ) -> None:
        super().__init__(name="vercel-eval", daemon=False)
        given = list(specs) if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]
        loaded = [each for each in given if isinstance(each, Spec)]
        paths = [_path("a spec", each) for each in given if not isinstance(each, Spec)]
        if not given:
            raise Refusal("there is no spec to run")
        if loaded and overrides:
            raise Refusal("`vars` cannot change a spec that is already loaded: give them to `load`")
        if on_event is not None and not callable(on_event):
            raise Refusal(f"`on_event` must be a function, not {on_event!r}")
        invocation = {
            "paths": [str(path) for path in (*(spec.path for spec in loaded), *paths)],
            "flags": flags | {"overrides": overrides},
            "loaded_with": {str(spec.path): _loaded_with.get(id(spec), {}) for spec in loaded},
        }
        folder = None if output is None else _path("`output`", output)
        self._options = Options(backend=settings, output=folder, invocation=invocation, **flags)
        self._load: Callable[[], list[Spec]] = lambda: loaded + load_all(paths, overrides)
        self._on_event = on_event
        self._errors: list[BaseException] = []
        self._record: Record = {}
        self.stop, self.done = threading.Event(), threading.Event()

    @property
    def busy(self) -> bool:
        return self.ident is not None and not self.done.is_set()

    async def wait(self) -> None:
        await _until(self.done)

    def run(self) -> None:
        try:
            anyio.run(self._execute, self._load())
        except BaseException as error:
            self._errors.append(first_cause(error))
        finally:
            self.done.set()

    async def _execute(self, specs: list[Spec]) -> None:
        interrupt = anyio.CancelScope()

        async def listen() -> None:
            await _until(self.stop)
            interrupt.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen)
            self._record = await execute(specs, self._options, self._observe, interrupt)
            tasks.cancel_scope.cancel()

    def _observe(self, event: Record) -> None:
        if self._on_event and not self._errors:
            try:
                self._on_event(json.loads(json.dumps(event)))  # a copy: the original is yet to be written
            except BaseException as error:  # raised from here, it could break cleanup
                self._errors.append(error)
                self.stop.set()

    def result(self) -> Result:
        if self._errors:
            raise self._errors[0]
        record, folder = self._record, Path(self._record["dir"])
        trials = tuple(_trial(each, folder) for each in record["trials"])
        return Result(record["status"], folder, record["summary"], trials, record)


async def _until(event: threading.Event) -> None:
    while not event.is_set():
        await anyio.sleep(_POLL)


def _trial(record: Record, folder: Path) -> TrialOutcome:
    checks = tuple(CheckOutcome(*(check[each.name] for each in fields(CheckOutcome))) for check in record["checks"])
    record = record | {"message": (record["failure"] or {}).get("message"), "dir": folder / record["dir"]}
    record["checks"] = checks
    return TrialOutcome(*(record[each.name] for each in fields(TrialOutcome)))


def _path(what: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise Refusal(f"{what} must be a path, not {value!r}")
    return Path(value).absolute()


def _vars(values: Mapping[str, Any] | None) -> Record:
    try:
        return dict(json.loads(json.dumps({**({} if values is None else values)}, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise Refusal(f"`vars` must map names to JSON values: {error}") from None


def _settings(backend: object, isolation: str | None) -> dict[str, str]:
    if not isinstance(backend, str):
        raise Refusal(f"`backend` must be a name, not {backend!r}")
    if isolation not in (None, "none", "bubblewrap") or (isolation and backend != "local"):
        raise Refusal("`isolation` is `none` or `bubblewrap`, and is for the local backend only")
    return {"name": backend} | ({"isolation": isolation} if isolation else {})


def _names(what: str, values: object) -> tuple[str, ...]:
    names = tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    if not all(isinstance(name, str) for name in names):
        raise Refusal(f"`{what}` must be names, not {values!r}")
    return tuple(map(str, names))


def _flags(
    agents: object, cases: object, trials: int | None, jobs: int | None, retries: int, keep: str, unisolated: object
) -> Record:
    counts = {"trials": trials, "jobs": jobs, "retries": retries}
    for name, value in counts.items():
        least = int(name != "retries")
        if not ((value is None and least) or (type(value) is int and value >= least)):
            raise Refusal(f"`{name}` must be a whole number from {least} up, not {value!r}")
    if keep not in ("failed", "never", "always"):
        raise Refusal(f"`keep` must be `failed`, `never` or `always`, not {keep!r}")
    if not isinstance(unisolated, bool):
        raise Refusal(f"`allow_unisolated` must be True or False, not {unisolated!r}")
    names = {"agents": _names("agents", agents), "cases": _names("cases", cases)}
    return {**counts, **names, "keep": keep, "allow_unisolated": unisolated}
