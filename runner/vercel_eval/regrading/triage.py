"""Decides, for each check of a trial, whether to keep its result, redo it, replay, or give up."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.checks.metrics import relabelled
from vercel_eval.checks.verdict import breakage_name, breakage_result
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.redaction import Redactor, mask
from vercel_eval.records.store.specs import SCORING_KEYS, StoredSpec
from vercel_eval.records.types.trial_files import interventions
from vercel_eval.records.types.trials import INTACT, CheckPhase, CheckResult, MetricResult
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.regrading.running_order import RunningOrder
from vercel_eval.regrading.world import changed_sandboxes, world_change
from vercel_eval.spec.model import Check, Spec
from vercel_eval.spec.templates.names import names_used
from vercel_eval.text import digest
from vercel_eval.trial.turns import CONVERSATION_CHECK

# The keys of a spec that have no bearing on what the agent finds and is asked.
_GRADING_KEYS = (*SCORING_KEYS, "control", "state", "teardown", "artifacts", "accept", "work")
_RUN_KEYS = ("name", "description", "tags", "trials", "jobs", "timeouts", "cases", "vars")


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
    earlier_names: dict[str, str] = field(default_factory=dict)  # of the unchanged checks
    breakages: list[CheckResult] = field(default_factory=list)  # but for states no longer read
    # The breakages whose cause may be gone, which only a replay can tell.
    in_doubt: list[CheckResult] = field(default_factory=list)


class CheckTriage:
    """Compares the current `spec` with the spec by which the recorded trial was graded."""

    def __init__(
        self,
        recorded: RecordedTrial,
        spec: Spec,
        vars: JsonObject,
        secrets: Mapping[str, str],
        keys_by_case: Collection[str],
        as_played: Spec,
    ) -> None:
        """`as_played` is `spec` as the earlier run's flags would have adapted it."""
        self._recorded = recorded
        self._spec = spec
        self._as_played = as_played
        self._vars = vars
        self._keys_by_case = keys_by_case
        self._redactor = Redactor(secrets)
        self._changed_vars = self._changed_since(recorded.graded_vars)

    def classify(self) -> TriagedChecks:
        found = self._classify(list(self._checks.values()))
        found.breakages = self._breakages()
        found.in_doubt = [it for it in found.breakages if not self._breakage_holds(it)]
        found.breakages += self._new_breakages(found.breakages)
        return found

    def classify_metrics(self) -> TriagedChecks:
        """A metric reads the states of the grade phase."""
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
            elif reason := changed_task or self._why_impossible(phase, check):
                found.blocked.append(BlockedCheck(phase, check, reason))
            elif reason := self._why_not_from_records(phase, check):
                found.blocked.append(BlockedCheck(phase, check, reason, needs_replay=True))
            else:
                found.to_redo.append(PhasedCheck(phase, check))
        return found

    def _is_worth_redoing(self, phase: CheckPhase, check: Check, result: CheckResult) -> bool:
        """Whether `all` or `any` needs to know if a failure had evidence, and the records can tell.

        A version that kept no work did not store that, and `not` would take the failure for a "no".
        """
        if self._recorded.start or result.passed or check.test.needs.model:
            return False
        every = self._spec.checks_and_metrics
        is_an_item = any(check.name in each.test.needs.results for each in every)
        return is_an_item and not (
            self._why_impossible(phase, check) or self._why_not_from_records(phase, check)
        )

    def _new_breakages(self, known: Sequence[CheckResult]) -> Iterator[CheckResult]:
        """For each state that the agent broke when only metrics read it, and that now counts."""
        for name in sorted(self._spec.vital_states):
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
            and self._state_is_unchanged(state, since_run=True)
            and self._same_before_states("grade", since_run=True)
        )

    def _breakages(self) -> list[CheckResult]:
        """The stored breakages, without those of states that a run would no longer read."""
        read = {
            "grade": self._spec.vital_states,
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

    def _breakage_holds(self, breakage: CheckResult) -> bool:
        """Whether all that led to a stored breakage is as it was."""
        if self._recorded.result.lost_in_regrade:  # that regrade may have left it in doubt
            return False
        if breakage.name == CONVERSATION_CHECK and self._stopping_checks:
            return self._stop_holds
        changed = {breakage_name("state", it) for it in self.changed_states(since_run=False)}
        return breakage.name not in changed and self._same_before_states(breakage.phase, False)

    @cached_property
    def _stopping_checks(self) -> set[str]:
        """The names of the stored results that fell below their `stop_below`."""
        recorded = self._recorded
        limits = {it["name"]: it.get("stop_below") for it in recorded.graded_spec.checks("grade")}
        applied = recorded.result.applied_checks
        return {it.name for it in applied if it.score < (limits.get(it.name) or 0)}

    @cached_property
    def _stop_holds(self) -> bool:
        """Whether the checks that stopped the conversation, if any did, are as they were."""
        same = (self._result_of_same_check("grade", it) for it in self._spec.checks)
        return self._stopping_checks <= {result.name for result in same if result}

    @cached_property
    def _was_cut_short(self) -> bool:
        """Whether an earlier regrade stopped the conversation otherwise than the run did."""
        now, first = (
            [it.detail for it in results if it.name == CONVERSATION_CHECK]
            for results in (self._recorded.result.checks, self._recorded.first_grading.results)
        )
        return bool(now) and now != first

    @cached_property
    def _order(self) -> RunningOrder:
        return RunningOrder(*(self.current.get(key, []) for key in ("checks", "verify", "metrics")))

    def _earlier_order(self, since_run: bool) -> RunningOrder:
        first, graded = self._recorded.first_grading, self._recorded.graded_spec
        if since_run:
            return RunningOrder(first.checks, first.verify)
        return RunningOrder(graded.checks("grade"), graded.checks("verify"), graded.metrics)

    def _same_before_states(self, phase: CheckPhase, since_run: bool) -> bool:
        """Whether the same live checks run before the states of `phase` are read."""
        earlier = self._earlier_order(since_run).live_before_states(phase)
        return self._are_unchanged(earlier, self._order.live_before_states(phase), since_run)

    def _are_unchanged(
        self, earlier: list[JsonObject], current: list[JsonObject], since_run: bool
    ) -> bool:
        """Whether two sequences of stored checks are the same, with all that they are given."""
        if not _same([*map(_without_label, earlier)], [*map(_without_label, current)]):
            return False
        names = {it["name"] for it in current}
        checks = (it for it in self._spec.checks_and_metrics if it.name in names)
        return not any(self._has_changed_input(it, since_run) for it in checks)

    def _has_changed_input(self, check: Check, since_run: bool) -> bool:
        """Whether a var that `check` uses has changed, or the sandbox in which it runs."""
        needs = check.test.needs
        _, changed_vars = self._earlier(since_run)
        if changed_vars and (needs.all_vars or changed_vars & names_used(check)):
            return True
        return bool(needs.grader and needs.grader.sandbox in self._changed_sandboxes[since_run])

    @cached_property
    def current(self) -> JsonObject:
        """The case's spec, as the earlier run would have stored it."""
        return dict(self._stored(replace(self._spec, cases=self._spec.cases[:1])))

    def changed_states(self, *, since_run: bool) -> frozenset[str]:
        """The states that are read otherwise than in the agent's run, or at the last grading."""
        states = self._spec.state
        return frozenset(it for it in states if not self._state_is_unchanged(it, since_run))

    @property
    def has_unchecked_states(self) -> bool:
        """Whether no record says if the agent broke a state, where that would fail the trial."""
        unchecked = self.changed_states(since_run=False)
        unchecked |= self.changed_states(since_run=True) & self._states_of_metrics_alone
        return not unchecked.isdisjoint(self._spec.vital_states)

    @cached_property
    def _states_of_metrics_alone(self) -> set[str]:
        """The states that only metrics named at the last grading."""
        graded = self._recorded.graded_spec
        checks = [*graded.checks("grade"), *graded.checks("verify")]
        return _named_states(graded.metrics) - _named_states(checks)

    @property
    def lacks_a_command_state(self) -> bool:
        """Whether a state is gone whose command may have left files for the live checks."""
        earlier = self._recorded.graded_spec.content.get("state", {})
        kept = self._spec.state.keys() | self._states_of_metrics_alone
        gone = (it for name, it in earlier.items() if name not in kept)
        has_live_checks = any(it.test.needs.live_sandboxes for it in self._spec.all_checks)
        return has_live_checks and any(it["step"]["kind"] == "run" for it in gone)

    def _earlier(self, since_run: bool) -> tuple[StoredSpec, set[str]]:
        """The spec to compare with, and the vars that have changed since."""
        recorded = self._recorded
        if since_run:
            return recorded.spec, self._changed_since(recorded.vars_at_run)
        return recorded.graded_spec, self._changed_vars

    @cached_property
    def _changed_sandboxes(self) -> dict[bool, frozenset[str]]:
        """By `since_run`, the graders' own sandboxes that have changed."""
        return {it: self._changed_grader_sandboxes(self._earlier(it)[0]) for it in (False, True)}

    def _changed_grader_sandboxes(self, spec: StoredSpec) -> frozenset[str]:
        """An edit to the agent's world is left to a warning, since no replay could follow it."""
        earlier = spec.content
        if not self._recorded.start or world_change(earlier, self.current, self._spec):
            return frozenset()
        return changed_sandboxes(earlier, self.current)

    def _stored(self, part: object) -> Json:
        """`part` as the earlier run would have stored it."""
        return self._redactor.value(self._recorded.spec.form.store(part))

    def _changed_since(self, earlier: JsonObject) -> set[str]:
        store = self._recorded.spec.form.store
        return {
            name
            for name in earlier | self._vars
            if not _same(store(earlier.get(name)), self._stored(self._vars.get(name)))
        }

    def _changed_task(self) -> str | None:
        """How the case's task differs from the task that the agent was given, if it does."""
        changed = self._changed_since(self._recorded.vars_at_run)
        if not (changed or self._keys_by_case):
            return None
        current = self._stored(replace(self._as_played, cases=self._as_played.cases[:1]))
        return task_change(self._recorded.spec.content, current, changed, self._keys_by_case)

    def _unchanged_result(self, phase: CheckPhase, check: Check) -> CheckResult | None:
        """The stored result of the same check, whatever its name and weight, if still valid."""
        if (check.after_turn or self._was_cut_short) and not self._stop_holds:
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
        if self._has_changed_input(check, since_run=False):
            return None
        if needs.state and not self._state_is_unchanged(needs.state, since_run=False):
            return None
        if needs.state_after_plan and self._plan_has_changed(since_run=False):
            return None
        current = self._stored(check)

        def sees_the_same(stored: JsonObject) -> bool:
            if not (needs.live_sandboxes or needs.state):
                return True
            earlier = self._earlier_order(since_run=False).live_before(phase, stored)
            return self._are_unchanged(earlier, self._order.live_before(phase, current), False)

        graded, earlier = self._recorded.graded_spec, self._recorded.result
        same_checks = [
            stored["name"]
            for stored in (graded.metrics if check.is_metric else graded.checks(phase))
            if _same(_without_label(stored), _without_label(current)) and sees_the_same(stored)
        ]
        if check.name in same_checks:
            same_checks = [check.name]
        metrics = (it for it in earlier.metric_results or () if not it.is_missing)
        results = metrics if check.is_metric else earlier.checks
        return next((it for it in results if it.name in same_checks), None)

    def _state_is_unchanged(self, name: str, since_run: bool) -> bool:
        state = self._spec.state[name]
        spec, changed_vars = self._earlier(since_run)
        if changed_vars & names_used(state):
            return False
        earlier = spec.state(name) or {}
        return _same(_without_storage(self._stored(state)), _without_storage(earlier))

    def _plan_has_changed(self, *, since_run: bool) -> bool:
        """Whether the case's plan may now leave a different state than it did."""
        recorded = self._recorded
        case = next((each for each in self._spec.cases if each.id == recorded.result.case), None)
        if case is None:
            return False
        reference = self._spec.reference_of(case)
        actions = reference.actions
        spec, changed_vars = self._earlier(since_run)
        if changed_vars & names_used(actions):
            return True
        played = [
            step | {"target": ""} if step["kind"] == "respond" else step
            for step in spec.plan_of(case.id)
            if reference.is_action(step["kind"], step.get("when"))
        ]
        return not _same(self._stored(actions), played)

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
        if self._was_cut_short:
            return "an earlier regrade stopped the conversation, and no record shows that moment"
        if needs.state:
            unread = self._why_unread(phase, needs.state)
            if unread:
                return unread
        if needs.state_after_plan and needs.state not in self._recorded.readings.get("plan", {}):
            return f"the run did not record what the plan leaves of state `{needs.state}`"
        if needs.state_after_plan and self._plan_has_changed(since_run=True):
            return "the plan has changed, and playing it needs sandboxes"
        return None

    def _why_impossible(self, phase: CheckPhase, check: Check) -> str | None:
        """Why neither the records nor a replay can give the check what it reads, if so."""
        needs = check.test.needs
        if needs.work and self._recorded.work is None:
            return "the run did not keep this trial's work"
        transcript = self._recorded.transcript
        if needs.sent and not (transcript.sent.completeness or transcript.is_scripted):
            return "the run did not keep what this trial's model was sent"
        if needs.live_sandboxes:
            return None
        used = names_used(check)
        saved = [value for name, value in self._recorded.instance.saved.items() if name in used]
        evidence = json.dumps([self._evidence(phase, needs), saved])
        for secret in self._recorded.spec.secrets:
            if mask(secret) in evidence:
                return f"secret {secret} was redacted from the records that it reads"
        return None

    def _why_unread(self, phase: CheckPhase, state: str) -> str | None:
        recorded = self._recorded
        if recorded.spec.state(state) is not None and not self._state_is_unchanged(state, True):
            return f"state `{state}` is now read differently"
        if not self._same_before_states(phase, since_run=True):
            return f"state `{state}` is now read after other checks that need a sandbox"
        # A check of a state that the agent broke needs no reading, since the check simply fails.
        was_broken = any(each.name == breakage_name("state", state) for each in self._breakages())
        was_broken |= self._was_unreadable(state)
        if state not in recorded.readings.get(phase, {}) and not was_broken:
            return f"state `{state}` was not read in {phase}"
        return None

    def _evidence(self, phase: CheckPhase, needs: Needs) -> list[Json]:
        """Everything in the records that a check with these `needs` reads."""
        recorded = self._recorded
        transcript = recorded.transcript
        seen: list[Json] = []
        if needs.prompt:
            seen.append(recorded.instance.prompt)
        if needs.responses == "last":
            seen += transcript.responses[-1:]
        if needs.responses == "all":
            seen += transcript.responses
        if needs.calls:
            seen += [call.args for call in transcript.calls_by(needs.calls_by)]
        if needs.sent:
            seen += transcript.sent_texts
        if needs.transcript:
            seen += [asdict(entry) for entry in transcript.without_sent().entries]
        if needs.state:
            seen.append(recorded.readings.get(phase, {}).get(needs.state))
        if needs.state and needs.state_after_seed:
            seen.append(recorded.readings.get("seed", {}).get(needs.state))
            seen += [
                side.get(needs.state) for it in interventions(recorded.readings) for side in it
            ]
        if needs.state and needs.state_after_plan:
            seen.append(recorded.readings.get("plan", {}).get(needs.state))
        return seen


def _same(one: Json, other: Json) -> bool:
    return digest(one) == digest(other)  # `==` would take 1 for true


def _without_label(check: JsonObject) -> JsonObject:
    """A stored check without the keys that do not affect its verdict."""
    return {key: value for key, value in check.items() if key not in ("name", "weight", "better")}


def _relabelled(result: CheckResult, check: Check) -> CheckResult:
    if isinstance(result, MetricResult):
        return relabelled(result, check)
    weight = 0.0 if result.skipped else check.weight
    return structs.replace(result, name=check.name, weight=weight, at=check.at)


def _named_states(checks: Sequence[JsonObject]) -> set[str]:
    """A stored `state` check names its state as `of`, and a metric that is off as `state`."""
    return {it["options"].get(key) for it in checks for key in ("of", "state")} - {None}


def _without_storage(state: JsonObject) -> JsonObject:
    """A stored state without the keys that do not affect its readings."""
    return {key: value for key, value in state.items() if key not in ("store", "defaults_to_null")}


def task_change(
    played: JsonObject, current: JsonObject, changed_vars: Set[str], by_case: Collection[str]
) -> str | None:
    """Describes how the case's task differs from the task that was played, or returns None.

    A case without an id is matched by position, so a new row can put another case in its place.
    Both specs are in the stored form, for one case. `by_case` has the keys that cases override.
    """
    before, now = _task_keys(played), _task_keys(current)
    for key in before | now:
        used = changed_vars & names_used([before.get(key), now.get(key)])
        if used and key == "prompt":
            return (
                f"var `{min(used)}` of the prompt has changed, "
                "so the agent answered another question"
            )
        if used:
            return f"var `{min(used)}` of `{key}` has changed, so the agent met another world"
        # A var that was substituted at load time leaves no name behind, so compare the values.
        if (changed_vars or key in by_case) and digest(before.get(key)) != digest(now.get(key)):
            return f"the case's `{key}` has changed, so the agent met another world"
    return None


def _task_keys(spec: JsonObject) -> JsonObject:
    world = {key: it for key, it in spec.items() if key not in (*_GRADING_KEYS, *_RUN_KEYS)}
    return world | {"agent": {key: it for key, it in spec["agent"].items() if key != "plan"}}
