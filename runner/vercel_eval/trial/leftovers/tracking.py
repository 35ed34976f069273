"""Tracks a trial's changes outside its sandboxes, so that no later trial is graded on them.

A trial gets its entry in the store before its first seed step, so the entry survives a kill.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from msgspec import structs

from vercel_eval.errors import Fault
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.codec import to_json
from vercel_eval.records.types.resources import Leftover
from vercel_eval.spec.introspection import ABSENT
from vercel_eval.spec.model import State
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.steps import render_arguments
from vercel_eval.text import digest
from vercel_eval.trial.context import Trial
from vercel_eval.trial.leftovers.store import server_digest, sharing_keys_read, sharing_keys_written


def relevant_leftovers(trial: Trial) -> Mapping[str, Leftover]:
    """The leftovers that could affect `trial`, by the id of the trial that left each."""
    return trial.run.leftovers.relevant_to(
        trial.result.id, sharing_keys_read(trial.spec, trial.run.secrets)
    )


def require_no_teardown_owed(trial: Trial) -> None:
    """Raises `Fault` if a teardown that could affect `trial` is still owed."""
    for id, leftover in relevant_leftovers(trial).items():
        if leftover.owes_teardown:
            raise Fault(
                f"the teardown of trial {id} has not succeeded, so its work may still be there"
            )


def require_changes_undone(trial: Trial) -> None:
    """Raises `Fault` if a remote state still shows, after seed, what an earlier agent did."""
    now = _remote_readings(trial, trial.readings["seed"])
    states = _remote_states(trial)
    for id, leftover in relevant_leftovers(trial).items():
        for key, state in states.items():
            before = (leftover.before or {}).get(key, ABSENT)
            if before is not ABSENT and _may_contain_change(
                before, leftover.after.get(key, ABSENT), now[key]
            ):
                why = f"may still hold the work of trial {id}: add a `teardown` that puts it back"
            # Compared only within one case, since another case's seed may rightly give the state
            # that this case ends in.
            elif _is_same_case(trial, leftover) and leftover.torn_down.get(key) == digest(now[key]):
                why = f"is as trial {id} left it: its `teardown` does not put it back"
            else:
                continue
            raise Fault(f"state `{state.name}` {why}", at=state.at)


def record_seed_start(trial: Trial) -> None:
    """Give the trial an entry in the store. An earlier attempt's entry moves to another id."""
    store, id = trial.run.leftovers, trial.result.id
    earlier = store.get(id)
    if earlier and (earlier.before or earlier.torn_down):
        store.put(f"{id}/earlier", earlier)
        store.put(id, None)
    record_teardown_owed(trial)


def record_teardown_owed(trial: Trial) -> None:
    """Record that a teardown is owed, with the values that seed steps have saved so far."""
    if trial.spec.has_lasting_teardown:
        trial.run.leftovers.put(trial.result.id, _new_leftover(trial))


def record_seed_end(trial: Trial) -> None:
    """Record the remote states after seed, and drop each leftover whose changes are gone."""
    before = _remote_readings(trial, trial.readings["seed"])
    if not (before or trial.spec.has_lasting_teardown):
        return
    store = trial.run.leftovers
    for id, earlier in relevant_leftovers(trial).items():
        was_compared = not earlier.torn_down or _is_same_case(trial, earlier)
        was_compared &= before.keys() >= (earlier.before or {}).keys()
        if was_compared and not earlier.owes_teardown:
            store.put(id, None)  # `require_changes_undone` found no trace of that trial's changes
    store.put(trial.result.id, structs.replace(_new_leftover(trial), before=before))


def record_final_states(trial: Trial, readings: JsonObject) -> None:
    """Record `readings`, the states as the agent has left them."""
    leftover = trial.run.leftovers.get(trial.result.id)
    if leftover and leftover.before:
        after = leftover.after | _remote_readings(trial, readings)
        trial.run.leftovers.put(trial.result.id, structs.replace(leftover, after=after))


def record_teardown_done(trial: Trial, *, all_steps_succeeded: bool) -> None:
    """Reduce the trial's entry to what its teardown may not have undone.

    `all_steps_succeeded` is False if a step with `may_fail` failed.
    """
    leftover = trial.run.leftovers.get(trial.result.id)
    if leftover is None:
        return
    before, after = leftover.before or {}, leftover.after
    changed = [key for key in before if key not in after or before[key] != after[key]]
    undone = {
        key
        for key, state in _remote_states(trial).items()
        if all_steps_succeeded and trial.spec.tears_down(state.step.server or "")
    }
    lasting = [key for key in changed if key not in undone]
    leftover = structs.replace(
        leftover,
        owes_teardown=False,
        saved={},
        before={key: before[key] for key in lasting},
        after={key: after[key] for key in lasting if key in after},
        torn_down=leftover.torn_down
        | {key: digest(after[key]) for key in changed if key in undone and key in after},
    )
    trial.run.leftovers.put(trial.result.id, leftover if lasting or leftover.torn_down else None)


def _is_same_case(trial: Trial, leftover: Leftover) -> bool:
    return (leftover.spec, leftover.case) == (trial.spec.name, trial.spec.case)


def _new_leftover(trial: Trial) -> Leftover:
    spec = trial.spec
    return Leftover(
        spec=spec.name,
        case=spec.case,
        places=sorted(sharing_keys_written(spec, trial.run.secrets)),
        owes_teardown=spec.has_lasting_teardown,
        saved={it.save: trial.scope[it.save] for it in spec.seed if it.save in trial.scope},
    )


def _remote_states(trial: Trial) -> dict[str, State]:
    """The checked remote states, each under a key that is the same in any spec that reads it."""
    spec = trial.spec
    states = {}
    for state in spec.remote_states:
        server, _, tool = state.step.target.partition(".")
        place = server_digest(spec.servers[server], spec, trial.run.secrets)
        with suppress(TemplateError):  # the state's arguments need a value that seed never saved
            states[digest([place, tool, render_arguments(state.step, trial.scope)])] = state
    return states


def _remote_readings(trial: Trial, readings: JsonObject) -> JsonObject:
    """The readings of `_remote_states`, under the same keys and redacted as in the store's file."""
    states = _remote_states(trial)
    found = {key: readings[state.name] for key, state in states.items() if state.name in readings}
    return dict(to_json(trial.run.folder.redactor.value(found)))


def _may_contain_change(before: Json, after: Json, now: Json) -> bool:
    """Whether `now` has any part of the change from `before` to `after`.

    `after` is `ABSENT` if it was never read. Then any difference from `before` counts.
    """
    if after is ABSENT:
        return digest(now) != digest(before)
    return _contains_change(before, after, now)


def _contains_change(before: Json, after: Json, now: Json) -> bool:
    values = (before, after, now)
    if before in (after, now):
        return False
    if all(isinstance(value, dict) for value in values):
        return any(
            _contains_change(*(it.get(key, ABSENT) for it in values)) for key in before | after
        )
    if all(isinstance(value, str) for value in values):
        return _contains_change(*(value.split("\n") for value in values))
    if all(isinstance(value, list) for value in values):
        old, new, current = (Counter(map(digest, value)) for value in values)
        return now == after or bool((new - old) & (current - old) or (old - new) & (old - current))
    return bool(now == after)
