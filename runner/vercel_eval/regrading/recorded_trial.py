"""Reads the records of one trial."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from vercel_eval.errors import Refusal
from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.specs import StoredSpec
from vercel_eval.records.store.states import read_readings
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import REGRADE_FILE, START_FILE, FirstGrading, Regrade, Start
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.trial_files import Readings, TaskInstance, TrialContext
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.work import Work
from vercel_eval.spec.yaml.scalars import scalar


@dataclass(frozen=True, kw_only=True)
class RecordedTrial:
    result: TrialResult
    spec: StoredSpec
    instance: TaskInstance
    transcript: Transcript
    readings: Readings
    run: StoredRun
    start: Start | None  # None in a run of a version that kept no work
    regrade: Regrade | None  # None in the run in which the agent ran

    @classmethod
    def read(cls, run: StoredRun, result: TrialResult, spec: StoredSpec) -> Self:
        instance = run.read(f"{result.dir}/task-instance.json", TaskInstance)
        trajectory = run.read(f"{result.dir}/trajectory.json", Trajectory)
        try:
            readings = read_readings(run.read, result.dir, read_number=scalar)
        except ValueError as error:
            raise Refusal(f"{run.path / result.dir} is damaged: {error}") from None
        if instance is None or trajectory is None or readings is None:
            raise Refusal(f"{run.path / result.dir} has lost some of its records")
        transcript = to_transcript(trajectory)
        transcript.usage = dict(result.usage)
        return cls(
            result=result,
            spec=spec,
            instance=instance,
            transcript=transcript,
            readings=readings,
            run=run,
            start=run.read(f"{result.dir}/{START_FILE}", Start),
            regrade=run.read(f"{result.dir}/{REGRADE_FILE}", Regrade),
        )

    @cached_property
    def work(self) -> Work | None:
        return WorkStore(self.run.path).read(self.result.dir)

    @property
    def sandboxes(self) -> frozenset[str]:
        """The names of the sandboxes that the trial had."""
        context = self.run.read(f"{self.result.dir}/context.json", TrialContext)
        if context is None:
            raise Refusal(f"{self.run.path / self.result.dir} has lost some of its records")
        return frozenset(context.sandboxes)

    @property
    def graded_spec(self) -> StoredSpec:
        """The spec that the stored verdicts rest on. `spec` has the task of the agent's run."""
        return StoredSpec(self.spec.form, self.regrade.task) if self.regrade else self.spec

    @property
    def first_grading(self) -> FirstGrading:
        if self.regrade:
            return self.regrade.first
        return FirstGrading(
            checks=self.spec.checks("grade"),
            verify=self.spec.checks("verify"),
            results=self.result.checks,
            failed_control=bool(self.result.failed_control),
        )

    @property
    def vars_at_run(self) -> JsonObject:
        """The case's vars when the agent ran."""
        return self.spec.vars_of(self.result.case)

    @property
    def graded_vars(self) -> JsonObject:
        """The vars that the stored verdicts rest on, which an earlier regrade may have changed."""
        if isinstance(self.instance.graded_vars, dict):
            return dict(self.spec.form.restore(self.instance.graded_vars))
        return self.vars_at_run


def can_be_graded(result: TrialResult) -> bool:
    """Whether the trial has a score, or lacks a score only because of its checks."""
    if result.wrecked:  # the trial fails whatever its checks are
        return False
    if result.score is not None or result.failed_control or result.lost_in_regrade:
        return True
    failure = result.failure
    # A check that broke between two turns has kept the agent from finishing.
    return result.status == "error" and bool(failure and failure.check and failure.phase != "run")
