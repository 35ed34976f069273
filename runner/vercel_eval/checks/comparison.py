"""Equality of JSON values, with the first place that they differ."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from vercel_eval.text import CUT, brief


def _key(value: Any, unordered: bool) -> Hashable:
    """Equal for equal values. Unlike Python, JSON does not take true for 1."""
    if isinstance(value, dict):
        return "mapping", frozenset((key, _key(each, unordered)) for key, each in value.items())
    if isinstance(value, list):
        keys = [_key(each, unordered) for each in value]
        return "list", frozenset(Counter(keys).items()) if unordered else tuple(keys)
    return isinstance(value, bool), value


def _surplus(values: list[Any], others: list[Any]) -> list[tuple[int, Any]]:
    available = Counter(_key(each, True) for each in others)
    surplus = []
    for index, value in enumerate(values):
        available[key := _key(value, True)] -= 1
        if available[key] < 0:
            surplus.append((index, value))
    return surplus


def _likeness(one: Any, other: Any) -> int:
    if isinstance(one, dict) and isinstance(other, dict):
        return sum(key in other and _key(value, True) == _key(other[key], True) for key, value in one.items())
    return 0


def difference(expected: Any, found: Any, *, unordered: bool = False, path: str = "$") -> str | None:
    """None if the two are equal."""
    if _key(expected, unordered) == _key(found, unordered):
        return None
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in {**expected, **found}:
            within = f"{path}.{key}" if key.isidentifier() else f"{path}[{brief(key, 60)}]"
            if key not in found:
                return f"{within} is missing"
            if key not in expected:
                return f"{within} is unexpected: {brief(found[key])}"
            if inner := difference(expected[key], found[key], unordered=unordered, path=within):
                return inner
    if isinstance(expected, list) and isinstance(found, list):
        wanted, extra = list(enumerate(expected)), list(enumerate(found))
        if unordered:  # set the equal elements aside, then compare the most alike of the rest
            wanted, extra = _surplus(expected, found), _surplus(found, expected)
            extra.sort(key=lambda each: -_likeness(wanted[0][1], each[1]) if wanted else 0)
        for (_, one), (index, other) in zip(wanted, extra, strict=False):
            if inner := difference(one, other, unordered=unordered, path=f"{path}[{index}]"):
                return inner
        if len(wanted) > len(extra):
            return f"{path} lacks {brief(wanted[len(extra)][1])}"
        return f"{path}[{extra[len(wanted)][0]}] is unexpected: {brief(extra[len(wanted)][1])}"
    place = f"at {path}"
    if isinstance(expected, str) and isinstance(found, str):
        unequal = (index for index, (one, other) in enumerate(zip(expected, found, strict=False)) if one != other)
        place += f", character {next(unequal, min(len(expected), len(found))) + 1}"
    return f"{place}: expected {brief(expected)}, found {brief(found)}"


def is_subset(expected: Any, found: Any) -> bool:
    """Mappings may have further keys, at any depth. All else must be equal."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(
            key in found and is_subset(each, found[key]) for key, each in expected.items()
        )
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(is_subset, expected, found))
    return _key(expected, False) == _key(found, False)


def too_long(value: Any) -> str | None:
    """Why `value` cannot be compared, if it is text that lost its middle."""
    mark = CUT.search(value) if isinstance(value, str) else None
    return f"the text is too long to be judged whole: {mark[0]}" if mark else None
