"""Starts a run's records, and ends them with the run's result.

`run` and `check` use this module through `execute`; `regrade` and the Ray worker use it directly.
"""

import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import anyio
from msgspec import UNSET, structs

from vercel_eval.analysis.results import build_result, problem_of_metrics, run_status
from vercel_eval.backends.protocol import Backend
from vercel_eval.backends.resources import Resources
from vercel_eval.descriptors import raise_open_file_limit
from vercel_eval.errors import explain
from vercel_eval.execution.attempts import archived_usage
from vercel_eval.execution.resumed_totals import with_earlier_segments
from vercel_eval.images.cache import ImageCache
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.run_files import TaskFile
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import RunEnd, RunStart
from vercel_eval.records.types.resources import BUILD_LOGS
from vercel_eval.records.types.results import RunFailure, RunResult, RunSuccess
from vercel_eval.records.types.trial_files import check_log
from vercel_eval.records.types.trials import Status, TrialResult, worst_status
from vercel_eval.records.types.usage import SandboxCost, TimeAndCost
from vercel_eval.spec.model import Spec
from vercel_eval.trial.blame.host_monitor import HostMonitor
from vercel_eval.trial.context import Run
from vercel_eval.trial.leftovers.store import LeftoverStore
from vercel_eval.trial.usage_meter import UsageMeter

# The files that `conclude` writes. A run that has not ended must have none of them.
RESULT_FILES = ("result.json", "success.json", "failure.json")


class RunRecorder:
    """Writes a run's start event and specs on creation, and the run's result in `conclude`."""

    def __init__(
        self, folder: RunFolder, start: RunStart, tasks: TaskFile, notices: Sequence[str] = ()
    ) -> None:
        raise_open_file_limit()
        self.folder = folder
        self.start = start
        self._started = time.monotonic()
        # Only the invocation is redacted. `cleanup` needs the rest of the event unchanged.
        folder.commit(structs.replace(start, invocation=folder.redactor.value(start.invocation)))
        for notice in notices:
            folder.notice(notice)
        self._task_digest = folder.write("task.json", tasks)
        for name in BUILD_LOGS:
            (folder.path / name).touch()

    @asynccontextmanager
    async def for_trials(
        self, specs: Sequence[Spec], backend: Backend, secrets: Mapping[str, str]
    ) -> AsyncIterator[Run]:
        """Yield the `Run` that trials share. Their streams and connections end with the block."""
        async with anyio.create_task_group() as tasks:
            resources = Resources(self.start.run, backend, self.folder, tasks)
            host = HostMonitor(backend, resources)
            tasks.start_soon(host.run)
            yield Run(
                id=self.start.run,
                flags=self.start.invocation.flags,
                folder=self.folder,
                backend=backend,
                tasks=tasks,
                resources=resources,
                images=ImageCache(backend, resources, self.folder),
                host=host,
                secrets=secrets,
                task_digest=self._task_digest,
                usage_meter=UsageMeter(self.start.invocation.flags.max_cost),
                specs={spec.name: spec for spec in specs},
                leftovers=LeftoverStore(self.folder),
            )
            tasks.cancel_scope.cancel()

    def spent(self, sandbox_cost: SandboxCost | None) -> TimeAndCost:
        """The run's total so far, given what this runner's sandboxes have cost."""
        earlier = self.start.earlier or TimeAndCost()
        own = TimeAndCost(
            seconds=time.monotonic() - self._started,
            sandbox_cost=sandbox_cost,
            is_partial=bool(earlier.sandbox_cost) and not sandbox_cost,  # Ray gives no cost
        )
        return earlier + own

    def conclude(
        self,
        trials: Sequence[TrialResult],
        *,
        interrupted: bool,
        problems: Sequence[str] = (),
        sandbox_cost: SandboxCost | None = None,
    ) -> RunResult:
        """Work out the run's result, and store it. `problems` are troubles outside any trial."""
        status: Status = "interrupted"
        if not interrupted:
            status = run_status(trials, self.start.invocation.flags.min_pass_rate)
            problems = [*problems, *self._missing_trials(trials, status)]
            if of_metrics := problem_of_metrics(trials):
                problems = [*problems, of_metrics]
            if problems:
                status = "error"
        spent = self.spent(sandbox_cost)
        result = build_result(
            self.start,
            self.folder.path,
            status,
            trials,
            seconds=spent.seconds,
            sandbox_cost=spent.sandbox_cost,
            notices=self.folder.notices,
            problems=problems,
        )
        if spent.sandbox_cost and spent.is_partial:
            result = structs.replace(result, sandbox_cost_is_partial=True)
        try:
            stored = StoredRun(self.folder.path)
            result = structs.replace(result, set_aside_usage=archived_usage(stored) or UNSET)
            if self.start.earlier:
                result = with_earlier_segments(result, stored)
            self._store(result)
        except OSError as error:
            status = worst_status([status, "error"])
            result = structs.replace(result, status=status, problem=describe_write_error(error))
        self.folder.event(RunEnd(status=status))
        return result

    def _missing_trials(self, trials: Sequence[TrialResult], status: Status) -> list[str]:
        """Report planned trials that have no result, unless `--fail-fast` left them out."""
        planned = self.start.planned
        missing = planned - len(trials)
        was_cut_short = self.start.invocation.flags.fail_fast and status != "pass"
        if not missing or was_cut_short:
            return []
        return [f"{missing} of {planned} trials have no result, so the run cannot pass"]

    def _store(self, result: RunResult) -> None:
        folder = self.folder
        folder.write("resources.json", StoredRun(folder.path).resources(), redact=False)
        if result.status == "pass":
            success = RunSuccess(run=result.run, status=result.status, trials=len(result.trials))
            folder.write("success.json", success)
        else:
            folder.write("failure.json", _run_failure(result, folder))
        folder.write("result.json", result, redact=False)  # last, as it marks the run as complete


def describe_write_error(error: OSError) -> str:
    return f"cannot write the records: {explain(error)}"


def _run_failure(result: RunResult, folder: RunFolder) -> RunFailure:
    for trial in result.trials:
        if trial.status == result.status and trial.failure:
            return RunFailure(
                run=result.run,
                status=result.status,
                trial=trial.id,
                phase=trial.failure.phase,
                message=trial.failure.message,
                at=trial.failure.at,
                logs=trial.failure.logs,
            )
    message = result.problem or result.status
    for trial in result.trials if result.status == "error" else ():
        for metric in trial.broken_metrics:
            return RunFailure(
                run=result.run,
                status=result.status,
                trial=trial.id,
                phase=metric.phase,
                message=message,
                at=metric.at,
                logs=folder.logs_with_content([check_log(trial.dir, metric.name)]),
            )
    return RunFailure(run=result.run, status=result.status, phase="cleanup", message=message)
