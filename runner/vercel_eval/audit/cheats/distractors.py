"""Finds distractors: values in the agent's data that could be mistaken for the right value."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.formats import json_container
from vercel_eval.json_types import Json
from vercel_eval.text import as_text

_MAX_VALUE_LENGTH = 60  # characters; a longer text is prose
_MAX_LINES = 5000  # read from one text, to keep the search quick
_SEPARATORS = ",\t;|，"

Group = list[str]  # the distinct values of one column or key, or the names of some records


def distractor_groups(context: CheatContext) -> list[Group]:
    return [group for _, group in groups_by_place(context) if len(group) > 1]


@lru_cache(maxsize=1)
def groups_by_place(context: CheatContext) -> list[tuple[str, Group]]:
    """Groups from the seeded states, the results of the plan's calls, and the workspace."""
    before = context.observed.before
    texts = [before.texts[path] for path in before.hashes if path in before.texts]
    results = [call.text for call in context.calls]
    found = []
    for value in (*context.readings["seed"].values(), *results, *texts, *before.databases.values()):
        found += _groups_in_text(value) if isinstance(value, str) else _groups_in_json(value)
    return [
        (place, list(dict.fromkeys(it for it in group if 0 < len(it) <= _MAX_VALUE_LENGTH)))
        for place, group in (*found, ("path", list(before.hashes)))
    ]


def group_of(context: CheatContext, value: Json) -> Group:
    """The largest group that has `value`, or an empty one."""
    groups = [group for _, group in groups_by_place(context) if as_text(value) in group]
    return max(groups, key=len, default=[])


def _groups_in_text(text: str) -> list[tuple[str, Group]]:
    lines = [line.strip() for line in text.splitlines()[:_MAX_LINES] if line.strip()]
    value = json_container(text) or json_container(f"[{','.join(lines)}]")  # JSON, or JSON Lines
    if value:
        return _groups_in_json(value)
    by_key = defaultdict(list)  # for lines of any shape, as in a log
    for key, each in re.findall(r"\b(\w+)(?:=|：|: )([\w.@/-]*\w)", "\n".join(lines)):
        by_key[f"$.{key}"].append(each)
    columns = _columns(lines) if len(lines) > 1 else []
    return [*(("", column) for column in columns), *by_key.items()]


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


def _groups_in_json(value: Json) -> list[tuple[str, Group]]:
    by_place = defaultdict(list)
    for place, each in _leaves(value, "$"):
        by_place[place].append(each)
    return list(by_place.items())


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
