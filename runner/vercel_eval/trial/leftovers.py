"""Keeps a trial from being graded on what another has left outside its sandboxes.

A trial is entered in the ledger before its first seed step, so that a kill leaves it there.
"""

from collections import Counter
from collections.abc import Mapping

from msgspec import structs

from vercel_eval.errors import Fault
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.codec import to_json
from vercel_eval.records.leftovers import Leftover
from vercel_eval.spec.parts import ABSENT
from vercel_eval.steps import arguments
from vercel_eval.text import digest
from vercel_eval.trial.context import Trial
from vercel_eval.trial.sharing import places_changed, places_used, server_digest


def in_the_way(trial: Trial) -> Mapping[str, Leftover]:
    return trial.run.ledger.in_the_way_of(
        trial.result.id, places_used(trial.spec, trial.run.secrets)
    )


def require_no_teardown_owed(trial: Trial) -> None:
    """Raises `Fault`."""
    for id, leftover in in_the_way(trial).items():
        if leftover.owes_teardown:
            raise Fault(
                f"the teardown of trial {id} has not succeeded, so its work may still be there"
            )


def require_changes_undone(trial: Trial) -> None:
    """Raises `Fault` if a remote state still shows, after seed, what an earlier agent did."""
    now = _lasting_states(trial, "seed")
    for id, leftover in in_the_way(trial).items():
        for key, state in _keys_of_lasting_states(trial).items():
            before = (leftover.before or {}).get(key, ABSENT)
            after = (leftover.after or {}).get(key, ABSENT)
            if before is not ABSENT and _may_show(before, after, now[key]):
                raise Fault(
                    f"state `{state}` may still hold the work of trial {id}: "
                    "add a `teardown` that puts the server back",
                    at=trial.spec.state[state].at,
                )


def note_start(trial: Trial) -> None:
    """An earlier attempt had the trial's id, and its entry must outlast this attempt's."""
    ledger, id = trial.run.ledger, trial.result.id
    earlier = ledger.get(id)
    if earlier and earlier.before:
        ledger.put(f"{id}/earlier", earlier)
        ledger.put(id, None)
    note_teardown_owed(trial)


def note_teardown_owed(trial: Trial) -> None:
    """Call this whenever a seed step has saved a value."""
    if trial.spec.has_lasting_teardown:
        trial.run.ledger.put(trial.result.id, _leftover(trial))


def note_seeded(trial: Trial) -> None:
    before = _lasting_states(trial, "seed")
    if not (before or trial.spec.has_lasting_teardown):
        return
    ledger = trial.run.ledger
    for id, earlier in in_the_way(trial).items():
        if not earlier.owes_teardown and before.keys() >= (earlier.before or {}).keys():
            ledger.put(id, None)  # it has been seen to be gone
    ledger.put(trial.result.id, structs.replace(_leftover(trial), before=before))


def note_ended(trial: Trial, *, is_torn_down: bool) -> None:
    leftover = trial.run.ledger.get(trial.result.id)
    if leftover is None:
        return
    if is_torn_down:
        leftover = structs.replace(leftover, owes_teardown=False, saved={})
    if trial.was_seeded:
        leftover = structs.replace(leftover, after=_lasting_states(trial, "grade"))
    has_changed = digest(leftover.before or {}) != digest(leftover.after or {})
    remains = leftover.owes_teardown or has_changed
    trial.run.ledger.put(trial.result.id, leftover if remains else None)


def _leftover(trial: Trial) -> Leftover:
    spec = trial.spec
    return Leftover(
        spec=spec.name,
        case=spec.case,
        places=sorted(places_changed(spec, trial.run.secrets)),
        owes_teardown=spec.has_lasting_teardown,
        saved={it.save: trial.scope[it.save] for it in spec.seed if it.save in trial.scope},
    )


def _keys_of_lasting_states(trial: Trial) -> dict[str, str]:
    """The checked remote states that no teardown puts back, by a key that other specs share."""
    spec = trial.spec
    keys = {}
    for state in spec.remote_states:
        server, _, tool = state.step.target.partition(".")
        if not spec.tears_down(server):
            place = server_digest(spec.servers[server], spec, trial.run.secrets)
            keys[digest([place, tool, arguments(state.step, trial.scope)])] = state.name
    return keys


def _lasting_states(trial: Trial, phase: str) -> JsonObject:
    """The readings of those states in `phase`, redacted as they are in the ledger's file."""
    readings = trial.readings.get(phase, {})
    keys = _keys_of_lasting_states(trial)
    found = {key: readings[name] for key, name in keys.items() if name in readings}
    return dict(to_json(trial.run.folder.redactor.value(found)))


def _may_show(before: Json, after: Json, now: Json) -> bool:
    """Whether `now` has any part of the change from `before` to `after`, which may be unknown."""
    if after is ABSENT:
        return digest(now) != digest(before)
    return _shows(before, after, now)


def _shows(before: Json, after: Json, now: Json) -> bool:
    values = (before, after, now)
    if before in (after, now):
        return False
    if all(isinstance(value, dict) for value in values):
        return any(_shows(*(it.get(key, ABSENT) for it in values)) for key in before | after)
    if all(isinstance(value, str) for value in values):
        return _shows(*(value.split("\n") for value in values))
    if all(isinstance(value, list) for value in values):
        old, new, current = (Counter(map(digest, value)) for value in values)
        return now == after or bool((new - old) & (current - old) or (old - new) & (old - current))
    return bool(now == after)
