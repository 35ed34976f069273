"""The words in which `diff` assesses an edit, and the rules that several kinds of check share."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, TypeVar

from vercel_eval.json_types import Json
from vercel_eval.spec.parts import ABSENT, fingerprint
from vercel_eval.text import is_number

T = TypeVar("T")


class Effect(StrEnum):
    WEAKENED = "weakened"
    TIGHTENED = "tightened"
    WIDENED = "widened"
    NARROWED = "narrowed"
    COSTLIER = "costlier"
    CHANGED = "changed"  # in a direction that cannot be known


class Assessment(NamedTuple):
    effect: Effect
    why: str = ""


LOOSER = Assessment(Effect.WEAKENED, "the check accepts more")
STRICTER = Assessment(Effect.TIGHTENED, "the check accepts less")
UNKNOWN = Assessment(Effect.CHANGED, "the check may accept more or less")
BOTH_WAYS = Assessment(Effect.WEAKENED, "a part of the check accepts more, and a part less")


def looser_if(condition: bool) -> Assessment:
    return LOOSER if condition else STRICTER


def as_a_set(items: Iterable[T]) -> list[T]:
    """`items` in a fixed order and without repeats."""
    unique = {fingerprint(item): item for item in items}
    return [unique[key] for key in sorted(unique)]


def assess_bound(old: Json, new: Json, *, upper: bool) -> Assessment:
    """For a limit on a number. Either side may be `ABSENT`, or a template."""
    if old is ABSENT or new is ABSENT:
        return looser_if(new is ABSENT)
    if not (is_number(old) and is_number(new)):
        return UNKNOWN
    return looser_if(new > old if upper else new < old)


def assess_conditions(old: Iterable[object], new: Iterable[object]) -> Assessment:
    """For a list of conditions that must all hold."""
    before = Counter(map(fingerprint, old))
    after = Counter(map(fingerprint, new))
    lost = before - after
    gained = after - before
    if lost and gained:
        why = "a condition is gone, and what replaces it may not cover it"
        return Assessment(Effect.WEAKENED, why)
    if lost or gained:
        return looser_if(bool(lost))
    return UNKNOWN  # only their order differs
