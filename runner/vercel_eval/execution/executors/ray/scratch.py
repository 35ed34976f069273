"""The scratch run folders in which a node's tasks work.

A folder's lock dies with its worker, which is how a later task knows what was orphaned.
"""

import fcntl
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import anyio

from vercel_eval.backends.local.folders import remove_tree
from vercel_eval.execution.cleanup import clean_up_run, workers_dir
from vercel_eval.paths import write_atomically
from vercel_eval.records.events import Observer
from vercel_eval.records.folder import RunFolder
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.stored_run import StoredRun

STOP_FILE = "stop"  # a task ends its trial when this appears in its folder


@contextmanager
def scratch_folder(
    run: str, secrets: Mapping[str, str], observer: Observer | None = None
) -> Iterator[RunFolder]:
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


def ask_tasks_to_stop(run: str) -> bool:
    """Tell this node's tasks for `run` to stop. Returns whether any was still going."""
    with _node_lock() as root:
        _clear_orphans(root)
        folders = [events.parent for events in root.glob(f"{run}.*/events.jsonl")]
        live = [path for path in folders if StoredRun(path).is_live()]
        for path in live:
            write_atomically(path / STOP_FILE, b"")
    return bool(live)


@contextmanager
def _node_lock() -> Iterator[Path]:
    """Keeps other tasks from clearing away a folder that is made but not yet locked."""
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
        if not (path / "events.jsonl").exists() or _is_done_with(StoredRun(path)):
            remove_tree(path)


def _is_done_with(task: StoredRun) -> bool:
    """Remove a dead task's sandboxes. While any is left, its events are the only note of it."""
    if task.is_live():
        return False
    disposals = anyio.run(partial(clean_up_run, task, dry_run=False))
    return all(disposal.outcome == "removed" for disposal in disposals)
