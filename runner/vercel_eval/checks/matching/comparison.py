"""Equality of JSON values, with the first place where they differ."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import starmap
from typing import NamedTuple

from vercel_eval.checks.matching.numbers import as_json_number, exact, number_of
from vercel_eval.checks.matching.options import EXACTLY, MatchOptions
from vercel_eval.checks.matching.pairing import maximum_matching
from vercel_eval.checks.protocol import NoEvidence
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.conversion import NumberCell
from vercel_eval.spec.introspection import walk
from vercel_eval.text import CUT_MARK, as_text, brief, clip, is_identical, is_number
from vercel_eval.workers.offload import check_time_slice

_MAX_KEY = 60  # characters of a key in a path, to keep messages short


class _Element(NamedTuple):
    position: int
    value: Json


def difference(
    expected: Json, found: Json, options: MatchOptions = EXACTLY, path: str = "$"
) -> str | None:
    """Where and how the two first differ, or None if they are equal."""
    if _equal(expected, found, options):
        return None
    if isinstance(expected, dict) and isinstance(found, dict):
        return _mapping_difference(expected, found, options, path)
    if isinstance(expected, list) and isinstance(found, list):
        return _list_difference(expected, found, options, path)
    place = f"at {path}"
    if isinstance(expected, str) and isinstance(found, str):
        place += f", character {_common_prefix_length(expected, found, options) + 1}"
    return f"{place}: expected {shown(expected)}, found {shown(found)}"


def is_subset(
    expected: Json, found: Json, options: MatchOptions = EXACTLY, *, loosely: bool = False
) -> bool:
    """Whether the two are equal, except that mappings in `found` may have further keys.

    With `loosely`, a number or a boolean also equals the text that spells it.
    """
    if isinstance(expected, dict):
        if not isinstance(found, dict) or not expected.keys() <= found.keys():
            return False
        return all(
            is_subset(each, found[key], options, loosely=loosely) for key, each in expected.items()
        )
    if isinstance(expected, list):
        if not isinstance(found, list) or len(found) != len(expected):
            return False
        pairs = zip(expected, found, strict=True)
        return all(is_subset(one, other, options, loosely=loosely) for one, other in pairs)
    if loosely and (
        _text_represents(expected, found, options) or _text_represents(found, expected, options)
    ):
        return True
    return _equal(expected, found, options)


def subset_difference(
    expected: Json, found: Json, options: MatchOptions = EXACTLY, path: str = "$"
) -> str | None:
    """Where `expected` first fails to be a subset of `found`, or None if it is one."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, each in expected.items():
            if key not in found:
                return f"{_path_to(key, path)} is missing"
            if not is_subset(each, found[key], options):
                return subset_difference(each, found[key], options, _path_to(key, path))
        return None
    if isinstance(expected, list) and isinstance(found, list):
        for index, (one, other) in enumerate(zip(expected, found, strict=False)):
            if not is_subset(one, other, options):
                return subset_difference(one, other, options, f"{path}[{index}]")
        if len(expected) == len(found):
            return None
        return f"at {path}: expected a list of {len(expected)}, found one of {len(found)}"
    return difference(expected, found, options, path)


def shown(value: Json) -> str:
    """`value` for a message. A number is shown as it was written."""
    return clip(str(value), 300) if is_number(value) else brief(value)


def too_long(value: Json) -> str | None:
    """Why `value` cannot be compared, if it is text that lost its middle to a limit."""
    mark = CUT_MARK.search(value) if isinstance(value, str) else None
    if mark:
        return NoEvidence(f"the text is too long to be judged whole: {mark[0]}")
    return None


def equality_key(value: Json, options: MatchOptions = EXACTLY) -> Hashable:
    """A hashable key that is equal for equal JSON values. Unlike in Python, true is not 1.

    Under a tolerance all numbers get the same key, and must then be compared one by one.
    """
    if isinstance(value, str):
        return options.folded(value)
    if isinstance(value, dict):
        entries = [(key, equality_key(each, options)) for key, each in value.items()]
        return "mapping", frozenset(entries)
    if isinstance(value, list):
        elements = [equality_key(each, options) for each in value]
        if options.unordered:
            return "list", frozenset(Counter(elements).items())
        return "list", tuple(elements)
    if is_number(value):
        return 0 if options.tolerance else exact(value)
    return "word", value


def _equal(one: Json, other: Json, options: MatchOptions) -> bool:
    if isinstance(one, dict | list) and is_identical(one, other):
        return True
    if isinstance(one, dict):
        if not isinstance(other, dict) or one.keys() != other.keys():
            return False
        return all(_equal(each, other[key], options) for key, each in one.items())
    if isinstance(one, list):
        return isinstance(other, list) and _equal_lists(one, other, options)
    if isinstance(one, NumberCell) and is_number(other):
        return options.is_near(as_json_number(one), exact(other))
    if is_number(one) and is_number(other):
        return options.is_near(one, exact(other))
    return not isinstance(other, dict | list) and equality_key(one, options) == equality_key(
        other, options
    )


def _equal_lists(one: list[Json], other: list[Json], options: MatchOptions) -> bool:
    if len(one) != len(other):
        return False
    if not options.unordered:
        return all(_equal(*pair, options) for pair in zip(one, other, strict=True))
    if any(isinstance(part, NumberCell) for part in walk(one)):  # a cell can equal text or a number
        expected_items, found_items = (
            list(starmap(_Element, enumerate(each))) for each in (one, other)
        )
        return len(_pair_within_tolerance(expected_items, found_items, options)) == len(one)
    if not options.tolerance:
        return equality_key(one, options) == equality_key(other, options)
    return len(_pair_equal_elements(one, other, options)) == len(one)


def _pair_equal_elements(
    expected: list[Json], found: list[Json], options: MatchOptions
) -> dict[int, int]:
    """Pairs as many equal elements as possible. Maps positions in `found` to `expected`."""
    expected_items = _group_by_equality_key(expected, options)
    found_items = _group_by_equality_key(found, options)
    partners: dict[int, int] = {}
    for key, group in expected_items.items():
        if options.tolerance:
            partners |= _pair_within_tolerance(group, found_items[key], options)
        else:
            pairs = zip(group, found_items[key], strict=False)
            partners |= {other.position: one.position for one, other in pairs}
    return partners


def _group_by_equality_key(
    values: list[Json], options: MatchOptions
) -> defaultdict[Hashable, list[_Element]]:
    groups = defaultdict(list)
    for position, value in enumerate(values):
        groups[equality_key(value, options)].append(_Element(position, value))
    return groups


def _pair_within_tolerance(
    expected_items: list[_Element], found_items: list[_Element], options: MatchOptions
) -> dict[int, int]:
    """Like `_pair_equal_elements`, for elements that differ only in their numbers."""
    # Sorting pairs up most lists. If it does not, every pair of elements is compared.
    pairs = list(
        zip(sorted(expected_items, key=_numbers), sorted(found_items, key=_numbers), strict=False)
    )
    if all(_equal(one.value, other.value, options) for one, other in pairs):
        return {other.position: one.position for one, other in pairs}
    candidates = []
    for one in expected_items:
        check_time_slice()
        candidates.append(
            [other.position for other in found_items if _equal(one.value, other.value, options)]
        )
    return {
        position: expected_items[index].position
        for position, index in maximum_matching(candidates).items()
    }


def _numbers(element: _Element) -> list[Json]:
    return [each for each in walk(element.value) if is_number(each)]


def _text_represents(text: Json, value: Json, options: MatchOptions) -> bool:
    if not isinstance(text, str):
        return False
    if isinstance(value, bool):
        return text.strip().lower() == as_text(value)
    return is_number(value) and options.is_near(value, number_of(text))


def _path_to(key: str, path: str) -> str:
    if key.isidentifier() and len(key) <= _MAX_KEY:
        return f"{path}.{key}"
    return f"{path}[{brief(key, _MAX_KEY)}]"


def _mapping_difference(
    expected: JsonObject, found: JsonObject, options: MatchOptions, path: str
) -> str | None:
    for key in expected | found:
        within = _path_to(key, path)
        if key not in found:
            return f"{within} is missing"
        if key not in expected:
            return f"{within} is unexpected: {brief(found[key])}"
        inner = difference(expected[key], found[key], options, within)
        if inner:
            return inner
    return None


def _list_difference(
    expected: list[Json], found: list[Json], options: MatchOptions, path: str
) -> str:
    wanted = [_Element(*each) for each in enumerate(expected)]
    extra = [_Element(*each) for each in enumerate(found)]
    if options.unordered:
        # Set the equal elements aside, then compare the most alike of the rest.
        partners = _pair_equal_elements(expected, found, options)
        satisfied = set(partners.values())
        wanted = [each for each in wanted if each.position not in satisfied]
        extra = [each for each in extra if each.position not in partners]
        if wanted:
            extra.sort(
                key=lambda each: _shared_entry_count(wanted[0].value, each.value, options),
                reverse=True,
            )
    for one, other in zip(wanted, extra, strict=False):
        within = f"{path}[{other.position}]"
        inner = difference(one.value, other.value, options, within)
        if inner:
            return inner
    if len(wanted) > len(extra):
        return f"{path} lacks {brief(wanted[len(extra)].value)}"
    surplus = extra[len(wanted)]
    return f"{path}[{surplus.position}] is unexpected: {brief(surplus.value)}"


def _shared_entry_count(one: Json, other: Json, options: MatchOptions) -> int:
    """How many entries two mappings share."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return 0
    keys = one.keys() & other.keys()
    return len([key for key in keys if _equal(one[key], other[key], options)])


def _common_prefix_length(one: str, other: str, options: MatchOptions) -> int:
    """How many characters at their starts two texts share."""
    for index, (first, second) in enumerate(zip(one, other, strict=False)):
        if options.folded(first) != options.folded(second):
            return index
    return min(len(one), len(other))
