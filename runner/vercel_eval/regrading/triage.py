"""Decides, for each check of a trial, whether to keep its result, redo it, replay, or give up."""

import json
from collections.abc import Collection, Mapping, Set
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.checks.verdict import breakage_name
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.redaction import Redactor, mask
from vercel_eval.records.store.specs import SCORING_KEYS, StoredSpec
from vercel_eval.records.types.trial_files import interventions
from vercel_eval.records.types.trials import CheckPhase, CheckResult
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.regrading.world import changed_sandboxes, world_change
from vercel_eval.spec.model import Check, Spec
from vercel_eval.spec.templates.names import names_used
from vercel_eval.text import digest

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
        found = TriagedChecks()
        changed_task = self._changed_task()
        checks = [PhasedCheck("grade", check) for check in self._spec.checks]
        checks += [PhasedCheck("verify", check) for check in self._spec.verify]
        for phase, check in checks:
            if not changed_task and (result := self._unchanged_result(phase, check)):
                weight = 0.0 if result.skipped else check.weight
                found.unchanged.append(
                    structs.replace(result, name=check.name, weight=weight, at=check.at)
                )
                found.earlier_names[check.name] = result.name
            elif reason := changed_task or self._why_impossible(phase, check):
                found.blocked.append(BlockedCheck(phase, check, reason))
            elif reason := self._why_not_from_records(phase, check):
                found.blocked.append(BlockedCheck(phase, check, reason, needs_replay=True))
            else:
                found.to_redo.append(PhasedCheck(phase, check))
        return found

    @cached_property
    def current(self) -> JsonObject:
        """The case's spec, as the earlier run would have stored it."""
        return dict(self._stored(replace(self._spec, cases=self._spec.cases[:1])))

    def changed_states(self, *, since_run: bool) -> frozenset[str]:
        """The states that are read otherwise than in the agent's run, or at the last grading."""
        states = self._spec.state
        return frozenset(it for it in states if not self._state_is_unchanged(it, since_run))

    def _earlier(self, since_run: bool) -> tuple[StoredSpec, set[str]]:
        """The spec to compare with, and the vars that have changed since."""
        recorded = self._recorded
        if since_run:
            return recorded.spec, self._changed_since(recorded.vars_at_run)
        return recorded.graded_spec, self._changed_vars

    @cached_property
    def _changed_grader_sandboxes(self) -> frozenset[str]:
        """An edit to the agent's world is left to a warning, since no replay could follow it."""
        earlier = self._recorded.graded_spec.content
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
        needs = check.test.needs
        if self._changed_vars and (needs.all_vars or self._changed_vars & names_used(check)):
            return None
        if needs.state and not self._state_is_unchanged(needs.state, since_run=False):
            return None
        if needs.state_after_plan and self._plan_has_changed(since_run=False):
            return None
        if needs.grader and needs.grader.sandbox in self._changed_grader_sandboxes:
            return None
        test = _without_label(self._stored(check))
        same_checks = [
            stored["name"]
            for stored in self._recorded.graded_spec.checks(phase)
            if _same(_without_label(stored), test)
        ]
        if check.name in same_checks:
            same_checks = [check.name]
        return next((it for it in self._recorded.result.checks if it.name in same_checks), None)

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
                "and this one is new, changed or never gave a verdict"
            )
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
        # A check of a state that the agent broke needs no reading, since the check simply fails.
        was_broken = any(
            each.name == breakage_name("state", state) for each in recorded.result.checks
        )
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
            seen += [call.args for call in transcript.calls]
        if needs.transcript:
            seen += [asdict(entry) for entry in transcript.entries]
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
    """A stored check without its name and weight, which do not affect its verdict."""
    return {key: value for key, value in check.items() if key not in ("name", "weight")}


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
