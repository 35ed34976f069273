"""Copies an earlier run's records into the folder of its regrade.

Results are left out: after a kill, copied results would be mistaken for new ones.
"""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.execution.run_recorder import RESULT_FILES
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.trial_files import check_log

REPLAY_FOLDER = "replay"  # in a trial's folder, the records of its latest replay
_NOT_COPIED = ("events.jsonl", "run.log", "task.json", "resources.json", "trials", *RESULT_FILES)


def copy_run(run: StoredRun, target: Path) -> None:
    _copy(run.path, target, _NOT_COPIED)


def copy_trial(run: StoredRun, trial_dir: str, target: Path) -> None:
    source = run.path / trial_dir
    if source.resolve().parent != run.path.resolve() / "trials" or ".." in Path(trial_dir).parts:
        raise Refusal(f"{run.path} is damaged: {trial_dir!r} is not the folder of a trial")
    has_replay = (target / trial_dir / REPLAY_FOLDER).exists()
    if source.exists():
        _copy(source, target / trial_dir, ["result.json", *[REPLAY_FOLDER] * has_replay])


def _copy(source: Path, target: Path, left_out: Collection[str]) -> None:
    """Copy a folder without its links: a run writes none, and a link could lead to any file."""

    def ignored(folder: str, names: list[str]) -> list[str]:
        links = [name for name in names if os.path.islink(os.path.join(folder, name))]
        return [*links, *left_out] if Path(folder) == source else links

    shutil.copytree(source, target, ignore=ignored, dirs_exist_ok=True)


def set_replay_aside(run: Path, trial_dir: str) -> None:
    """Move what a replay has written in a trial's folder, to make room for the agent's records."""
    folder = run / trial_dir
    written = list(folder.glob("*"))
    (folder / REPLAY_FOLDER).mkdir(parents=True)
    for path in written:
        path.rename(folder / REPLAY_FOLDER / path.name)


def take_check_logs(run: Path, trial_dir: str, checks: Iterable[str]) -> None:
    """Replace the logs of `checks` by those of the replay."""
    for name in checks:
        log = run / check_log(trial_dir, name)
        new = run / check_log(f"{trial_dir}/{REPLAY_FOLDER}", name)
        log.unlink(missing_ok=True)
        if new.exists():
            log.parent.mkdir(exist_ok=True)
            shutil.copyfile(new, log)
