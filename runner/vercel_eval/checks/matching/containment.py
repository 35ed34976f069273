"""What `contains` and `not_contains` look for in each type of value."""

from itertools import chain

from vercel_eval.checks.matching.comparison import is_subset, shown, subset_difference
from vercel_eval.checks.matching.numbers import number_of, numbers_in, parsed_or_text
from vercel_eval.checks.matching.options import MatchOptions
from vercel_eval.checks.protocol import NoEvidence
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.introspection import walk
from vercel_eval.text import CUT_MARK, as_text, brief, is_number

_MAX_LISTED = 5  # items named in an objection, to keep it short
_NUMBER_CHARACTERS = "0123456789.,"


def contains_objection(
    items: list[Json], found: Json, options: MatchOptions, *, loosely: bool = False
) -> str | None:
    """Why `found` fails `contains`, or None. With `loosely`, an item counts in any spelling."""
    if not isinstance(found, str | list | dict):
        return _no_container(found)
    absent = [item for item in items if not _contains(found, item, options, loosely=loosely)]
    if not absent:
        return None
    expected = f"expected to contain {_listed(absent)}"
    if not any(could_contain(found, item) for item in absent):
        return NoEvidence(f"{expected}, found {brief(found)}{_hint(found)}")
    if isinstance(absent[0], dict):
        mapping = parsed_or_text(found)
        if isinstance(mapping, dict):
            return f"{expected}; first difference: {subset_difference(absent[0], mapping, options)}"
    return f"{expected}, found {brief(found)}"


def not_contains_objection(items: list[Json], found: Json, options: MatchOptions) -> str | None:
    """Why `found` fails `not_contains`, or None. An item also counts in another spelling."""
    if not isinstance(found, str | list | dict):
        return _no_container(found)
    present = [item for item in items if _contains(found, item, options, loosely=True)]
    if present:
        return f"expected not to contain {_listed(present)}, found {brief(found)}"
    for item in items:
        if not could_contain(found, item):
            return NoEvidence(f"cannot look for {brief(item)} in {brief(found)}{_hint(found)}")
    return None


def _no_container(found: Json) -> str:
    return NoEvidence(f"expected text, a list or a mapping, found {shown(found)}")


def _hint(found: Json) -> str:
    if not isinstance(found, list):
        return ""
    return "; an item must equal a whole element, and `matches` searches inside them"


def _listed(items: list[Json]) -> str:
    return ", ".join(map(shown, items[:_MAX_LISTED]))


def _shape(value: Json) -> str:
    return "mapping" if isinstance(value, dict) else "list" if isinstance(value, list) else "scalar"


def could_contain(found: Json, item: Json) -> bool:
    """Whether `found` has a place for an item of this shape. Any list has one for null."""
    if isinstance(found, list):
        return not found or item is None or _shape(item) in map(_shape, found)
    if isinstance(item, dict):
        return isinstance(parsed_or_text(found), list | dict)
    if isinstance(item, list):
        return isinstance(parsed_or_text(found), list)
    return True


def _contains(found: Json, item: Json, options: MatchOptions, *, loosely: bool) -> bool:
    if isinstance(found, str):
        return _in_text(found, item, options, loosely)
    if isinstance(found, dict):
        return _in_mapping(found, item, options, loosely)
    if is_number(item):
        return any(options.is_near(item, number_of(each)) for each in found)
    return any(is_subset(item, each, options, loosely=loosely) for each in found)


def _in_mapping(found: JsonObject, item: Json, options: MatchOptions, loosely: bool) -> bool:
    if isinstance(item, dict | list):
        return is_subset(item, found, options, loosely=loosely)
    if is_number(item):
        return any(options.is_near(item, number_of(each)) for each in found)
    return options.folded(as_text(item)) in map(options.folded, found)


def _in_text(text: str, item: Json, options: MatchOptions, loosely: bool) -> bool:
    if is_number(item):
        numbers = chain.from_iterable(map(numbers_in, _pieces_with_whole_numbers(text)))
        return any(options.is_near(item, number) for number in numbers)
    if isinstance(item, dict | list):
        data = parsed_or_text(text)
        if isinstance(data, dict | list) and _contains(data, item, options, loosely=loosely):
            return True
        if isinstance(data, dict | list) and isinstance(item, dict):
            return False
    pieces = CUT_MARK.split(text)
    if loosely and "\\" in text:  # JSON may spell any character as an escape
        pieces += _texts_within(parsed_or_text(text))
    sought = options.folded(as_text(item))
    return any(sought in options.folded(piece) for piece in pieces)


def _pieces_with_whole_numbers(text: str) -> list[str]:
    """Splits `text` into pieces that can be searched for numbers without misreading any."""
    data = parsed_or_text(text)
    if isinstance(data, dict | list):  # in `[100,200]` the comma groups no thousands
        return _texts_within(data)
    pieces = CUT_MARK.split(text)
    # Truncation may have split a number, so drop the digits on both sides of each cut.
    for index in range(1, len(pieces)):
        pieces[index - 1] = pieces[index - 1].rstrip(_NUMBER_CHARACTERS)
        pieces[index] = pieces[index].lstrip(_NUMBER_CHARACTERS)
    return pieces


def _texts_within(data: Json) -> list[str]:
    texts: list[str] = []
    for each in walk(data):
        if isinstance(each, dict):
            texts += each
        elif not isinstance(each, list):
            texts.append(str(each))
    return texts
