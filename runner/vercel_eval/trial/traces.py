"""Tells whether a reading of a state still shows a change that was made to it earlier."""

from collections import Counter

from vercel_eval.json_types import Json
from vercel_eval.spec.parts import ABSENT
from vercel_eval.text import digest


def may_show(before: Json, after: Json, now: Json) -> bool:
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
