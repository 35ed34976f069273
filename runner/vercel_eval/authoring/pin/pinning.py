"""Reads a trial's work, saves it as a solution, and says what the solution lacks."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from vercel_eval.authoring.pin.files import solution_files
from vercel_eval.authoring.pin.listing import Placement, place_solution, with_pattern
from vercel_eval.errors import Refusal
from vercel_eval.json_types import JsonObject
from vercel_eval.paths import write_atomically
from vercel_eval.records.redaction import mask
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.records.types.transcript import SCRIPTED_AGENTS, Transcript
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.work import FileChange, Work
from vercel_eval.spec.cases.rows import IGNORED_FOLDERS
from vercel_eval.spec.host.solution_folders import SOLUTION_FILE
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Plan, Spec
from vercel_eval.text import brief, plural, printable, suggest
from vercel_eval.trial.work_plan import UnrepeatableWork, plan_of_work

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,58}[A-Za-z0-9])?")
_MAX_NAMED = 5  # paths that a warning lists


class Pinned(NamedTuple):
    placement: Placement
    is_listed: bool  # whether the spec now plays the solution
    plan: Plan
    warnings: list[str]


def pin_trial(
    run: StoredRun, trial: TrialResult, spec: Spec, overrides: JsonObject, name: str, expect: str
) -> Pinned:
    """Save the work of `trial` as the solution `name` of `spec`, and list it there.

    `overrides` are the vars that `spec` was loaded with. After a `Refusal`, nothing is written.
    """
    if not _NAME.fullmatch(name) or name in IGNORED_FOLDERS:
        raise Refusal(
            f"--as {brief(name, 80)}: use up to 60 letters, digits, dots, dashes and underscores, "
            "with a letter or a digit at each end"
        )
    task = _task_of(trial, spec)
    placement = place_solution(spec.path, name)
    _refuse_taken_name(placement.folder, task)
    try:
        work, transcript = _read_work(run, trial)
        plan = _plan(work, transcript, task, WorkStore(run.path))
        origin = printable(f"Pinned from the work of {trial.agent} in run {run.id}.")
        files = solution_files(plan, trial.case, expect, " ".join(origin.split()))
    except (Refusal, UnrepeatableWork) as reason:
        raise Refusal(f"trial {trial.id} cannot be a solution: {reason}") from None
    try:
        with ExitStack() as undo:
            _write_folder(placement.folder, files, undo)
            is_listed = not placement.pattern or _list_in_spec(spec.path, placement.pattern, undo)
            load(spec.path, overrides)
            undo.pop_all()
    except OSError as error:
        raise Refusal(
            f"cannot write {error.filename or placement.folder}: {error.strerror}"
        ) from None
    warnings = list(_left_out(work, transcript, plan, task))
    reads_the_ending = any(check.test.needs.ending for check in task.all_checks)
    if reads_the_ending and trial.ended_by in ("agent", "max_messages"):
        warnings.append(
            f"the conversation was ended by `{trial.ended_by}`, but the end of a plan may count as "
            "the user's, which changes the verdict of `ended_by`"
        )
    if overrides:
        given = ", ".join(overrides)
        warnings.append(f"the run overrode {given}, and the solution is played without that")
    if _is_ignored_by_git(placement.folder / SOLUTION_FILE):
        warnings.append(f"Git ignores {placement.folder}: add it with `git add --force`")
    return Pinned(placement, is_listed, plan, warnings)


def _task_of(trial: TrialResult, spec: Spec) -> Spec:
    cases = {case.id: case for case in spec.cases}
    if trial.case not in cases:
        raise Refusal(f"{spec.path} has no case `{trial.case}`; {suggest(trial.case, cases)}")
    return spec.for_case(cases[trial.case])


def _refuse_taken_name(folder: Path, task: Spec) -> None:
    # Names that differ only in case would be one folder in a clone on macOS.
    for other in folder.parent.iterdir() if folder.parent.is_dir() else ():
        if other.name.casefold() == folder.name.casefold():
            raise Refusal(f"{other} exists already: choose another name, or remove it")
    for solution in task.solutions_of(task.cases[0]):
        if solution.name == folder.name:
            raise Refusal(f"the solution at {solution.at} has that name: choose another")


def _read_work(run: StoredRun, trial: TrialResult) -> tuple[Work, Transcript]:
    work = WorkStore(run.path).read(trial.dir)
    if work is None and trial.agent in SCRIPTED_AGENTS:
        raise Refusal(f"no work is kept for the agent `{trial.agent}`")
    if work is None:
        raise Refusal(
            "the run has none of its work, as when the trial broke early or an earlier version of "
            "vercel-eval ran it. `vercel-eval plan` prints its calls and answers"
        )
    trajectory = run.read(f"{trial.dir}/trajectory.json", Trajectory)
    if trajectory is None:
        raise Refusal(f"{run.path / trial.dir} has no trajectory.json")
    return work, to_transcript(trajectory)


def _is_special(change: FileChange) -> bool:
    return change.after is not None and change.after.kind == "special"


def _plan(work: Work, transcript: Transcript, task: Spec, store: WorkStore) -> Plan:
    changes = [change for change in work.changes if not _is_special(change)]
    plan = plan_of_work(
        structs.replace(work, changes=changes), transcript, task, store.content_path
    )
    for step in plan:
        texts = [part for part in walk([step.target, step.args]) if isinstance(part, str)]
        for secret in task.secrets:
            if any(mask(secret) in text for text in texts):
                raise Refusal(f"the secret {secret} was redacted from a `{step.kind}` step")
    return plan


def _write_folder(folder: Path, files: Mapping[str, bytes | Path], undo: ExitStack) -> None:
    if not folder.parent.is_dir():
        folder.parent.mkdir()
        undo.callback(folder.parent.rmdir)
    folder.mkdir()
    undo.callback(shutil.rmtree, folder)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content.read_bytes() if isinstance(content, Path) else content)


def _list_in_spec(spec: Path, pattern: str, undo: ExitStack) -> bool:
    path = spec.resolve()
    content = path.read_bytes()
    edited = with_pattern(content, pattern)
    if edited is None or not os.access(path, os.W_OK):
        return False
    _replace_content(path, edited)
    undo.callback(_replace_content, path, content)
    return True


def _replace_content(path: Path, content: bytes) -> None:
    mode = path.stat().st_mode
    write_atomically(path, content)
    path.chmod(mode)


def _left_out(work: Work, transcript: Transcript, plan: Plan, task: Spec) -> Iterator[str]:
    if work.left_running:
        yield "left out: a process that the agent left running"
    elsewhere = [change for change in work.changes if change.sandbox != task.agent.sandbox]
    kinds = {
        "changes that are ignored, or lie outside the workspace": work.left_out,
        "changes in other sandboxes, unless the calls make them again": elsewhere,
        "hard links, which become copies": [
            change for change in work.changes if change.after and change.after.is_hard_link
        ],
        "sockets, pipes and devices": list(filter(_is_special, work.changes)),
    }
    for kind, changes in kinds.items():
        if changes:
            yield f"left out: {kind}: {_paths(changes)}"
    dropped = len(transcript.calls_by("any")) - sum(step.kind == "call" for step in plan)
    needs = {check.name: check.test.needs for check in task.all_checks}
    readers = [f"`{name}`" for name, need in needs.items() if need.calls or need.transcript]
    if dropped and readers:
        yield (
            f"left out: {plural(dropped, 'call')} that reached no service, which may change "
            f"the verdict of {', '.join(readers)}"
        )


def _paths(changes: Sequence[FileChange]) -> str:
    paths = list(dict.fromkeys(change.path for change in changes))
    more = f" and {len(paths) - _MAX_NAMED} more" if len(paths) > _MAX_NAMED else ""
    return ", ".join(brief(path, 100) for path in paths[:_MAX_NAMED]) + more


def _is_ignored_by_git(path: Path) -> bool:
    command = ["git", "-c", "core.fsmonitor=false", "check-ignore", "--quiet", path.name]
    with suppress(OSError):  # Git is not installed
        return subprocess.run(command, cwd=path.parent, capture_output=True).returncode == 0
    return False
