"""Scores a finished run again, as a new run."""

from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
from msgspec import structs

from vercel_eval.analysis.results import result_of
from vercel_eval.backends.protocol import Settings
from vercel_eval.errors import Refusal
from vercel_eval.execution.execute import NoticeBuffer, new_executor, run_trials_and_conclude
from vercel_eval.execution.options import Options
from vercel_eval.execution.resume import start_event_of
from vercel_eval.execution.run_recorder import RunRecorder
from vercel_eval.execution.sandbox_needs import client_for
from vercel_eval.execution.scheduling import schedule
from vercel_eval.records.codec import now
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.runs import new_run
from vercel_eval.records.store.specs import spec_entry
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import Observer, RunStart, TrialEnd
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.records.types.results import NO_SANDBOX, RunResult
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.regrading.copying import copy_run, copy_trial
from vercel_eval.regrading.matching import MatchedSpecs
from vercel_eval.regrading.replay_executor import PLAN, ReplayExecutor
from vercel_eval.regrading.replay_obstacles import replay_warnings
from vercel_eval.regrading.rescoring import rescore
from vercel_eval.regrading.trial import TrialRegrade
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Check, Spec
from vercel_eval.spec.suite import spec_files
from vercel_eval.spec.trial_spec import resolve_trial_spec
from vercel_eval.text import plural
from vercel_eval.trial.context import Job
from vercel_eval.trial.interpreter import OnResult
from vercel_eval.trial.usage_meter import UsageMeter
from vercel_eval.version import __version__

_CONCURRENT_TRIALS = 8  # so that requests to judges overlap
# The settings of the run's backend that a replay takes over. The others belong to one machine.
_INHERITED_SETTINGS = ("name", "scope", "project")


def load_with_original_vars(run: StoredRun, paths: Sequence[Path]) -> list[Spec]:
    """The specs at `paths`, or else the run's own, with the vars that the run was given."""
    invocation = run.start_event.invocation if run.start_event else Invocation()
    files = spec_files(paths or map(Path, invocation.paths))
    if not files:
        raise Refusal("that run does not say where its specs are: name them")
    overrides = invocation.flags.overrides
    return [
        load(file, invocation.loaded_with.get(str(file.absolute()), overrides)) for file in files
    ]


async def regrade(
    run: StoredRun,
    specs: Sequence[Spec],
    options: Options,
    observer: Observer | None,
    interrupt: anyio.CancelScope,
) -> RunResult:
    """Score `run` by `specs`, and return the result of the new run.

    `options.backend` has only the settings that the user gave. Only a replay needs a backend.
    """
    earlier = _finished_result(run)
    if options.output and options.output.resolve().is_relative_to(run.path):
        raise Refusal("--output must be outside the run's own folder, which stays as it is")
    matched = MatchedSpecs.of(run, specs, no_models=options.flags.no_models)
    preflight = _preflight(earlier.trials, matched)
    regrading = _Regrading(earlier, matched, preflight, options.output, observer, interrupt)
    if preflight.jobs:
        settings = _backend_settings(run, options.backend)
        return await regrading.with_replays(
            replace(options, backend=settings).with_flags(keep="never")
        )
    return await regrading.from_records()


@dataclass
class _Preflight:
    """What the trials need, found before anything is written."""

    jobs: list[Job] = field(default_factory=list)  # the replays
    notices: dict[str, None] = field(default_factory=dict)
    had_shell: bool = False  # whether the agent had a shell in any trial that is replayed


def _preflight(trials: Sequence[TrialResult], matched: MatchedSpecs) -> _Preflight:
    """Plan every trial. Raises `Refusal` if a check to redo cannot run, as without an API key."""
    preflight = _Preflight(notices=dict.fromkeys(matched.warnings()))
    to_apply: dict[int, Check] = {}
    judges: set[tuple[str, str]] = set()
    for regrade in filter(None, map(matched.trial_regrade, trials)):
        recorded, spec = regrade.recorded, regrade.spec
        to_apply |= {id(check): check for check in regrade.checks_to_apply}
        judges.update((spec.name, name) for name in regrade.skipped_judges)
        if regrade.is_replayed:
            whole = matched.replayable[spec.name]
            resolved = resolve_trial_spec(whole, matched.case_of(recorded.result), PLAN)
            player = replace(PLAN, named=recorded.result.agent)
            resolved = replace(resolved, player=player, also_uses=recorded.sandboxes)
            preflight.jobs.append(Job(resolved, recorded.result.repeat))
            if preflight.jobs[-1].new_result().dir != recorded.result.dir:
                raise Refusal(f"{matched.run.path} is damaged: a trial has the wrong folder")
            regrade.replay(with_contents=False)  # refuses damaged records
            preflight.had_shell |= bool(recorded.start and recorded.start.has_shell)
            preflight.notices |= {
                f"{spec.name}: {it}": None for it in replay_warnings(recorded, spec)
            }
    for check in to_apply.values():
        check.test.check_usable()
    if judges:
        preflight.notices[f"--no-models: {plural(len(judges), 'judge')} skipped"] = None
    return preflight


def _backend_settings(run: StoredRun, given: Settings) -> Settings:
    own = {key: value for key, value in run.backend.items() if key in _INHERITED_SETTINGS}
    return {**own, **given} if given.get("name") in (None, own.get("name")) else given


@dataclass
class _Regrading:
    earlier: RunResult
    matched: MatchedSpecs
    preflight: _Preflight
    output: Path | None
    observer: Observer | None
    interrupt: anyio.CancelScope

    async def from_records(self) -> RunResult:
        id, path = new_run(self.output)
        with closing(RunFolder(path, Redactor(self.matched.secrets), self.observer)) as folder:
            recorder = self._open(folder, self._new_start(id), [])
            done: dict[str, TrialResult] = {}
            with self.interrupt:
                await self._apply_records(folder, lambda it: done.update({it.id: it}))
            trials = [done[trial.id] for trial in self.earlier.trials if trial.id in done]
            _note_losses(folder, trials)
            return recorder.conclude(trials, interrupted=len(trials) < len(self.earlier.trials))

    async def with_replays(self, options: Options) -> RunResult:
        jobs, secrets = self.preflight.jobs, self.matched.secrets
        specs = list(self.matched.replayable.values())
        by_id = {trial.id: trial for trial in self.earlier.trials}

        def regrade_of(id: str) -> TrialRegrade:
            regrade = self.matched.trial_regrade(by_id[id])
            assert regrade
            return regrade

        notices = NoticeBuffer()
        async with AsyncExitStack() as stack:
            backend = await stack.enter_async_context(client_for(jobs, options.backend, notices))
            inner = await stack.enter_async_context(new_executor(backend, options))
            executor = ReplayExecutor(inner, regrade_of)
            admitted = await executor.admit(specs, jobs, secrets)
            self._require_isolation(executor.isolation, options.flags)
            id, path = new_run(self.output)
            folder = stack.enter_context(closing(RunFolder(path, Redactor(secrets), self.observer)))
            notices.folder = folder
            # `cleanup` finds the sandboxes of a killed regrade by the backend in its start.
            start = structs.replace(
                self._new_start(id, options.flags), backend=dict(backend.settings)
            )
            if start.isolation == NO_SANDBOX:
                start = structs.replace(start, isolation=executor.isolation)
            recorder = self._open(folder, start, [*notices.early, *admitted])
            run = await stack.enter_async_context(recorder.for_trials(specs, backend, secrets))
            run.flags = options.flags
            run.usage_meter = UsageMeter(None)
            results: dict[str, TrialResult | None] = dict.fromkeys(by_id)

            async def run_trials(on_result: OnResult) -> None:
                await self._apply_records(folder, on_result)
                await schedule(run, jobs, executor, lambda it: on_result(_store(folder, it)))
                _note_losses(folder, filter(None, results.values()))

            return await run_trials_and_conclude(
                recorder, run, executor, results, run_trials, self.interrupt
            )

    def _require_isolation(self, isolation: str, flags: Flags) -> None:
        if isolation == "none" and self.preflight.had_shell and not flags.allow_unisolated:
            raise Refusal(
                "without isolation the agent's work could do anything that you can on this "
                "machine: choose another backend, or pass --allow-unisolated"
            )

    def _open(self, folder: RunFolder, start: RunStart, notices: Sequence[str]) -> RunRecorder:
        tasks = self.matched.new_task_file()
        recorder = RunRecorder(folder, start, tasks, [*self.preflight.notices, *notices])
        copy_run(self.matched.run, folder.path)
        return recorder

    def _new_start(self, id: str, replay_flags: Flags | None = None) -> RunStart:
        start = start_event_of(self.matched.run)
        specs = self.matched.specs
        form = self.matched.task_file.form
        flags = structs.replace(start.invocation.flags, min_pass_rate=self.earlier.min_pass_rate)
        if replay_flags:
            flags = structs.replace(flags, ray=replay_flags.ray, jobs=replay_flags.jobs)
        paths = [str(spec.path.absolute()) for spec in specs.values()]
        entries = [
            spec_entry(specs[entry.name], form) if entry.name in specs else entry
            for entry in self.earlier.specs
        ]
        return structs.replace(
            start,
            time=now(),
            run=id,
            version=__version__,
            regraded_from=self.earlier.run,
            specs=entries,
            invocation=structs.replace(start.invocation, paths=paths, flags=flags),
            jobs=None,  # so that `--resume` cannot mix fresh trials into this folder
        )

    async def _apply_records(self, folder: RunFolder, on_result: OnResult) -> None:
        """Regrade the trials that are not replayed."""
        replayed = {job.id for job in self.preflight.jobs}
        pending = (trial for trial in self.earlier.trials if trial.id not in replayed)

        async def work() -> None:
            for trial in pending:
                await anyio.lowlevel.checkpoint()
                regrade = self.matched.trial_regrade(trial)
                if not regrade:
                    copy_trial(self.matched.run, trial.dir, folder.path)
                result = _store(folder, await rescore(regrade, folder) if regrade else trial)
                folder.event(TrialEnd.of(result))
                on_result(result)

        async with anyio.create_task_group() as workers:
            for _ in range(_CONCURRENT_TRIALS):
                workers.start_soon(work)


def _store(folder: RunFolder, result: TrialResult) -> TrialResult:
    # Kept sandboxes still belong to the original run.
    result = folder.redactor.value(structs.replace(result, kept=[]))
    folder.write(f"{result.dir}/result.json", result, redact=False)
    return result


def _note_losses(folder: RunFolder, trials: Iterable[TrialResult]) -> None:
    lost = []
    missing: dict[tuple[str, str], list[str]] = {}  # the reasons, by spec and metric
    for trial in trials:
        if trial.lost_in_regrade:
            lost.append(trial)
        for metric in trial.metric_results or ():
            if metric.is_missing and not metric.broken and trial.score is not None:
                missing.setdefault((trial.spec, metric.name), []).append(metric.detail)
    for (spec, name), reasons in missing.items():
        count = plural(len(reasons), "trial")
        folder.notice(f"{spec}: metric `{name}` has no value in {count}: {reasons[0]}")
    if lost:
        folder.notice(
            f"{plural(len(lost), 'trial')} could not be scored again, so no rate is given: "
            "the other trials are a biased sample"
        )


def _finished_result(run: StoredRun) -> RunResult:
    result = result_of(run)
    if result.status == "running":
        raise Refusal(f"the run in {run.path} is still going")
    if result.status == "interrupted":
        original = result.regraded_from
        command = f"regrade {original}" if original else f"run --resume {run.id}"
        raise Refusal(f"{run.id} is not finished: vercel-eval {command}")
    return result
