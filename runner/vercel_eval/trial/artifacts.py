"""Collects a spec's `artifacts` into the trial's `objects/`."""

from functools import partial
from pathlib import PurePosixPath

import anyio

from vercel_eval.paths import write_atomically
from vercel_eval.records.types.trials import Artifact
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_TREE
from vercel_eval.spec.deadlines import MARGIN_SECONDS
from vercel_eval.text import CUT_MARK, clip, digest, printable
from vercel_eval.trial.context import Trial
from vercel_eval.workers.pool import WorkerLost, in_worker
from vercel_eval.workers.process import LimitExceeded

_SHARE_OF_TIME_LEFT = 0.75  # the rest is for ending the phase before its deadline
_MAX_NAME_BYTES = 230  # file systems take 255, and a file's name is longer while it is written
_MAX_DEPTH = 100  # folders; the agent chooses the paths, and a very deep one cannot be stored
_MAX_PROBLEMS = 3  # listed for one artifact, to keep the result short
_LARGE_FILE_BYTES = 2**20  # a file this large is redacted and written off the event loop


async def collect_artifacts(trial: Trial) -> None:
    """Copy each artifact out of its sandbox.

    A file that cannot be collected is noted and changes no score: the agent may not have made it.
    """
    stored: dict[str, str] = {}  # the path in the sandbox, by its destination in the run's folder
    time_left = anyio.current_effective_deadline() - anyio.current_time()
    end = anyio.current_time() + time_left * _SHARE_OF_TIME_LEFT
    for role, wanted in trial.spec.artifacts:
        files: list[str] = []
        problems: list[str] = []
        with anyio.move_on_after(min(MARGIN_SECONDS, end - anyio.current_time())) as limit:
            try:
                listed = await trial.sandboxes[role].walk(wanted)
            except OperationFailed as error:
                listed = []
                problems.append(str(error))
            for file in listed:
                try:
                    name = _destination(trial, role, file.path, stored)
                    await _copy(trial, role, file.path, name)
                    files.append(name)
                except (OperationFailed, OSError, LimitExceeded, WorkerLost) as error:
                    problems.append(f"`{file.path}`: {error}")
        if limit.cancelled_caught:
            problems.insert(0, "there was no time to collect all of it")
        artifact = Artifact(sandbox=role, path=wanted, files=files, problem=_summary(problems))
        trial.result.artifacts.append(artifact)


def _summary(problems: list[str]) -> str | None:
    shown = [printable(clip(problem, 300)) for problem in problems[:_MAX_PROBLEMS]]
    if len(problems) > _MAX_PROBLEMS:
        shown.append(f"and {len(problems) - _MAX_PROBLEMS} more")
    return "; ".join(shown) or None


def _destination(trial: Trial, role: str, path: str, stored: dict[str, str]) -> str:
    """Choose a path in the run's folder that no other file has, and add the path to `stored`."""
    source = PurePosixPath(path)
    parts = PurePosixPath(trial.run.folder.redactor.text(path)).parts
    if len(parts) > _MAX_DEPTH:
        raise OperationFailed(f"it lies deeper than the limit of {_MAX_DEPTH} folders")
    # The sandbox chose this name, so it must not lead out of the folder.
    safe_parts = [_safe_file_name(part) for part in parts if part.strip("/") not in ("", "..")]
    name = "/".join([trial.path("objects"), role, *safe_parts])
    if stored.setdefault(name, str(source)) != str(source):
        name += f"-{len(stored)}"
        stored[name] = str(source)
    return name


def _safe_file_name(part: str) -> str:
    """`part` as valid text that is short enough for a file's name."""
    encoded = part.encode(errors="backslashreplace")
    if len(encoded) <= _MAX_NAME_BYTES:
        return encoded.decode()
    ending = f"-{digest(part)[:8]}"
    return encoded[: _MAX_NAME_BYTES - len(ending)].decode(errors="ignore") + ending


async def _copy(trial: Trial, role: str, path: str, name: str) -> None:
    folder = trial.run.folder
    content = await trial.sandboxes[role].read(path, MAX_TREE)
    # Truncation marks are slow to redact, and an agent can write any number of them.
    if len(content) < _LARGE_FILE_BYTES and not CUT_MARK.search(content.decode(errors="replace")):
        write_atomically(folder.path / name, folder.redactor.content(content))
        return
    content = await in_worker(partial(folder.redactor.content, content))
    await anyio.to_thread.run_sync(write_atomically, folder.path / name, content)
