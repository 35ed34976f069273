"""Keeps a trial from being graded on what another has left outside its sandboxes.

A trial is entered in the ledger before its first seed step, so that a kill leaves it there.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from msgspec import structs

from vercel_eval.errors import Fault
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.codec import to_json
from vercel_eval.records.types.resources import Leftover
from vercel_eval.spec.model import State
from vercel_eval.spec.parts import ABSENT
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.steps import render_arguments
from vercel_eval.text import digest
from vercel_eval.trial.context import Trial
from vercel_eval.trial.leftovers.store import scopes_read, scopes_written, server_digest


def relevant_leftovers(trial: Trial) -> Mapping[str, Leftover]:
    return trial.run.ledger.in_the_way_of(
        trial.result.id, scopes_read(trial.spec, trial.run.secrets)
    )


def require_no_teardown_owed(trial: Trial) -> None:
    """Raises `Fault`."""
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
            # Another case may well be seeded with what this one ends in.
            elif _is_same_case(trial, leftover) and leftover.torn_down.get(key) == digest(now[key]):
                why = f"is as trial {id} left it: its `teardown` does not put it back"
            else:
                continue
            raise Fault(f"state `{state.name}` {why}", at=state.at)


def record_seed_start(trial: Trial) -> None:
    """Enter the trial in the ledger. The entry of an earlier attempt moves to another id."""
    ledger, id = trial.run.ledger, trial.result.id
    earlier = ledger.get(id)
    if earlier and (earlier.before or earlier.torn_down):
        ledger.put(f"{id}/earlier", earlier)
        ledger.put(id, None)
    record_teardown_owed(trial)


def record_teardown_owed(trial: Trial) -> None:
    """Call this whenever a seed step has saved a value."""
    if trial.spec.has_lasting_teardown:
        trial.run.ledger.put(trial.result.id, _leftover(trial))


def record_seed_end(trial: Trial) -> None:
    before = _remote_readings(trial, trial.readings["seed"])
    if not (before or trial.spec.has_lasting_teardown):
        return
    ledger = trial.run.ledger
    for id, earlier in relevant_leftovers(trial).items():
        was_compared = not earlier.torn_down or _is_same_case(trial, earlier)
        was_compared &= before.keys() >= (earlier.before or {}).keys()
        if was_compared and not earlier.owes_teardown:
            ledger.put(id, None)  # it has been seen to be gone
    ledger.put(trial.result.id, structs.replace(_leftover(trial), before=before))


def record_final_states(trial: Trial, readings: JsonObject) -> None:
    """`readings` are of the states as the agent has left them."""
    leftover = trial.run.ledger.get(trial.result.id)
    if leftover and leftover.before:
        after = leftover.after | _remote_readings(trial, readings)
        trial.run.ledger.put(trial.result.id, structs.replace(leftover, after=after))


def record_teardown_done(trial: Trial, *, is_flawless: bool) -> None:
    """The teardown has run. It is not flawless if a step with `may_fail` has failed."""
    leftover = trial.run.ledger.get(trial.result.id)
    if leftover is None:
        return
    before, after = leftover.before or {}, leftover.after
    changed = [key for key in before if key not in after or before[key] != after[key]]
    undone = {
        key
        for key, state in _remote_states(trial).items()
        if is_flawless and trial.spec.tears_down(state.step.server or "")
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
    trial.run.ledger.put(trial.result.id, leftover if lasting or leftover.torn_down else None)


def _is_same_case(trial: Trial, leftover: Leftover) -> bool:
    return (leftover.spec, leftover.case) == (trial.spec.name, trial.spec.case)


def _leftover(trial: Trial) -> Leftover:
    spec = trial.spec
    return Leftover(
        spec=spec.name,
        case=spec.case,
        places=sorted(scopes_written(spec, trial.run.secrets)),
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
        with suppress(TemplateError):  # it takes a value that seed never got to save
            states[digest([place, tool, render_arguments(state.step, trial.scope)])] = state
    return states


def _remote_readings(trial: Trial, readings: JsonObject) -> JsonObject:
    """Those of `readings` that are of such states, redacted as they are in the ledger's file."""
    states = _remote_states(trial)
    found = {key: readings[state.name] for key, state in states.items() if state.name in readings}
    return dict(to_json(trial.run.folder.redactor.value(found)))


def _may_contain_change(before: Json, after: Json, now: Json) -> bool:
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
