"""Matches the specs of an earlier run with the current ones."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from msgspec import structs

from vercel_eval.errors import Refusal
from vercel_eval.execution.no_models import without_models
from vercel_eval.execution.resume import start_event_of
from vercel_eval.records.migration import with_broken_check
from vercel_eval.records.redaction import MIN_SECRET_LENGTH, Redactor
from vercel_eval.records.store.run_files import TaskFile
from vercel_eval.records.store.specs import SCORING_KEYS, StoredSpec, read_task_file, stored_specs
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.regrading.recorded_trial import RecordedTrial, can_be_graded
from vercel_eval.regrading.trial import TrialRegrade
from vercel_eval.spec.model import Case, Spec

_NON_TASK_KEYS = (*SCORING_KEYS, "description", "trials", "tags", "state", "control", "work")


@dataclass(frozen=True)
class MatchedSpecs:
    """The specs of the earlier run beside the current ones, both by name."""

    run: StoredRun
    task_file: TaskFile
    stored: Mapping[str, StoredSpec]
    specs: Mapping[str, Spec]
    secrets: Mapping[str, str]
    no_models: bool

    @classmethod
    def of(cls, run: StoredRun, specs: Sequence[Spec], *, no_models: bool) -> Self:
        tasks = read_task_file(run)
        stored, by_name = stored_specs(tasks), _by_name(specs)
        if by_name.keys().isdisjoint(stored):
            raise Refusal(f"specs are matched by name, and this run has only: {', '.join(stored)}")
        return cls(run, tasks, stored, by_name, _secrets(specs), no_models)

    @property
    def _ran_without_models(self) -> bool:
        return start_event_of(self.run).invocation.flags.no_models

    def trial_regrade(self, trial: TrialResult) -> TrialRegrade | None:
        """None for a trial that keeps its earlier result."""
        trial = with_broken_check(trial, self.task_file.form)
        if trial.spec not in self.specs:
            return None
        # A wrecked trial keeps its verdict, but must not drop out of a metric.
        has_metrics = self.specs[trial.spec].metrics or trial.metric_results
        if not (can_be_graded(trial) or (trial.wrecked and trial.status == "fail" and has_metrics)):
            return None
        recorded = RecordedTrial.read(self.run, trial, self.stored[trial.spec].for_case(trial.case))
        spec = self.specs[trial.spec]
        case = self._cases.get((trial.spec, trial.case))
        keys_by_case = self._keys_by_case[trial.spec]
        if not case and not keys_by_case.isdisjoint((*SCORING_KEYS, "state")):
            raise Refusal(
                f"{spec.path} no longer has the case `{trial.case}`, and its checks differ from "
                "case to case, so nothing says how to grade that case's trials"
            )
        return TrialRegrade(
            recorded,
            spec.for_case(case) if case else spec,
            self.secrets,
            keys_by_case if case else (),
            ran_without_models=self._ran_without_models,
            no_models=self.no_models,
        )

    def case_of(self, trial: TrialResult) -> Case:
        return self._cases[trial.spec, trial.case]

    @cached_property
    def replayable(self) -> dict[str, Spec]:
        """The specs without the secrets that are not set, which only the agent may have needed."""
        return {
            name: replace(spec, secrets=tuple(it for it in spec.secrets if it in self.secrets))
            for name, spec in self.specs.items()
        }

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
            if self._ran_without_models:
                spec = without_models(spec)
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
