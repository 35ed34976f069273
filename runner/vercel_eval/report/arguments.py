"""A call's arguments, taken apart so that code in them reads as code."""

from collections.abc import Iterator
from typing import NamedTuple

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.text import as_text


class Argument(NamedTuple):
    path: str
    text: str  # a string as it is, without JSON's escapes


def arguments(args: JsonObject) -> Iterator[Argument]:
    for name, value in args.items():
        yield from _parts(name, value)


def has_code(value: Json) -> bool:
    """Whether `value` holds a text of several lines."""
    if isinstance(value, dict):
        return any(map(has_code, value.values()))
    if isinstance(value, list):
        return any(map(has_code, value))
    return isinstance(value, str) and "\n" in value


def _parts(path: str, value: Json) -> Iterator[Argument]:
    if isinstance(value, dict) and has_code(value):
        for key, each in value.items():
            yield from _parts(f"{path}.{key}", each)
    elif isinstance(value, list) and has_code(value):
        for index, each in enumerate(value):
            yield from _parts(f"{path}[{index}]", each)
    else:
        yield Argument(path, as_text(value))
