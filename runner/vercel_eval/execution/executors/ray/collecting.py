"""Brings a worker's records into the one run folder, on the driver."""

from vercel_eval.execution.executors.ray.messages import AttemptRecords
from vercel_eval.execution.opening import cannot_write
from vercel_eval.paths import write_atomically
from vercel_eval.records.events import TrialEnd, TrialRetry
from vercel_eval.records.stored_readings import SEEDS
from vercel_eval.records.trials import Failure, Status, TrialResult
from vercel_eval.trial.context import Run
from vercel_eval.trial.job import Job


def without_files(
    job: Job, status: Status, failure: Failure, *, retry: bool = False
) -> AttemptRecords:
    """The records of an attempt from which nothing came back."""
    result = job.new_result()
    result.end_as(status, failure)
    return AttemptRecords(
        result=result, retry=retry, files={}, build_logs={}, images={}, commands=[]
    )


def collect(run: Run, job: Job, records: AttemptRecords) -> TrialResult:
    """Write an attempt's records, and return its result."""
    run.images.commands += records.commands
    for key, image in records.images.items():
        # Of several trials' notes on one image, that of the trial which built it says the most.
        if key not in run.images.used or not image.entry.cached:
            run.images.used[key] = image
    result = records.result
    if not records.files:  # otherwise the worker has redacted it
        result = run.folder.redactor.value(result)
    try:
        _write(run, records, result)
    except OSError as error:  # a result that is not on disk must not count as a pass
        result = without_files(job, "error", Failure("cleanup", cannot_write(error))).result
    ending = TrialRetry if records.retry else TrialEnd
    run.folder.event(ending.of(result))
    return result


def _write(run: Run, records: AttemptRecords, result: TrialResult) -> None:
    for name, log in records.build_logs.items():
        with (run.folder.path / name).open("ab") as file:
            file.write(log)
    for name, seed in records.seeds.items():
        if not (run.folder.path / SEEDS / name).exists():
            write_atomically(run.folder.path / SEEDS / name, seed)
    root = run.folder.path / result.dir
    for name, content in records.files.items():
        if content is None:
            (root / name).mkdir(parents=True, exist_ok=True)
        elif name != "result.json":
            write_atomically(root / name, content)
    # Last, because a resume takes a trial that has it for finished.
    run.folder.write(f"{result.dir}/result.json", result, redact=False)
