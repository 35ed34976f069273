"""Keeps the records of a trial's earlier attempts, under `attempts/`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vercel_eval.analysis.statistics import usage_by_role
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.trial_files import trial_dir
from vercel_eval.records.types.trials import Attempt, TrialResult
from vercel_eval.records.types.usage import Usage
from vercel_eval.trial.context import Job


def archive_attempt(folder: RunFolder, trial_id: str) -> str:
    """Move a trial's folder to `attempts/`, and return its new path within the run's folder."""
    (folder.path / "attempts").mkdir(exist_ok=True)
    number = 1
    while (folder.path / f"attempts/{trial_id}.{number}").exists():
        number += 1
    name = f"attempts/{trial_id}.{number}"
    (folder.path / trial_dir(trial_id)).rename(folder.path / name)
    return name


def archived_usage(run: StoredRun) -> dict[str, Usage]:
    """What the models used in the archived attempts, by role."""
    return usage_by_role(run.set_aside_results().values())


def with_earlier_attempts(run: StoredRun, jobs: Sequence[Job]) -> list[Job]:
    """`jobs`, each with its attempts that ended in an error before the run was resumed."""
    attempts: dict[str, list[Attempt]] = defaultdict(list)
    for folder, result in run.set_aside_results().items():
        failure = result.failure
        if result.status == "error" and failure:
            attempt = Attempt(dir=folder, phase=failure.phase, message=failure.message)
            attempts[result.id].append(attempt)
    return [replace(job, attempts=tuple(attempts[job.id])) for job in jobs]


def next_attempt(folder: RunFolder, job: Job, broken: TrialResult) -> Job | None:
    """Archive the attempt `broken`, and return the job that retries it. None if archiving fails."""
    assert broken.failure
    try:
        moved_to = archive_attempt(folder, job.id)
    except OSError:
        return None
    attempt = Attempt(dir=moved_to, phase=broken.failure.phase, message=broken.failure.message)
    return replace(job, attempts=(*job.attempts, attempt))
