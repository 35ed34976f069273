"""Plans the regrade of one trial: which checks are applied again, and whether by replay."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from msgspec import structs

from vercel_eval.checks.evaluation import (
    NoVerdict,
    not_applied,
    require_a_score,
    require_a_score_without_a_model,
)
from vercel_eval.checks.metrics import skipped
from vercel_eval.checks.verdict import decide
from vercel_eval.execution.no_models import SKIPPED_JUDGE, skip_if_judge, without_models
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.trials import (
    INTACT,
    CheckResult,
    Failure,
    MetricResult,
)
from vercel_eval.regrading.metrics import MetricPlan
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.regrading.replay_input import replay_of
from vercel_eval.regrading.replay_obstacles import replay_obstacle
from vercel_eval.regrading.spec_changes import SpecChanges
from vercel_eval.regrading.task_changes import world_change
from vercel_eval.regrading.triage import CheckTriage
from vercel_eval.spec.model import Check, Spec


class TrialRegrade:
    """The plan for the regrade of one trial. Making it asks no model and writes nothing."""

    def __init__(
        self,
        recorded: RecordedTrial,
        spec: Spec,
        secrets: Mapping[str, str],
        keys_by_case: Collection[str],
        *,
        ran_without_models: bool,
        no_models: bool,
    ) -> None:
        self.recorded = recorded
        self._has_case = any(case.id == recorded.result.case for case in spec.cases)
        self.vars = spec.cases[0].vars if self._has_case else recorded.graded_vars
        self.scope = {**self.vars, **recorded.instance.saved, "secrets": secrets}
        as_played = without_models(spec) if ran_without_models else spec
        self.changes = SpecChanges(recorded, spec, self.vars, secrets)
        triage = CheckTriage(self.changes, keys_by_case, as_played)
        self.checks = triage.classify()
        self.spec = spec
        self.metrics = MetricPlan.of(
            triage.classify_metrics(),
            recorded.result,
            self.scope,
            lambda metric: self._obstacle_to_replay([metric]),
        )
        self.skipped_judges: set[str] = set()
        if no_models:
            self.spec = spec = self._skipping_judges(spec)
            self.changes = SpecChanges(recorded, spec, self.vars, secrets)

    def _skipping_judges(self, spec: Spec) -> Spec:
        """Take the judges that would have to be asked out of `self.checks`, and out of `spec`."""
        checks = self.checks
        self.skipped_judges = self.metrics.skip_judges()
        for phase, check in [*checks.to_redo, *((it.phase, it.check) for it in checks.blocked)]:
            if check.test.needs.model:
                self.skipped_judges.add(check.name)
                result = not_applied(check, {}, SKIPPED_JUDGE, skip=True)
                checks.unchanged.append(structs.replace(result, phase=phase))
        checks.to_redo = [it for it in checks.to_redo if not it.check.test.needs.model]
        checks.blocked = [it for it in checks.blocked if not it.check.test.needs.model]

        def adapted(listed: Sequence[Check]) -> tuple[Check, ...]:
            return tuple(
                skip_if_judge(it) if it.name in self.skipped_judges else it for it in listed
            )

        return replace(
            spec,
            checks=adapted(spec.checks),
            verify=adapted(spec.verify),
            metrics=adapted(spec.metrics),
        )

    @cached_property
    def _needs_replay(self) -> bool:
        """Whether the verdict needs a replay. The metrics are planned apart."""
        if self.recorded.result.wrecked:
            return False
        blocked = self.checks.blocked
        if blocked:
            return all(each.needs_replay for each in blocked) and not self.no_score_errors()
        if self.checks.in_doubt:
            return True
        # A state that cannot be read fails a trial, even if no check looks at it.
        has_other_states = self.changes.has_unchecked_states or self.changes.lacks_a_command_state
        is_pending = self.recorded.result.lost_in_regrade and self._changed_required_states
        return bool(
            self.recorded.start and (has_other_states or is_pending or self._needs_control())
        )

    @property
    def _changed_required_states(self) -> frozenset[str]:
        return self.changes.since_run.states & self.spec.required_states

    def _needs_control(self) -> bool:
        """Whether a grader may now fail the trial, and no control has shown that grader to work."""
        earlier, spec = self.recorded.result, self.spec
        if not spec.control:
            return False
        graders = {check.name for check in spec.all_checks if check.test.needs.runs_a_grader}
        results = self.in_order(self.checks.unchanged)
        # With checks still to redo, any loss of points may turn out to be a cause.
        causes = decide(results, 1 if self.checks.to_redo else spec.pass_at).shortfalls
        if earlier.failed_control and any(it.result.kind == INTACT for it in causes):
            return True
        names = [it.result.name for it in causes]
        names += [it.check.name for it in self.checks.to_redo if it.check.test.needs.results]
        failed = {it.name for it in results if not it.passed}
        failed = (failed | set(names)) & graders & spec.with_items(names)
        suspects = {self.checks.earlier_names[name] for name in failed}
        if earlier.status == "fail":
            pass_at = self.recorded.graded_spec.content.get("pass_at", 1)
            cleared = {it.result.name for it in decide(earlier.checks, pass_at).shortfalls}
            same = [now for now, then in self.checks.earlier_names.items() if then in cleared]
            suspects -= {self.checks.earlier_names[name] for name in spec.with_items(same)}
        return bool(suspects)

    @cached_property
    def obstacle(self) -> str | None:
        """Why the replay that the verdict needs is impossible, if it is."""
        if not self._needs_replay:
            return None
        return self._obstacle_to_replay([each.check for each in self.checks.blocked])

    def _obstacle_to_replay(self, checks: Sequence[Check]) -> str | None:
        recorded, spec = self.recorded, self.spec
        if recorded.start and not self._has_case:
            return f"the spec no longer has the case `{recorded.result.case}`. Put it back"
        if recorded.start and (
            part := world_change(recorded.spec.content, self.changes.current.stored, spec)
        ):
            return (
                f"{part} has changed, so the agent worked on another task. "
                "Undo that edit, or run the agent again"
            )
        states = [spec.state[name] for name in self._changed_required_states]
        return replay_obstacle(recorded, spec, checks, states)

    @property
    def can_be_scored(self) -> bool:
        """Whether the records alone can give the verdict."""
        return bool(self.recorded.result.wrecked) or not (self.checks.blocked or self.obstacle)

    @property
    def replays_checks(self) -> bool:
        """Whether the verdict comes from a replay, and not from the records."""
        return self._needs_replay and not self.obstacle

    @property
    def is_replayed(self) -> bool:
        if self.replays_checks:
            return True
        return bool(self.metrics.by_replay) and self.can_be_scored and not self.no_score_errors()

    @property
    def checks_to_apply(self) -> list[Check]:
        """The checks that may be applied. No judge is paid for a trial that can have no score."""
        if self.replays_checks:
            known = {result.name for result in self._known_results()}
            return [check for check in self.spec.checks_and_metrics if check.name not in known]
        checks = [] if self.recorded.result.wrecked else [it.check for it in self.checks.to_redo]
        if not self.can_be_scored:
            return [check for check in checks if not check.test.needs.model]
        return [*checks, *self.metrics.from_records, *self.metrics.by_replay]

    def _known_results(self) -> list[CheckResult]:
        """The results that the replay takes as given.

        A check that needs a sandbox is applied again, since a later check may need its effects.
        """
        again = {
            check.name
            for check in self.spec.all_checks
            if check.test.needs.live_sandboxes or check.test.needs.results
        }
        known = [result for result in self.checks.unchanged if result.name not in again]
        if not self.replays_checks:
            # The replay skips what is redone from the records, so that no judge is paid twice.
            for _, check in self.checks.to_redo:
                known.append(not_applied(check, {}, "", skip=True))
            known += [skipped(metric, "") for metric in self.metrics.from_records]
        return [*known, *self._known_metrics()]

    def _known_metrics(self) -> list[MetricResult]:
        """The results of the settled metrics, except where a later metric may need the effects."""
        live = [it.name for it in self.spec.metrics if it.test.needs.live_sandboxes]
        due = [live.index(it.name) for it in self.metrics.by_replay if it.name in live]
        again = live[: max(due, default=0)]
        return [it for it in self.metrics.settled.values() if it.is_missing or it.name not in again]

    def replay(self, *, with_contents: bool) -> Replay:
        return replay_of(
            self.recorded,
            self.changes.current.stored,
            self._known_results(),
            self.changes.since_run.states,
            with_contents=with_contents,
        )

    def no_score_errors(self) -> list[Failure]:
        # A check that combines a skipped judge is skipped too.
        checks = [
            replace(it, weight=0.0) if self.skipped_judges & self.spec.with_items([it.name]) else it
            for it in self.spec.checks
        ]
        try:
            require_a_score(checks, self.scope)
            if self.recorded.transcript.is_scripted:
                require_a_score_without_a_model(self.spec, self.scope)
        except NoVerdict as error:
            return [Failure("grade", str(error), error.at, check=error.check)]
        return []

    def in_order(self, results: Sequence[CheckResult]) -> list[CheckResult]:
        """`results` and the breakages that the run saw, as a run would list them."""
        by_name = {result.name: result for result in results}
        ordered = list(self.checks.breakages)
        ordered += [by_name[each.name] for each in self.spec.all_checks if each.name in by_name]
        return sorted(ordered, key=lambda result: result.phase == "verify")
