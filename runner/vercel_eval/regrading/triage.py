"""Decides, for each check of a trial, whether to keep its result, redo it, replay, or give up.

A breakage is the failed result that a trial gets where the agent broke a state or a service, or
where the conversation was stopped. A spec declares no check for it, so it cannot be applied again.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from vercel_eval.checks.metrics import relabelled
from vercel_eval.checks.verdict import breakage_name, breakage_result
from vercel_eval.records.types.trials import INTACT, CheckPhase, CheckResult, MetricResult
from vercel_eval.regrading.missing_evidence import why_evidence_is_missing
from vercel_eval.regrading.spec_changes import SpecChanges
from vercel_eval.regrading.task_changes import task_change
from vercel_eval.spec.model import Check, Spec
from vercel_eval.trial.turns import CONVERSATION_CHECK


class PhasedCheck(NamedTuple):
    phase: CheckPhase
    check: Check


class BlockedCheck(NamedTuple):
    """A check that needs a new verdict, but cannot get one from the records."""

    phase: CheckPhase
    check: Check
    reason: str
    needs_replay: bool = False  # otherwise not even a replay would help


@dataclass
class TriagedChecks:
    unchanged: list[CheckResult] = field(default_factory=list)
    to_redo: list[PhasedCheck] = field(default_factory=list)
    blocked: list[BlockedCheck] = field(default_factory=list)
    # By its current name, the name under which each unchanged check was stored.
    earlier_names: dict[str, str] = field(default_factory=dict)
    # The breakages, without those of states that the spec no longer reads.
    breakages: list[CheckResult] = field(default_factory=list)
    # The breakages whose cause may be gone, which only a replay can tell.
    in_doubt: list[CheckResult] = field(default_factory=list)


class CheckTriage:
    """Sorts the checks of the current spec by how each can get its result for a recorded trial."""

    def __init__(
        self, changes: SpecChanges, keys_by_case: Collection[str], as_played: Spec
    ) -> None:
        """`as_played` is the current spec as the earlier run's flags would have adapted it."""
        self._current = changes.current
        self._recorded = changes.current.recorded
        self._spec = changes.current.spec
        self._since_run = changes.since_run
        self._since_grading = changes.since_grading
        self._keys_by_case = keys_by_case
        self._as_played = as_played

    def classify(self) -> TriagedChecks:
        found = self._classify(list(self._checks.values()))
        found.breakages = self._breakages()
        found.in_doubt = [it for it in found.breakages if not self._breakage_is_unchanged(it)]
        found.breakages += self._new_breakages(found.breakages)
        return found

    def classify_metrics(self) -> TriagedChecks:
        # A metric reads the states of the grade phase.
        return self._classify([PhasedCheck("grade", metric) for metric in self._spec.metrics])

    @cached_property
    def _checks(self) -> dict[str, PhasedCheck]:
        checks = [PhasedCheck("grade", check) for check in self._spec.checks]
        checks += [PhasedCheck("verify", check) for check in self._spec.verify]
        return {each.check.name: each for each in checks}

    def _classify(self, checks: Sequence[PhasedCheck]) -> TriagedChecks:
        found = TriagedChecks()
        changed_task = self._changed_task() if checks else None
        for phase, check in checks:
            result = None if changed_task else self._unchanged_result(phase, check)
            if result and not self._is_worth_redoing(phase, check, result):
                found.unchanged.append(_relabelled(result, check))
                found.earlier_names[check.name] = result.name
            elif reason := changed_task or why_evidence_is_missing(self._recorded, phase, check):
                found.blocked.append(BlockedCheck(phase, check, reason))
            elif reason := self._why_not_from_records(phase, check):
                found.blocked.append(BlockedCheck(phase, check, reason, needs_replay=True))
            else:
                found.to_redo.append(PhasedCheck(phase, check))
        return found

    def _is_worth_redoing(self, phase: CheckPhase, check: Check, result: CheckResult) -> bool:
        """Whether to redo an unchanged check that failed, because `all` or `any` combines it.

        A version that kept no work did not store whether a check failed for lack of evidence, and
        `not` would turn such a failure into a pass.
        """
        if self._recorded.start or result.passed or check.test.needs.model:
            return False
        every = self._spec.checks_and_metrics
        is_an_item = any(check.name in each.test.needs.results for each in every)
        return is_an_item and not (
            why_evidence_is_missing(self._recorded, phase, check)
            or self._why_not_from_records(phase, check)
        )

    def _new_breakages(self, known: Sequence[CheckResult]) -> Iterator[CheckResult]:
        """A breakage for each unreadable state that only metrics read then, and checks read now."""
        for name in sorted(self._spec.required_states):
            label = breakage_name("state", name)
            if self._was_unreadable(name) and all(it.name != label for it in known):
                detail = f"state `{name}` cannot be read"
                yield breakage_result(label, "grade", detail, self._spec.state[name].at)

    def _was_unreadable(self, state: str) -> bool:
        """Whether the run tried in vain to read the state, in the way that it is read now."""
        readings = self._recorded.readings.get("grade")
        return (
            readings is not None
            and state not in readings
            and state not in self._since_run.states
            and self._since_run.same_checks_precede_states("grade")
        )

    def _breakages(self) -> list[CheckResult]:
        """The stored breakages, without those of states that a run would no longer read."""
        read = {
            "grade": self._spec.required_states,
            "verify": {check.test.needs.state for check in self._spec.verify},
        }
        earlier = self._recorded.graded_spec.content.get("state", {})
        gone = {
            (phase, breakage_name("state", name))
            for phase, names in read.items()
            for name in earlier.keys() - names
        }
        results = self._recorded.result.checks
        return [it for it in results if it.kind == INTACT and (it.phase, it.name) not in gone]

    def _breakage_is_unchanged(self, breakage: CheckResult) -> bool:
        """Whether all that led to a stored breakage is as it was."""
        if self._recorded.result.lost_in_regrade:  # that regrade may have left it in doubt
            return False
        if breakage.name == CONVERSATION_CHECK and self._stopping_checks:
            return self._stop_is_unchanged
        changed = {breakage_name("state", it) for it in self._since_grading.states}
        if breakage.name in changed:
            return False
        return self._since_grading.same_checks_precede_states(breakage.phase)

    @cached_property
    def _stopping_checks(self) -> set[str]:
        """The names of the stored results that fell below their `stop_below`."""
        recorded = self._recorded
        limits = {it["name"]: it.get("stop_below") for it in recorded.graded_spec.checks("grade")}
        applied = recorded.result.applied_checks
        return {it.name for it in applied if it.score < (limits.get(it.name) or 0)}

    @cached_property
    def _stop_is_unchanged(self) -> bool:
        """Whether the checks that stopped the conversation, if any did, are as they were."""
        same = (self._result_of_same_check("grade", it) for it in self._spec.checks)
        return self._stopping_checks <= {result.name for result in same if result}

    @cached_property
    def _was_stopped_by_regrade(self) -> bool:
        """Whether an earlier regrade stopped the conversation, and not as the run had."""
        now, first = (
            [it.detail for it in results if it.name == CONVERSATION_CHECK]
            for results in (self._recorded.result.checks, self._recorded.first_grading.results)
        )
        return bool(now) and now != first

    def _changed_task(self) -> str | None:
        """How the case's task differs from the task that the agent was given, if it does."""
        changed = self._since_run.vars
        if not (changed or self._keys_by_case):
            return None
        current = self._current.store(replace(self._as_played, cases=self._as_played.cases[:1]))
        return task_change(self._recorded.spec.content, current, changed, self._keys_by_case)

    def _unchanged_result(self, phase: CheckPhase, check: Check) -> CheckResult | None:
        """The stored result of the same check, whatever its name and weight, if still valid."""
        if (check.after_turn or self._was_stopped_by_regrade) and not self._stop_is_unchanged:
            return None
        return self._result_of_same_check(phase, check)

    def _result_of_same_check(self, phase: CheckPhase, check: Check) -> CheckResult | None:
        if check.is_metric and check.test.needs.results:
            return None  # it costs nothing to combine the results again
        for name in self._spec.with_items(check.test.needs.results):
            item = self._result_of_same_test(*self._checks[name])
            if item is None or item.name != name:
                return None
        return self._result_of_same_test(phase, check)

    def _result_of_same_test(self, phase: CheckPhase, check: Check) -> CheckResult | None:
        """As `_result_of_same_check`, without a look at the checks that `check` combines."""
        needs = check.test.needs
        if self._since_grading.input_has_changed(check):
            return None
        if needs.state and needs.state in self._since_grading.states:
            return None
        if needs.state_after_plan and self._since_grading.plan_has_changed:
            return None
        same_checks = self._since_grading.earlier_names(phase, check)
        if check.name in same_checks:
            same_checks = [check.name]
        earlier = self._recorded.result
        metrics = (it for it in earlier.metric_results or () if not it.is_missing)
        results = metrics if check.is_metric else earlier.checks
        return next((it for it in results if it.name in same_checks), None)

    def _why_not_from_records(self, phase: CheckPhase, check: Check) -> str | None:
        """Why the check cannot be redone from the records, if it cannot."""
        needs = check.test.needs
        if check.after_turn:
            return f"it is new or changed, and no record shows the end of turn {check.after_turn}"
        if needs.live_sandboxes:
            return (
                f"a `{check.kind}` check needs a sandbox, "
                "and this one is new, changed, follows other such checks or never gave a verdict"
            )
        if self._was_stopped_by_regrade:
            return "an earlier regrade stopped the conversation, and no record shows that moment"
        if needs.state:
            unread = self._why_unread(phase, needs.state)
            if unread:
                return unread
        if needs.state_after_plan and needs.state not in self._recorded.readings.get("plan", {}):
            return f"the run did not record what the plan leaves of state `{needs.state}`"
        if needs.state_after_plan and self._since_run.plan_has_changed:
            return "the plan has changed, and playing it needs sandboxes"
        return None

    def _why_unread(self, phase: CheckPhase, state: str) -> str | None:
        recorded = self._recorded
        if recorded.spec.state(state) is not None and state in self._since_run.states:
            return f"state `{state}` is now read differently"
        if not self._since_run.same_checks_precede_states(phase):
            return f"state `{state}` is now read after other checks that need a sandbox"
        # A check of a state that the agent broke needs no reading, since the check simply fails.
        was_broken = any(each.name == breakage_name("state", state) for each in self._breakages())
        was_broken |= self._was_unreadable(state)
        if state not in recorded.readings.get(phase, {}) and not was_broken:
            return f"state `{state}` was not read in {phase}"
        return None


def _relabelled(result: CheckResult, check: Check) -> CheckResult:
    if isinstance(result, MetricResult):
        return relabelled(result, check)
    weight = 0.0 if result.skipped else check.weight
    return structs.replace(result, name=check.name, weight=weight, at=check.at)
