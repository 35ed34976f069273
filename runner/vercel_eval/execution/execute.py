"""Executes one run, from admission to its result."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from functools import partial

import anyio
from msgspec import UNSET

from vercel_eval.backends.protocol import Backend
from vercel_eval.backends.registry import client
from vercel_eval.execution import resume
from vercel_eval.execution.admission import read_secrets
from vercel_eval.execution.agent_resolution import with_external_agents
from vercel_eval.execution.attempts import with_earlier_attempts
from vercel_eval.execution.baseline import choose_baseline
from vercel_eval.execution.executors.in_process import InProcessExecutor
from vercel_eval.execution.executors.protocol import Executor
from vercel_eval.execution.options import Options
from vercel_eval.execution.planning import (
    plan_jobs,
    rounds,
    selection_notices,
    shard_of,
    specs_to_run,
)
from vercel_eval.execution.resumed_totals import spent_so_far
from vercel_eval.execution.run_recorder import RunRecorder, describe_write_error
from vercel_eval.execution.sandbox_needs import client_for, with_sandboxes_of_hooks
from vercel_eval.execution.scheduling import schedule
from vercel_eval.images.cache import store_images
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.runs import new_run
from vercel_eval.records.store.sources import keep_sources
from vercel_eval.records.store.specs import read_task_file, source_hashes, spec_entry, task_file
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.stored_form import CURRENT_FORM
from vercel_eval.records.types.events import ModelUsage, Observer, RunSpent, RunStart
from vercel_eval.records.types.results import NO_SANDBOX, RunResult
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.usage import Usage
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Spec
from vercel_eval.trial.context import Job, Run
from vercel_eval.trial.interpreter import OnResult
from vercel_eval.trial.replay.stored_parts import sources_in
from vercel_eval.version import __version__

_SPENT_EVENT_SECONDS = 10  # a killed runner loses no more than this from the recorded duration
_USAGE_EVENT_SECONDS = 0.5  # how often the progress display gets the models' usage


class NoticeBuffer:
    """Holds notices until the run has a folder to record them in."""

    def __init__(self) -> None:
        self.early: list[str] = []
        self.folder: RunFolder | None = None

    def __call__(self, message: str) -> None:
        if self.folder:
            self.folder.notice(message)
        else:
            self.early.append(message)


async def execute(
    specs: Sequence[Spec],
    options: Options,
    observer: Observer | None = None,
    interrupt: anyio.CancelScope | None = None,
) -> RunResult:
    """Run `specs`. Cancelling `interrupt` ends the run in order, and it still has a result."""
    specs = specs_to_run(specs, options.flags, options.invocation.unchanged)
    specs = with_external_agents(specs, options.flags)
    secrets = read_secrets(specs)
    planned = with_sandboxes_of_hooks(plan_jobs(specs, options.flags), options.hooks)
    baseline = choose_baseline(specs, planned, options.invocation)
    jobs = shard_of(planned, options.flags)
    notices = NoticeBuffer()
    # By the jobs of all shards, so that every shard records the same isolation.
    connection = client_for(planned, options.backend, notices)
    if options.resume:
        start = resume.start_event_of(StoredRun(options.resume))
        baseline = resume.earlier_baseline(start, baseline, options.flags)
        jobs = resume.earlier_shard(start, planned, options.flags) or jobs
        if start.isolation != NO_SANDBOX:  # it may have sandboxes to remove
            connection = client(options.backend, notices)
    for notice in (*selection_notices(specs, options.invocation, len(jobs)), *baseline.notices):
        notices(notice)
    async with (
        connection as backend,
        new_executor(backend, options) as executor,
    ):
        admitted = await executor.admit(specs, jobs, secrets)
        if options.resume:
            earlier = StoredRun(options.resume)
            resume.check_resumable(earlier, specs, jobs, backend.settings)
            id, path = earlier.id, earlier.path
            # The finished trials are read by the rules of their stored form.
            form = read_task_file(earlier).form
        else:
            id, path = new_run(options.output)
            form = CURRENT_FORM
        with closing(RunFolder(path, Redactor(secrets), observer)) as folder:
            notices.folder = folder
            spent = None
            finished = {}
            if options.resume:
                spent = spent_so_far(earlier)
                finished = resume.restore_trials(folder, jobs)
                jobs = with_earlier_attempts(earlier, jobs)
            start = RunStart(
                run=id,
                version=__version__,
                isolation=executor.isolation,
                specs=[spec_entry(spec, form) for spec in specs],
                planned=len(jobs),
                trial_ids=folder.redactor.value([job.id for job in jobs]),
                backend=dict(backend.settings),
                jobs=resume.jobs_digest(jobs),
                finished=len(finished),
                invocation=options.invocation,
                baseline=baseline.agent or UNSET,
                earlier=spent or UNSET,
                program_defaults=resume.program_defaults(jobs) or UNSET,
            )
            recorder = RunRecorder(
                folder, start, task_file(specs, form), [*notices.early, *admitted]
            )
            folder.write("source-hashes.json", {spec.name: source_hashes(spec) for spec in specs})
            if any(job.spec.named for job in jobs):
                folder.write("agents.json", resume.named_agents(jobs))
            keep_sources(folder, _sources_for_replay(jobs))
            async with recorder.for_trials(specs, backend, secrets) as run:
                run.hooks = options.hooks
                if options.resume:
                    await resume.restore_sandboxes(run, finished)
                    resume.restore_usage(run, finished)
                interrupt = interrupt or anyio.CancelScope()
                pending = [job for each in rounds(jobs) for job in each if job.id not in finished]
                return await run_trials_and_conclude(
                    recorder,
                    run,
                    executor,
                    dict.fromkeys(job.id for job in jobs) | finished,
                    partial(schedule, run, pending, executor),
                    interrupt,
                )


def _sources_for_replay(jobs: Sequence[Job]) -> Iterator[Source]:
    """The files of the graders, and of the plans that are played, since those keep no work."""
    for spec in {id(job.spec): job.spec for job in jobs}.values():
        yield from sources_in(spec.checks_and_metrics)
        if spec.player.kind == "plan":
            yield from sources_in(spec.agent.plan)


def new_executor(backend: Backend, options: Options) -> AbstractAsyncContextManager[Executor]:
    if options.flags.ray is None:
        return nullcontext(InProcessExecutor(backend, options.flags))
    # Imported here, since only --ray needs the module.
    from vercel_eval.execution.executors.ray.driver import ray_executor

    return ray_executor(options.flags.ray, backend, options)


async def run_trials_and_conclude(
    recorder: RunRecorder,
    run: Run,
    executor: Executor,
    results: dict[str, TrialResult | None],
    run_trials: Callable[[OnResult], Awaitable[None]],
    interrupt: anyio.CancelScope,
) -> RunResult:
    """Have `run_trials` fill in `results`, which has every id. However that ends, clean up."""

    def record_spent() -> None:
        run.folder.event(RunSpent(total=recorder.spent(executor.sandbox_cost())))

    async def keep_recording_spent() -> None:
        while True:
            await anyio.sleep(_SPENT_EVENT_SECONDS)
            record_spent()

    async def keep_showing_usage() -> None:
        shown = Usage()
        while True:
            await anyio.sleep(_USAGE_EVENT_SECONDS)
            if run.usage_meter.total != shown:
                shown = run.usage_meter.total
                run.folder.observer(
                    ModelUsage(total=shown, is_partial=run.usage_meter.has_unknown_price)
                )

    def on_result(result: TrialResult) -> None:
        results[result.id] = result
        if run.flags.ray is not None:  # the trial ran on a worker, so its usage is not counted yet
            run.usage_meter.add_finished(result.usage.values())
        if executor.sandbox_cost():
            record_spent()

    run.tasks.start_soon(keep_recording_spent)
    run.tasks.start_soon(keep_showing_usage)
    interrupted = True
    try:
        with interrupt:
            await run_trials(on_result)
            interrupted = interrupt.cancel_called
    finally:
        trials = [trial for trial in results.values() if trial]
        problems = await _remove_remaining_sandboxes(run, trials, keep=not interrupted)
        problems += await executor.remove_remaining_sandboxes(run)
        try:
            store_images(run.folder, run.images)
        except OSError as error:
            problems.append(describe_write_error(error))
        result = recorder.conclude(
            trials, interrupted=interrupted, problems=problems, sandbox_cost=executor.sandbox_cost()
        )
    return result


async def _remove_remaining_sandboxes(
    run: Run, trials: Sequence[TrialResult], *, keep: bool
) -> list[str]:
    """Remove the sandboxes that are left, and return a message for each that could not be removed.

    With `keep`, the sandboxes that trials have kept for `shell` stay.
    """
    outstanding = run.resources.outstanding
    if keep:
        return await run.resources.release(
            [name for name, state in outstanding.items() if state != "kept"]
        )
    for trial in trials:
        trial.kept = []
    return await run.resources.release(list(outstanding))
