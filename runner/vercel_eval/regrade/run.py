"""Scores a finished run again, from its records alone, as a new run."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import anyio
from msgspec import structs

from vercel_eval.analysis.results import result_of
from vercel_eval.errors import Refusal
from vercel_eval.execution.resume import start_event_of
from vercel_eval.execution.run_recorder import RESULT_FILES, RunRecorder
from vercel_eval.records.codec import now
from vercel_eval.records.migration import with_broken_check
from vercel_eval.records.redaction import MIN_SECRET_LENGTH, Redactor
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.run_files import TaskFile
from vercel_eval.records.store.runs import new_run
from vercel_eval.records.store.specs import (
    SCORING_KEYS,
    StoredSpec,
    read_task_file,
    spec_entry,
    stored_specs,
)
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import RunStart, TrialEnd
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.regrade.recorded_trial import RecordedTrial, can_be_graded
from vercel_eval.regrade.trial import TrialRegrade
from vercel_eval.spec.model import Case, Spec
from vercel_eval.text import plural
from vercel_eval.version import __version__

_CONCURRENT_TRIALS = 8  # so that requests to judges overlap
_NOT_COPIED = ("events.jsonl", "run.log", "task.json", "resources.json", *RESULT_FILES)
_NON_TASK_KEYS = (*SCORING_KEYS, "description", "trials", "tags")


async def regrade(
    run: StoredRun, specs: Sequence[Spec], output: Path | None, interrupt: anyio.CancelScope
) -> RunResult:
    earlier = _finished_result(run)
    if output and output.resolve().is_relative_to(run.path):
        raise Refusal("--output must be outside the run's own folder, which stays as it is")
    tasks = read_task_file(run)
    matched = _MatchedSpecs(run, tasks, stored_specs(tasks), _by_name(specs), _secrets(specs))
    if matched.specs.keys().isdisjoint(matched.stored):
        raise Refusal(
            f"specs are matched by name, and this run has only: {', '.join(matched.stored)}"
        )
    matched.check_usable(earlier.trials)

    id, path = new_run(output)
    with closing(RunFolder(path, Redactor(matched.secrets))) as folder:
        start = _new_start(id, start_event_of(run), earlier, matched)
        opened = RunRecorder(folder, start, matched.new_task_file(), list(matched.warnings()))
        _copy_records(run, path)
        done: dict[str, TrialResult] = {}
        with interrupt:
            await _regrade_all(earlier.trials, matched, folder, done)
        trials = [done[trial.id] for trial in earlier.trials if trial.id in done]
        lost = [trial for trial in trials if trial.lost_in_regrade]
        if lost:
            folder.notice(
                f"{plural(len(lost), 'trial')} could not be scored again, so no rate is given: "
                "the others are no fair sample"
            )
        return opened.conclude(trials, interrupted=len(trials) < len(earlier.trials))


@dataclass(frozen=True)
class _MatchedSpecs:
    """The specs of the earlier run beside the current ones, both by name."""

    run: StoredRun
    task_file: TaskFile
    stored: Mapping[str, StoredSpec]
    specs: Mapping[str, Spec]
    secrets: Mapping[str, str]

    def trial_regrade(self, trial: TrialResult) -> TrialRegrade | None:
        """None for a trial that keeps its earlier result."""
        trial = with_broken_check(trial, self.task_file.form)
        if trial.spec not in self.specs or not can_be_graded(trial):
            return None
        recorded = RecordedTrial.read(self.run, trial, self.stored[trial.spec].for_case(trial.case))
        spec = self.specs[trial.spec]
        case = self._cases.get((trial.spec, trial.case))
        keys_by_case = self._keys_by_case[trial.spec]
        if case:
            return TrialRegrade(recorded, spec.for_case(case), self.secrets, keys_by_case)
        if not keys_by_case.isdisjoint((*SCORING_KEYS, "state")):
            raise Refusal(
                f"{spec.path} no longer has the case `{trial.case}`, and its checks differ from "
                "case to case, so nothing says how to grade that case's trials"
            )
        return TrialRegrade(recorded, spec, self.secrets)

    @cached_property
    def _cases(self) -> dict[tuple[str, str], Case]:
        return {(name, case.id): case for name, spec in self.specs.items() for case in spec.cases}

    @cached_property
    def _keys_by_case(self) -> dict[str, set[str]]:
        """For each spec, the keys that its cases override, now or in the earlier run."""
        found = {}
        for name in self.specs.keys() & self.stored.keys():
            stored = [case.get("own", {}) for case in self.stored[name].content["cases"]]
            current = [case.own for case in self.specs[name].cases]
            found[name] = {key for own in (*stored, *current) for key in own}
        return found

    def check_usable(self, trials: Sequence[TrialResult]) -> None:
        """Raise before anything is written if a check to redo cannot run, as without a key."""
        to_redo = {}
        for trial in trials:
            trial_regrade = self.trial_regrade(trial)
            if trial_regrade:
                for _, check in trial_regrade.checks.to_redo:
                    to_redo[id(check)] = check
        for check in to_redo.values():
            check.test.check_usable()

    def new_task_file(self) -> TaskFile:
        """The earlier task with the new scoring. A later regrade must see the task as played."""
        tasks = []
        for name, stored in self.stored.items():
            tasks.append(
                stored.with_scoring_of(self.specs[name]) if name in self.specs else stored.content
            )
        return structs.replace(self.task_file, tasks=tasks)

    def warnings(self) -> Iterator[str]:
        for name in self.stored:
            if name not in self.specs:
                yield f"spec `{name}` was not given, so its trials are as they were"
        for name, spec in self.specs.items():
            if name not in self.stored:
                yield f"spec `{name}` was not in the run, so it is left out"
                continue
            stored = self.stored[name]
            current = Redactor(self.secrets).value(stored.form.store(spec))
            # With the new scoring in place, a case's own checks do not count as a changed case.
            rescored = Redactor(self.secrets).value(stored.with_scoring_of(spec))
            changed = StoredSpec(stored.form, rescored).changed_keys(current)
            keys = ", ".join(f"`{key}`" for key in changed if key not in _NON_TASK_KEYS)
            if keys:
                yield (
                    f"{name}: more than the scoring changed ({keys}). The agent did not run "
                    "again: these scores are for its work on the earlier task"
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


def _by_name(specs: Sequence[Spec]) -> dict[str, Spec]:
    by_name = {spec.name: spec for spec in specs}
    if len(by_name) < len(specs):
        raise Refusal("two of the specs have the same name; results go by name")
    return by_name


def _secrets(specs: Sequence[Spec]) -> dict[str, str]:
    """The declared secrets that are set. Only a check that is redone can need a secret."""
    declared: dict[str, str] = {}
    for spec in specs:
        declared |= {name: os.environ.get(name, "") for name in spec.secrets}
    return {name: value for name, value in declared.items() if len(value) >= MIN_SECRET_LENGTH}


def _new_start(id: str, start: RunStart, earlier: RunResult, matched: _MatchedSpecs) -> RunStart:
    specs = matched.specs
    form = matched.task_file.form
    invocation = structs.replace(
        start.invocation,
        paths=[str(spec.path.absolute()) for spec in specs.values()],
        flags=structs.replace(start.invocation.flags, min_pass_rate=earlier.min_pass_rate),
    )
    entries = [
        spec_entry(specs[entry.name], form) if entry.name in specs else entry
        for entry in earlier.specs
    ]
    return structs.replace(
        start,
        time=now(),
        run=id,
        version=__version__,
        regraded_from=earlier.run,
        specs=entries,
        invocation=invocation,
        jobs=None,  # so that `--resume` cannot mix fresh trials into this folder
    )


def _copy_records(run: StoredRun, target: Path) -> None:
    """Copy all but the results: after a kill, copied results would be mistaken for new ones."""

    def left_out(folder: str, names: list[str]) -> Sequence[str]:
        if Path(folder) == run.path:
            return _NOT_COPIED
        is_a_trial = Path(folder).parent == run.path / "trials"
        return ["result.json"] if is_a_trial else []

    shutil.copytree(run.path, target, ignore=left_out, dirs_exist_ok=True)


async def _regrade_all(
    trials: Sequence[TrialResult],
    matched: _MatchedSpecs,
    folder: RunFolder,
    done: dict[str, TrialResult],
) -> None:
    """Fills `done` as it goes, so that an interrupt leaves what was finished."""
    pending = iter(trials)

    async def work() -> None:
        for trial in pending:
            await anyio.lowlevel.checkpoint()
            trial_regrade = matched.trial_regrade(trial)
            result = await trial_regrade.apply(folder) if trial_regrade else trial
            # Kept sandboxes still belong to the original run.
            result = folder.redactor.value(structs.replace(result, kept=[]))
            done[result.id] = result
            folder.write(f"{result.dir}/result.json", result, redact=False)
            folder.event(TrialEnd.of(result))

    async with anyio.create_task_group() as workers:
        for _ in range(_CONCURRENT_TRIALS):
            workers.start_soon(work)
