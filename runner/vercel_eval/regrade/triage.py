"""Sorts a trial's checks: those whose verdict stands, those to redo, and those that cannot be."""

import json
from collections.abc import Collection, Mapping, Set
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from msgspec import structs

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.checks.verdict import breakage_name
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.redaction import Redactor, mask
from vercel_eval.records.store.specs import SCORING_KEYS
from vercel_eval.records.types.trial_files import interventions
from vercel_eval.records.types.trials import CheckPhase, CheckResult
from vercel_eval.regrade.recorded_trial import RecordedTrial
from vercel_eval.spec.model import Check, Spec
from vercel_eval.spec.templates.names_used import names_used
from vercel_eval.text import digest

# The keys of a spec that have no bearing on what the agent finds and is asked.
_GRADING_KEYS = (*SCORING_KEYS, "control", "state", "teardown", "artifacts", "accept")
_RUN_KEYS = ("name", "description", "tags", "trials", "jobs", "timeouts", "cases", "vars")


class PhasedCheck(NamedTuple):
    phase: CheckPhase
    check: Check


class BlockedCheck(NamedTuple):
    phase: CheckPhase
    check: Check
    reason: str


@dataclass
class TriagedChecks:
    standing: list[CheckResult] = field(default_factory=list)
    to_redo: list[PhasedCheck] = field(default_factory=list)
    blocked: list[BlockedCheck] = field(default_factory=list)


class CheckTriage:
    """Compares `spec`, as it is now, with the one that `past` was graded by."""

    def __init__(
        self,
        past: RecordedTrial,
        spec: Spec,
        vars: JsonObject,
        secrets: Mapping[str, str],
        keys_by_case: Collection[str],
    ) -> None:
        self._past = past
        self._spec = spec
        self._vars = vars
        self._keys_by_case = keys_by_case
        self._redactor = Redactor(secrets)
        self._changed_vars = self._changed_since(past.graded_vars)

    def sort(self) -> TriagedChecks:
        found = TriagedChecks()
        other_question = self._other_question()
        checks = [PhasedCheck("grade", check) for check in self._spec.checks]
        checks += [PhasedCheck("verify", check) for check in self._spec.verify]
        for phase, check in checks:
            standing = None if other_question else self._standing_result(phase, check)
            if standing:
                found.standing.append(standing)
                continue
            reason = other_question or self._obstacle(phase, check)
            if reason:
                found.blocked.append(BlockedCheck(phase, check, reason))
            else:
                found.to_redo.append(PhasedCheck(phase, check))
        if found.blocked:  # no model is paid for a trial that can have no score
            found.to_redo = [each for each in found.to_redo if not each.check.test.needs.model]
        return found

    def _stored(self, part: object) -> Json:
        """`part` as the earlier run would have stored it."""
        return self._redactor.value(self._past.spec.form.store(part))

    def _changed_since(self, earlier: JsonObject) -> set[str]:
        store = self._past.spec.form.store
        return {
            name
            for name in earlier | self._vars
            if not _same(store(earlier.get(name)), self._stored(self._vars.get(name)))
        }

    def _other_question(self) -> str | None:
        changed = self._changed_since(self._past.played_vars)
        if not (changed or self._keys_by_case):
            return None
        current = self._stored(replace(self._spec, cases=self._spec.cases[:1]))
        return task_change(self._past.spec.content, current, changed, self._keys_by_case)

    def _standing_result(self, phase: CheckPhase, check: Check) -> CheckResult | None:
        """The stored result of the same check, whatever its name and its weight were."""
        needs = check.test.needs
        if self._changed_vars and (needs.all_vars or self._changed_vars & names_used(check)):
            return None
        if needs.state and not self._is_read_alike(needs.state):
            return None
        if needs.state_after_plan and self._has_another_plan():
            return None
        test = _without_label(self._stored(check))
        twins = [
            stored["name"]
            for stored in self._past.spec.checks(phase)
            if _same(_without_label(stored), test)
        ]
        if check.name in twins:
            twins = [check.name]
        for result in self._past.result.checks:
            if result.name in twins:
                weight = 0.0 if result.skipped else check.weight
                return structs.replace(result, name=check.name, weight=weight, at=check.at)
        return None

    def _is_read_alike(self, name: str) -> bool:
        state = self._spec.state[name]
        if self._changed_vars & names_used(state):
            return False
        earlier = self._past.spec.state(name) or {}
        return _same(_without_storage(self._stored(state)), _without_storage(earlier))

    def _has_another_plan(self) -> bool:
        """Whether the case's plan may now leave something else than it did in the run."""
        past = self._past
        case = next((each for each in self._spec.cases if each.id == past.result.case), None)
        if case is None:
            return False
        reference = self._spec.reference_of(case)
        actions = reference.actions
        if self._changed_since(past.played_vars) & names_used(actions):
            return True
        played = [
            step | {"target": ""} if step["kind"] == "respond" else step
            for step in past.spec.plan_of(case.id)
            if reference.is_action(step["kind"], step.get("when"))
        ]
        return not _same(self._stored(actions), played)

    def _obstacle(self, phase: CheckPhase, check: Check) -> str | None:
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
        if needs.state_after_plan and needs.state not in self._past.readings.get("plan", {}):
            return f"the run did not record what the plan leaves of state `{needs.state}`"
        if needs.state_after_plan and self._has_another_plan():
            return "the plan has changed, and playing it needs sandboxes"
        used = names_used(check)
        saved = [value for name, value in self._past.instance.saved.items() if name in used]
        evidence = json.dumps([self._evidence(phase, needs), saved])
        for secret in self._past.spec.secrets:
            if mask(secret) in evidence:
                return f"secret {secret} was redacted from the records that it reads"
        return None

    def _why_unread(self, phase: CheckPhase, state: str) -> str | None:
        past = self._past
        if past.spec.state(state) is not None and not self._is_read_alike(state):
            return f"state `{state}` is now read differently"
        # A check on a state that the agent broke can be redone: it fails.
        was_broken = any(each.name == breakage_name("state", state) for each in past.result.checks)
        if state not in past.readings.get(phase, {}) and not was_broken:
            return f"state `{state}` was not read in {phase}"
        return None

    def _evidence(self, phase: CheckPhase, needs: Needs) -> list[Json]:
        """All in the records that a check with these `needs` reads."""
        past = self._past
        transcript = past.transcript
        seen: list[Json] = []
        if needs.prompt:
            seen.append(past.instance.prompt)
        if needs.responses == "last":
            seen += transcript.responses[-1:]
        if needs.responses == "all":
            seen += transcript.responses
        if needs.calls:
            seen += [call.args for call in transcript.calls]
        if needs.transcript:
            seen += [asdict(entry) for entry in transcript.entries]
        if needs.state:
            seen.append(past.readings.get(phase, {}).get(needs.state))
        if needs.state and needs.state_after_seed:
            seen.append(past.readings.get("seed", {}).get(needs.state))
            seen += [side.get(needs.state) for it in interventions(past.readings) for side in it]
        if needs.state and needs.state_after_plan:
            seen.append(past.readings.get("plan", {}).get(needs.state))
        return seen


def _same(one: Json, other: Json) -> bool:
    return digest(one) == digest(other)  # `==` would take 1 for true


def _without_label(check: JsonObject) -> JsonObject:
    """A stored check without what has no bearing on its verdict."""
    return {key: value for key, value in check.items() if key not in ("name", "weight")}


def _without_storage(state: JsonObject) -> JsonObject:
    """A stored state without what has no bearing on its readings."""
    return {key: value for key, value in state.items() if key not in ("store", "defaults_to_null")}


def task_change(
    played: JsonObject, current: JsonObject, changed_vars: Set[str], by_case: Collection[str]
) -> str | None:
    """Why the agent met another task than the case's, if it did.

    Both specs are in the stored form, for one case. `by_case` has the keys that differ by case.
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
        # A var that was filled in as the spec loaded shows only in its effect.
        if (changed_vars or key in by_case) and digest(before.get(key)) != digest(now.get(key)):
            return f"the case's `{key}` has changed, so the agent met another world"
    return None


def _task_keys(spec: JsonObject) -> JsonObject:
    world = {key: it for key, it in spec.items() if key not in (*_GRADING_KEYS, *_RUN_KEYS)}
    return world | {"agent": {key: it for key, it in spec["agent"].items() if key != "plan"}}
