"""Compares the checks, states and plan of the current spec with those of a recorded trial.

There are two earlier versions, which differ once a run has been regraded. Readings of states come
from the run in which the agent ran, and stored verdicts come from the latest grading.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.specs import StoredSpec
from vercel_eval.records.types.trials import CheckPhase
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.regrading.running_order import RunningOrder
from vercel_eval.regrading.task_changes import changed_sandboxes, world_change
from vercel_eval.spec.model import Check, Spec
from vercel_eval.spec.templates.names import names_used
from vercel_eval.text import digest


@dataclass(frozen=True)
class CurrentSpec:
    """The spec to grade `recorded` by, narrowed to its case."""

    recorded: RecordedTrial
    spec: Spec
    vars: JsonObject
    redactor: Redactor

    def store(self, part: object) -> Json:
        """`part` as the earlier run would have stored it."""
        return self.redactor.value(self.recorded.spec.form.store(part))

    @cached_property
    def stored(self) -> JsonObject:
        return dict(self.store(replace(self.spec, cases=self.spec.cases[:1])))

    @cached_property
    def order(self) -> RunningOrder:
        return RunningOrder(*(self.stored.get(key, []) for key in ("checks", "verify", "metrics")))


@dataclass(frozen=True)
class ChangesSince:
    """How the current spec differs from one earlier version."""

    current: CurrentSpec
    earlier: StoredSpec
    earlier_vars: JsonObject
    earlier_order: RunningOrder

    @cached_property
    def vars(self) -> set[str]:
        """The names of the vars that have changed."""
        then, now = self.earlier_vars, self.current.vars
        store_earlier = self.current.recorded.spec.form.store
        return {
            name
            for name in then | now
            if not _same(store_earlier(then.get(name)), self.current.store(now.get(name)))
        }

    @cached_property
    def states(self) -> frozenset[str]:
        """The names of the states that are new, or are now read in another way."""
        return frozenset(filter(self._state_has_changed, self.current.spec.state))

    def _state_has_changed(self, name: str) -> bool:
        state = self.current.spec.state[name]
        if self.vars & names_used(state):
            return True
        earlier = self.earlier.state(name) or {}
        return not _same(_without_storage(self.current.store(state)), _without_storage(earlier))

    @property
    def plan_has_changed(self) -> bool:
        """Whether the case's plan may now leave a different state than it did."""
        spec, case_id = self.current.spec, self.current.recorded.result.case
        case = next((each for each in spec.cases if each.id == case_id), None)
        if case is None:
            return False
        reference = spec.reference_of(case)
        if self.vars & names_used(reference.actions):
            return True
        played = [
            step | {"target": ""} if step["kind"] == "respond" else step
            for step in self.earlier.plan_of(case.id)
            if reference.is_action(step["kind"], step.get("when"))
        ]
        return not _same(self.current.store(reference.actions), played)

    def input_has_changed(self, check: Check) -> bool:
        """Whether a var that `check` uses has changed, or the sandbox in which it runs."""
        needs = check.test.needs
        if self.vars and (needs.all_vars or self.vars & names_used(check)):
            return True
        return bool(needs.grader and needs.grader.sandbox in self._grader_sandboxes)

    @cached_property
    def _grader_sandboxes(self) -> frozenset[str]:
        """The graders' own sandboxes that have changed.

        An edit to what the agent could act on gets only a warning, since no replay could follow it.
        """
        earlier, current = self.earlier.content, self.current
        if not current.recorded.start or world_change(earlier, current.stored, current.spec):
            return frozenset()
        return changed_sandboxes(earlier, current.stored)

    def earlier_names(self, phase: CheckPhase, check: Check) -> list[str]:
        """The names of the earlier checks that have the test of `check`, and saw the same files."""
        needs = check.test.needs
        stored = self.current.store(check)

        def follows_the_same_checks(earlier: JsonObject) -> bool:
            if not (needs.live_sandboxes or needs.state):
                return True
            return self._are_same_checks(
                self.earlier_order.live_before(phase, earlier),
                self.current.order.live_before(phase, stored),
            )

        return [
            earlier["name"]
            for earlier in (self.earlier.metrics if check.is_metric else self.earlier.checks(phase))
            if _same(_without_label(earlier), _without_label(stored))
            and follows_the_same_checks(earlier)
        ]

    def same_checks_precede_states(self, phase: CheckPhase) -> bool:
        """Whether the same live checks run before the states of `phase` are read."""
        return self._are_same_checks(
            self.earlier_order.live_before_states(phase),
            self.current.order.live_before_states(phase),
        )

    def _are_same_checks(self, earlier: list[JsonObject], current: list[JsonObject]) -> bool:
        """Whether two sequences of stored checks are the same, and have the same inputs."""
        if not _same([*map(_without_label, earlier)], [*map(_without_label, current)]):
            return False
        names = {it["name"] for it in current}
        checks = (it for it in self.current.spec.checks_and_metrics if it.name in names)
        return not any(map(self.input_has_changed, checks))


class SpecChanges:
    """How `spec` differs from the spec of the agent's run, and from that of the latest grading."""

    def __init__(
        self, recorded: RecordedTrial, spec: Spec, vars: JsonObject, secrets: Mapping[str, str]
    ) -> None:
        first, graded = recorded.first_grading, recorded.graded_spec
        self.current = CurrentSpec(recorded, spec, vars, Redactor(secrets))
        self.since_run = ChangesSince(
            self.current,
            recorded.spec,
            recorded.vars_at_run,
            RunningOrder(first.checks, first.verify),
        )
        self.since_grading = ChangesSince(
            self.current,
            graded,
            recorded.graded_vars,
            RunningOrder(graded.checks("grade"), graded.checks("verify"), graded.metrics),
        )

    @property
    def has_unchecked_states(self) -> bool:
        """Whether a state that the agent must not break has no record of being readable."""
        of_metrics = self.since_run.states & self._states_of_metrics_alone
        unchecked = self.since_grading.states | of_metrics
        return not unchecked.isdisjoint(self.current.spec.required_states)

    @property
    def lacks_a_command_state(self) -> bool:
        """Whether a state is gone whose command may have left files for the live checks."""
        spec = self.current.spec
        earlier = self.since_grading.earlier.content.get("state", {})
        kept = spec.state.keys() | self._states_of_metrics_alone
        gone = (it for name, it in earlier.items() if name not in kept)
        has_live_checks = any(it.test.needs.live_sandboxes for it in spec.all_checks)
        return has_live_checks and any(it["step"]["kind"] == "run" for it in gone)

    @cached_property
    def _states_of_metrics_alone(self) -> set[str]:
        """The states that only metrics named at the latest grading."""
        graded = self.since_grading.earlier
        checks = [*graded.checks("grade"), *graded.checks("verify")]
        return _named_states(graded.metrics) - _named_states(checks)


def _same(one: Json, other: Json) -> bool:
    return digest(one) == digest(other)  # `==` would take 1 for true


def _without_label(check: JsonObject) -> JsonObject:
    """A stored check without the keys that do not affect its verdict."""
    return {key: value for key, value in check.items() if key not in ("name", "weight", "better")}


def _named_states(checks: Sequence[JsonObject]) -> set[str]:
    """A stored `state` check names its state as `of`, and a metric that is off as `state`."""
    return {it["options"].get(key) for it in checks for key in ("of", "state")} - {None}


def _without_storage(state: JsonObject) -> JsonObject:
    """A stored state without the keys that do not affect its readings."""
    return {key: value for key, value in state.items() if key not in ("store", "defaults_to_null")}
