"""What runs on a node of a Ray cluster. It shares no disk with the driver, and never imports Ray itself.

Each task works in a scratch run folder, whose lock dies with the worker: that is how a sweep knows what was orphaned.
"""

import fcntl
import io
import os
import pickle
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import anyio

from vercel_eval.backends.local.folders import remove_tree
from vercel_eval.backends.protocol import Settings
from vercel_eval.backends.registry import client
from vercel_eval.engine.admission import admit, check_isolation
from vercel_eval.engine.context import Job, Options, Run
from vercel_eval.engine.images import LOGS, Images
from vercel_eval.engine.interpreter import interpret
from vercel_eval.engine.reaper import reap_run, workers_dir
from vercel_eval.engine.resources import CLEANUP_TIMEOUT, Resources, remove
from vercel_eval.engine.summary import write_inputs
from vercel_eval.errors import Refusal, explain, first_cause
from vercel_eval.paths import write_atomically
from vercel_eval.records.folder import Observer, RunFolder
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.results import Record
from vercel_eval.records.runs import StoredRun
from vercel_eval.spec.model import Spec
from vercel_eval.spec.sources import Source


class Parcel:
    """A spec with its secrets and the bytes of its host files."""

    def __init__(self, spec: Spec, secrets: Mapping[str, str]) -> None:
        sources: dict[int, Source] = {}

        class Packer(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                return id(sources.setdefault(id(value), value)) if isinstance(value, Source) else None

        Packer(packed := io.BytesIO()).dump(spec)
        self.secrets = dict(secrets)
        self._spec, self._sources = packed.getvalue(), sources
        files = {file.path for source in sources.values() for file in source.files if file.link is None}
        self._contents = {path: path.read_bytes() for path in files}

    def unpack(self, folder: Path) -> Spec:
        """The spec, with its files written below `folder`."""
        moved = {}
        for key, source in self._sources.items():
            root = folder / str(key) / source.path.name
            files = tuple(replace(file, path=root / file.name) for file in source.files)
            for old, new in zip(source.files, files, strict=True):
                if old.link is None:
                    new.path.parent.mkdir(parents=True, exist_ok=True)
                    new.path.write_bytes(self._contents[old.path])
            moved[key] = replace(source, path=root, files=files)

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, key: int) -> Source:
                return moved[key]

        spec: Spec = Unpacker(io.BytesIO(self._spec)).load()
        return replace(spec, path=folder / spec.path.name)


@dataclass(frozen=True)
class Order:
    """A job without its spec, which travels only once."""

    run: str
    options: Options
    id: str
    case: str
    agent: str
    repeat: int
    attempts: tuple[Record, ...] = ()

    def job(self, spec: Spec) -> Job:
        case = next(case for case in spec.cases if case.id == self.case)
        return Job(self.id, spec, case, self.agent, self.repeat, self.attempts)


@dataclass(frozen=True)
class Outcome:
    record: Record
    again: bool
    files: dict[str, bytes | None]  # below the trial's folder; None for a folder
    build_logs: dict[str, bytes]
    images: dict[str, Record]
    commands: list[Record]


@contextmanager
def _node_lock() -> Iterator[Path]:
    """Keeps a sweep away from a scratch folder that is made but not yet locked."""
    root = workers_dir()
    root.mkdir(parents=True, exist_ok=True, mode=0o700)
    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield root
    finally:
        os.close(descriptor)


def _clear_orphans(root: Path) -> None:
    for path in root.iterdir():
        stored = StoredRun(path)
        if (path / "events.jsonl").exists():
            if stored.is_live():
                continue
            if any(each.outcome != "removed" for each in anyio.run(lambda run: reap_run(run, dry_run=False), stored)):
                continue  # its events are the only note of what is left
        remove_tree(path)


@contextmanager
def _scratch(run: str, secrets: Mapping[str, str], observer: Observer | None = None) -> Iterator[RunFolder]:
    with _node_lock() as root:
        _clear_orphans(root)
        folder = RunFolder(Path(tempfile.mkdtemp(prefix=f"{run}.", dir=root)), Redactor(secrets), observer)
    try:
        with closing(folder):
            yield folder
    finally:
        with _node_lock() as root:
            _clear_orphans(root)


def examine(parcel: Parcel, orders: Sequence[Order]) -> Record:
    """Whether this node would take these trials: a `refusal`, or its `isolation` and `notices`."""

    async def ask(spec: Spec) -> Record:
        async with client(orders[0].options.backend) as backend:
            notices = await admit([spec], backend)
            check_isolation([order.job(spec) for order in orders], backend, orders[0].options)
            return {"isolation": backend.isolation, "notices": notices}

    try:
        with _scratch("admission", parcel.secrets) as folder:
            return anyio.run(ask, parcel.unpack(folder.path / "files"))
    except (Refusal, OSError) as error:
        return {"refusal": str(error)}


async def _attempt(parcel: Parcel, order: Order, folder: RunFolder) -> Outcome:
    job = order.job(parcel.unpack(folder.path / "files"))
    records: list[Record] = []
    again = False

    async def obey_stop() -> None:
        while not (folder.path / "stop").exists():
            await anyio.sleep(0.1)
        trial.cancel()

    async with client(order.options.backend, folder.notice) as backend:
        for notice in await admit([job.spec], backend):  # again, since this node may have joined after the start
            folder.notice(notice)
        check_isolation([job], backend, order.options)
        folder.commit("run.start", run=order.run, backend=dict(backend.settings))
        async with anyio.create_task_group() as tasks:
            resources = Resources(order.run, backend, folder, tasks)
            images = Images(backend, resources, folder)
            run = Run(order.run, order.options, folder, backend, tasks, resources, images, parcel.secrets)
            write_inputs(run, [job.spec])
            with anyio.CancelScope() as trial:
                tasks.start_soon(obey_stop)
                again = await interpret(run, job, records.append)
            tasks.cancel_scope.cancel()
    root = folder.path / "trials" / job.id
    files = {str(path.relative_to(root)): path.read_bytes() if path.is_file() else None for path in root.rglob("*")}
    logs = {name: (folder.path / name).read_bytes() for name in LOGS}
    return Outcome(records[-1], again, files, logs, images.used, images.commands)


def perform(parcel: Parcel, order: Order) -> Iterator[list[Record] | Outcome | str]:
    """One attempt at a trial: its events in batches, then its outcome or the reason that there is none."""
    events: SimpleQueue[Record] = SimpleQueue()
    # Ray cancels by raising in the main thread, so the trial has a thread of its own in which to end in order.
    with _scratch(order.run, parcel.secrets, events.put) as folder, ThreadPoolExecutor(1) as pool:
        try:
            attempt = pool.submit(anyio.run, _attempt, parcel, order, folder)
            while not (attempt.done() and events.empty()):
                with suppress(Empty):
                    yield [events.get(timeout=0.05), *(events.get() for _ in range(events.qsize()))]
        finally:
            (folder.path / "stop").touch()
    error = attempt.exception()
    yield explain(first_cause(error)) if error else attempt.result()


def sweep(run: str, settings: Settings, names: Sequence[str]) -> dict[str, str | None]:
    """End what this node still does for `run`, and remove `names`. Gives for each the reason if it may be left."""
    deadline = time.monotonic() + CLEANUP_TIMEOUT
    while True:
        with _node_lock() as root:
            _clear_orphans(root)
            live = [path.parent for path in root.glob(f"{run}.*/events.jsonl") if StoredRun(path.parent).is_live()]
            for path in live:
                write_atomically(path / "stop", b"")
        if not live or time.monotonic() > deadline:
            break
        time.sleep(0.1)

    async def confirm() -> dict[str, str | None]:
        async with client(settings) as backend:
            return await remove(backend, names)

    return anyio.run(confirm) if names else {}
