"""Finds distractors: values in the agent's data that could be mistaken for the right value."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.json_types import Json
from vercel_eval.text import as_text, parse_json

_MAX_VALUE_LENGTH = 60  # characters; a longer text is prose
_MAX_LINES = 5000  # read from one text, to keep the search quick
_SEPARATORS = ",\t;|"

Group = list[str]  # the distinct values of one column or key, or the names of some records


def distractor_groups(context: CheatContext) -> list[Group]:
    """Groups from the workspace, the results of the plan's calls, and the seeded states."""
    texts = [*context.observed.before.texts.values(), *(call.text for call in context.calls)]
    found = [list(context.observed.before.hashes)]
    for value in (*texts, *context.readings["seed"].values()):
        found += _groups_in_text(value) if isinstance(value, str) else _groups_in_json(value)
    distinct = [
        list(dict.fromkeys(it for it in group if 0 < len(it) <= _MAX_VALUE_LENGTH))
        for group in found
    ]
    return [group for group in distinct if len(group) > 1]


def json_container(text: str) -> Json:
    """`text` parsed as a JSON list or mapping, or None if it is neither."""
    with suppress(ValueError):
        value = parse_json(text)
        if isinstance(value, dict | list):
            return value
    return None


def _groups_in_text(text: str) -> Iterable[Group]:
    lines = [line.strip() for line in text.splitlines()[:_MAX_LINES] if line.strip()]
    value = json_container(text) or json_container(f"[{','.join(lines)}]")  # JSON, or JSON Lines
    if value:
        return _groups_in_json(value)
    return _columns(lines) if len(lines) > 1 else []


def _columns(lines: list[str]) -> list[Group]:
    for separator in _SEPARATORS:
        if all(separator in line for line in lines):
            with suppress(csv.Error):
                rows = list(csv.reader(lines, delimiter=separator))
                # The first row is taken to be a heading.
                return [
                    [cell.strip() for cell in column[1:]] for column in zip(*rows, strict=False)
                ]
    words = [re.split(r"[\s=]+|:\s", line) for line in lines]
    if len({len(each) for each in words}) > 1:  # prose
        return []
    return [list(column) for column in zip(*words, strict=True)]


def _groups_in_json(value: Json) -> Iterable[Group]:
    by_place = defaultdict(list)
    for place, each in _leaves(value, "$"):
        by_place[place].append(each)
    return by_place.values()


def _leaves(value: Json, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for each in value:
            yield from _leaves(each, f"{place}[]")
    elif isinstance(value, dict):
        is_a_table = holds_records(value)
        for key, each in value.items():
            if is_a_table:
                yield f"{place}~", key
            yield from _leaves(each, f"{place}[]" if is_a_table else f"{place}.{key}")
    elif value is not None:
        yield place, as_text(value)


def holds_records(value: Json) -> bool:
    """Whether `value` is a collection of similar records, as opposed to one record's fields."""
    if isinstance(value, list):
        return len(value) > 1
    if not isinstance(value, dict) or len(value) < 2:
        return False
    first, *others = value.values()
    if isinstance(first, dict):
        return all(isinstance(each, dict) and each.keys() & first.keys() for each in others)
    if not all(type(each) is type(first) for each in others):
        return False
    if isinstance(first, str):  # such as a status for each ticket
        alike = len({re.sub(r"\d+", "", key) for key in value}) == 1
        return alike or len(set(value.values())) < len(value)
    return not isinstance(first, list)
