"""What runs on a node of a Ray cluster. This module never imports Ray itself.

Each task works in a scratch run folder on its node. The folder's lock is released when the worker
dies, which is how a later task recognises an orphaned folder.
"""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

import anyio
from msgspec import structs

from vercel_eval.backends.local.folders import remove_tree
from vercel_eval.backends.protocol import Settings
from vercel_eval.backends.registry import client
from vercel_eval.backends.resources import Removals, remove
from vercel_eval.errors import Refusal, explain
from vercel_eval.execution.admission import admit
from vercel_eval.execution.cleanup import clean_up_run, workers_dir
from vercel_eval.execution.executors.ray.messages import (
    AttemptRecords,
    LiveUpdate,
    NodeAdmission,
    PackedSpec,
    TaskOutput,
    TrialRequest,
)
from vercel_eval.execution.run_recorder import RunRecorder
from vercel_eval.execution.sandbox_needs import client_for
from vercel_eval.paths import write_atomically
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.specs import task_file
from vercel_eval.records.store.states import SEED_FOLDER
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import Event, Observer, RunStart
from vercel_eval.records.types.invocation import Invocation
from vercel_eval.records.types.resources import BUILD_LOGS
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.work import CONTENT_FOLDER
from vercel_eval.spec.deadlines import CLEANUP_SECONDS
from vercel_eval.spec.model import Spec
from vercel_eval.trial.interpreter import interpret

_POLL_SECONDS = 0.1
_SPEC_FILES = "spec"  # in a scratch folder, where the spec's host files are unpacked
_STOP_FILE = "stop"  # a task ends its trial when this file appears in its scratch folder


def admit_on_node(packed: PackedSpec, requests: Sequence[TrialRequest]) -> NodeAdmission:
    """Check whether this node can run the requested trials."""

    async def ask(spec: Spec) -> NodeAdmission:
        jobs = [request.job(spec) for request in requests]
        async with client_for(jobs, requests[0].backend) as backend:
            notices = await admit([spec], jobs, backend, requests[0].flags)
            return NodeAdmission(isolation=backend.isolation, notices=tuple(notices))

    try:
        with _scratch_folder("admission", packed.secrets) as folder:
            return anyio.run(ask, packed.unpack(folder.path / _SPEC_FILES))
    except (Refusal, OSError) as error:
        return NodeAdmission(refusal=str(error))


def run_attempt(packed: PackedSpec, request: TrialRequest, node: str) -> Iterator[TaskOutput]:
    """Make one attempt at a trial, on the node whose id is `node`."""
    events: SimpleQueue[LiveUpdate] = SimpleQueue()

    def observe(event: Event) -> None:
        events.put(structs.replace(event, node=node))

    # Ray cancels a task by raising in the main thread, so the trial gets a thread of its own in
    # which it can end in order.
    with (
        _scratch_folder(request.run, packed.secrets, observe) as folder,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            attempt = pool.submit(anyio.run, _attempt, packed, request, folder, events.put)
            while not (attempt.done() and events.empty()):
                batch = _next_batch(events)
                if batch:
                    yield batch
        finally:
            (folder.path / _STOP_FILE).touch()
    error = attempt.exception()
    yield explain(error) if error else attempt.result()


def stop_and_remove(run: str, settings: Settings, names: Sequence[str]) -> Removals:
    """Stop this node's tasks for `run`, and remove the sandboxes `names`."""
    deadline = time.monotonic() + CLEANUP_SECONDS
    while _ask_tasks_to_stop(run) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)

    async def remove_all() -> Removals:
        async with client(settings) as backend:
            return await remove(backend, names)

    return anyio.run(remove_all) if names else {}


def _next_batch(events: SimpleQueue[LiveUpdate]) -> list[LiveUpdate]:
    """Every update in the queue, after a short wait for the first."""
    try:
        batch = [events.get(timeout=_POLL_SECONDS / 2)]
    except Empty:
        return []
    while not events.empty():
        batch.append(events.get())
    return batch


async def _attempt(
    packed: PackedSpec,
    request: TrialRequest,
    folder: RunFolder,
    send_update: Callable[[LiveUpdate], None],
) -> AttemptRecords:
    spec = packed.unpack(folder.path / _SPEC_FILES)
    job = request.job(spec)
    results: list[TrialResult] = []
    retry = False
    async with client_for([job], request.backend, folder.notice) as backend:
        # Admitted again, since this node may have joined the cluster after the run began.
        notices = await admit([spec], [job], backend, request.flags)
        start = RunStart(
            run=request.run,
            backend=dict(backend.settings),
            invocation=Invocation(flags=request.flags),
        )
        recorder = RunRecorder(folder, start, task_file([spec]), notices)
        async with recorder.for_trials([spec], backend, packed.secrets) as run:
            for outcome in request.reference_outcomes:
                run.reference_cache.put(job.spec, outcome)
            for id, leftover in request.leftovers.items():
                run.leftovers.put(id, leftover)
            run.reference_cache.observer = run.leftovers.observer = run.send_step = send_update
            with anyio.CancelScope() as trial:
                run.tasks.start_soon(_cancel_on_stop_file, folder, trial)
                retry = await interpret(run, job, results.append)
    return AttemptRecords(
        result=results[-1],
        retry=retry,
        files=_contents(folder.path / results[-1].dir),
        build_logs={name: (folder.path / name).read_bytes() for name in BUILD_LOGS},
        images=run.images.used,
        commands=run.images.commands,
        seeds={path.name: path.read_bytes() for path in (folder.path / SEED_FOLDER).glob("*.json")},
        contents=[path.read_bytes() for path in (folder.path / CONTENT_FOLDER).glob("*")],
    )


async def _cancel_on_stop_file(folder: RunFolder, trial: anyio.CancelScope) -> None:
    while not (folder.path / _STOP_FILE).exists():
        await anyio.sleep(_POLL_SECONDS)
    trial.cancel()


def _contents(root: Path) -> dict[str, bytes | None]:
    return {
        str(path.relative_to(root)): path.read_bytes() if path.is_file() else None
        for path in root.rglob("*")
    }


@contextmanager
def _scratch_folder(
    run: str, secrets: Mapping[str, str], observer: Observer | None = None
) -> Iterator[RunFolder]:
    """A temporary run folder for one task. Orphaned folders are cleared before and after."""
    with _node_lock() as root:
        _clear_orphans(root)
        path = Path(tempfile.mkdtemp(prefix=f"{run}.", dir=root))
        folder = RunFolder(path, Redactor(secrets), observer)
    try:
        with closing(folder):
            yield folder
    finally:
        with _node_lock() as root:
            _clear_orphans(root)


def _ask_tasks_to_stop(run: str) -> bool:
    """Tell this node's tasks for `run` to stop. Returns whether any was still going."""
    with _node_lock() as root:
        _clear_orphans(root)
        folders = [events.parent for events in root.glob(f"{run}.*/events.jsonl")]
        live = [path for path in folders if StoredRun(path).is_live()]
        for path in live:
            write_atomically(path / _STOP_FILE, b"")
    return bool(live)


@contextmanager
def _node_lock() -> Iterator[Path]:
    """Lock the node's scratch folders, so that a new, still unlocked folder is not cleared away."""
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
        if not (path / "events.jsonl").exists() or _clean_up_if_dead(StoredRun(path)):
            remove_tree(path)


def _clean_up_if_dead(task: StoredRun) -> bool:
    """Remove a dead task's sandboxes, and return whether its folder can be deleted.

    The folder must stay while any sandbox remains, since its events are the only record of that.
    """
    if task.is_live():
        return False
    outcomes = anyio.run(partial(clean_up_run, task, dry_run=False))
    return all(outcome.status == "removed" for outcome in outcomes)
