"""Finds the keys in a mock's rules that its data can never have.

In a trial, such a key would only be a tool's error, for which the agent gets the blame.
"""

import re
from collections.abc import Iterator, Sequence

from vercel_eval.errors import Problem
from vercel_eval.json_types import Json
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.text import suggest

_SEPARATE_KEYS = "a path has one entry for each key, as in [orders, '{{ args.id }}', status]"


class _ExistingKey(dict[str | None, Json]):
    """A key that an edit's path passes through, and does not create."""


class PossibleData:
    """All that a mock's data may come to hold: what it starts with, and what each edit writes."""

    def __init__(self, data: Json, rules: Sequence[SpecValue]) -> None:
        self._roots = [data]
        for rule in rules:
            self._roots += [_written(_path_of(it), it["value"].value, dict) for it in rule["set"]]
            for each in rule["append"]:
                self._roots.append(
                    _written([*_path_of(each), None], each["value"].value, _ExistingKey)
                )

    def at(self, path: Sequence[str | None]) -> Iterator[Json]:
        """The values that `path` may lead to. None in a path stands for any key or index."""
        found = (value for root in self._roots for value in _follow(root, path))
        return (value for value in found if not isinstance(value, _ExistingKey))

    def missing_key(self, place: SpecValue, path: Sequence[str | None]) -> Iterator[Problem]:
        """A problem if the last key of `path` cannot exist, although what comes before it does."""
        *parent, key = path
        if key is None or any(_may_have(value, key) for value in self.at(parent)):
            return
        if any(self.at(parent)):  # a rule can test for an empty value before it looks into it
            known = {it for value in self.at(parent) if isinstance(value, dict) for it in value}
            hint = suggest(key, known) if known else "the value there is not a mapping"
            name = ".".join(["data", *(it or "*" for it in parent)])
            yield Problem(place.at, f"`{name}` never has the key `{key}`", hint)


def _is_unknown(value: Json) -> bool:
    """Whether `value` is one expression, which can give anything."""
    return isinstance(value, str) and value.startswith("{{") and value.endswith("}}")


def _may_have(value: Json, key: str) -> bool:
    return key in value or None in value if isinstance(value, dict) else _is_unknown(value)


def _follow(value: Json, path: Sequence[str | None]) -> Iterator[Json]:
    if not path or _is_unknown(value):
        yield value
        return
    key, *rest = path
    if isinstance(value, dict):
        children = (
            value.values() if key is None else [value[it] for it in (key, None) if it in value]
        )
    else:
        children = value if isinstance(value, list) and key is None else []
    for child in children:
        yield from _follow(child, rest)


def _path_of(edit: SpecValue) -> list[str | None]:
    keys = [it.value for it in edit["path"]]
    return [it if isinstance(it, str) and not is_template(it) else None for it in keys]


def _written(path: Sequence[str | None], value: Json, last: type[dict[str | None, Json]]) -> Json:
    """The data that an edit adds: `value` in a mapping of type `last`, nested along `path`."""
    value = last({path[-1]: value})
    for key in reversed(path[:-1]):
        value = _ExistingKey({key: value})
    return value


def check_edits(rule: SpecValue, data: PossibleData, optional: set[str]) -> Iterator[Problem]:
    """The problems of a rule's paths. The tool allows for the absence of the `optional` keys."""
    for kind in ("set", "append", "remove"):
        for edit in rule[kind]:
            path = _path_of(edit)
            for index, place in enumerate(edit["path"]):
                is_new = kind == "set" and index == len(path) - 1
                is_wrong = not is_new and path[index] not in optional
                problems = list(data.missing_key(place, path[: index + 1])) if is_wrong else []
                if not _joins_keys(str(place.value), data.at(path[:index])):
                    yield from problems
                elif problems:
                    yield Problem(place.at, problems[0].message, _SEPARATE_KEYS)
                else:  # a key may have a dot
                    place.warn(f"`{place.value}` is one key", _SEPARATE_KEYS)
            if kind == "append" and _is_never_a_list(data, path):
                hint = "use `set` to add a key to a mapping"
                yield Problem(edit["path"].at, "the path of `append` does not lead to a list", hint)


def _joins_keys(key: str, parents: Iterator[Json]) -> bool:
    """Whether `key` reads as a path through one of `parents`, as `orders.17` does."""
    first, *rest = re.split(r"[.\[]", key.removeprefix("$."))
    return bool(rest) and any(
        isinstance(it, dict) and key not in it and isinstance(it.get(first), dict | list)
        for it in parents
    )


def _is_never_a_list(data: PossibleData, path: Sequence[str | None]) -> bool:
    may_be = any(isinstance(it, list) or _is_unknown(it) for it in data.at(path))
    return not may_be and any(True for _ in data.at(path))
