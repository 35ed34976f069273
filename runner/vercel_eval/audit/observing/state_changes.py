"""Sums up how the states changed in a trial, so that two trials' effects can be compared."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from vercel_eval.checks.kinds.state import StateCheck
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Spec
from vercel_eval.text import as_text

Place = tuple[str, ...]  # a state's name and the keys below it; positions in lists are left out
Leaf = tuple[Place, str]


@dataclass(frozen=True)
class StateChanges:
    lost: Counter[Place] = field(default_factory=Counter)  # values that were changed or removed
    gained: Counter[Place] = field(default_factory=Counter)
    new_values: list[str] = field(default_factory=list)


def changes_between(before: Json, after: Json) -> StateChanges:
    old, new = Counter[Leaf](), Counter[Leaf]()
    _collect(before, after, (), old, new)
    gained = new - old
    # A counter that goes up, such as the next id, has lost nothing.
    lost = [it for it in (old - new).elements() if _next_count(it) not in gained]
    return StateChanges(
        Counter(place for place, _ in lost),
        Counter(place for place, _ in gained.elements()),
        list(dict.fromkeys(value for _, value in gained)),
    )


def _next_count(leaf: Leaf) -> Leaf | None:
    place, value = leaf
    return (place, str(int(value) + 1)) if re.fullmatch(r"[0-9]{1,18}", value) else None


def _collect(
    before: Json, after: Json, place: Place, old: Counter[Leaf], new: Counter[Leaf]
) -> None:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            _collect(before.get(key), after.get(key), (*place, key), old, new)
    else:
        old.update(_leaves(before, place))
        new.update(_leaves(after, place))


def _leaves(value: Json, place: Place) -> Iterator[Leaf]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _leaves(each, (*place, key))
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(each, place)
    elif value is not None:
        yield from ((place, line) for line in as_text(value).splitlines())


def guarded_states(spec: Spec) -> set[str]:
    """The states for which a check says all that may change."""
    return {
        test.of
        for test in _state_checks(spec)
        if test.path == "$" and (test.unchanged or test.changed_only or test.same_as)
    }


def without_ignored(spec: Spec, places: Counter[Place], *, by_guards: bool = True) -> list[Place]:
    """`places`, without the fields that the author ignores, or lets change in every record."""
    ignored = set()
    for test in _state_checks(spec):
        everywhere = [
            it for it in test.changed_only if by_guards and re.search(r"\*\]?\.|\.\.", it)
        ]
        for path in (*test.ignore, *everywhere):
            ignored |= {(test.of, key) for key in re.findall(r"[\w-]+", path)[-1:]}
    return [it for it in places if not any((it[0], key) in ignored for key in it[1:])]


def _state_checks(spec: Spec) -> list[StateCheck]:
    return [check.test for check in spec.all_checks if isinstance(check.test, StateCheck)]
