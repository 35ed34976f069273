"""Looks up, measures and edits a mock's data.

No value is ever modified: an edit copies the containers on its path. Trials therefore share the
data that they start with, and a reading of the state stays as it was.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Literal, NamedTuple

from vercel_eval.gateway.tools import MAX_DIGITS
from vercel_eval.json_types import Json
from vercel_eval.text import MAX_JSON_DEPTH, as_text, is_number
from vercel_eval.workers.offload import check_time_slice

_VALUE_SIZE = 16  # what a value counts for, besides the characters of its text
_TOO_LARGE = 10**MAX_DIGITS


class ToolError(Exception):
    """The call fails. The message is for the agent."""


class NotFound(ToolError):
    """A key is not in the data."""

    def __init__(self, key: object = None) -> None:
        super().__init__("not found")
        self.key = key
        self.template = ""  # the one that looked the key up, if it was no edit's path


class PastLimit(Exception):
    """A value is too large or too deep."""


def key_in(container: object, key: Any, *, may_be_new: bool = False) -> Any:
    """`key` as `container` has it. Raises `NotFound`.

    The keys of JSON are text, so in a mapping a number stands for its digits.
    """
    wanted = int(key) if isinstance(key, float) and key.is_integer() else key
    if isinstance(container, dict) and (isinstance(wanted, str) or is_number(wanted)):
        text = str(wanted)
        if may_be_new or text in container:
            return text
        if wanted in container:  # a template's own mapping may have numbers as keys
            return wanted
    is_index = is_number(wanted) and isinstance(wanted, int)
    if isinstance(container, Sequence) and is_index and 0 <= wanted < len(container):
        return wanted
    raise NotFound(key)


class Allowance:
    """How much a call may still produce, in characters."""

    def __init__(self, size: int, what: str) -> None:
        self.used = 0
        self._size = size
        self._what = what

    def spend(self, size: int) -> None:
        self.used += size
        if self.used > self._size:
            raise PastLimit(f"{self._what} would be past the limit of {self._size // 2**20} MiB")

    def copy(self, value: object, levels: int = MAX_JSON_DEPTH) -> Json:
        """`value` as plain data that nests at most `levels` deep. Raises `PastLimit`."""
        self.spend(_VALUE_SIZE)
        if isinstance(value, str):
            self.spend(len(value))
            return str(value)
        if value is None or isinstance(value, int | float):
            if value and not abs(value) < _TOO_LARGE:  # which infinity and NaN are not
                raise PastLimit("a number is too large")
            return value
        if levels <= 0:
            raise PastLimit(f"{self._what} would be nested too deeply")
        check_time_slice()
        if isinstance(value, Mapping):
            return {as_text(self.copy(k)): self.copy(it, levels - 1) for k, it in value.items()}
        return self._copy_other(value, levels)

    def _copy_other(self, value: object, levels: int) -> Json:
        if isinstance(value, Iterable):
            return [self.copy(each, levels - 1) for each in value]
        raise TypeError(f"it gives a {type(value).__name__}, not data")


class Change(NamedTuple):
    """An entry of `set`, `append` or `remove`, rendered."""

    kind: Literal["set", "append", "remove"]
    path: Sequence[Json]
    value: Json = None


class NotAList(Exception):
    """The path of an `append` leads to another kind of value."""


def changed(data: Json, change: Change, depth: int = 0) -> Json:
    """`data` after `change`. Raises `NotFound` or `NotAList`."""
    if depth == len(change.path):
        if not isinstance(data, list):
            raise NotAList
        return [*data, change.value]
    if not isinstance(data, dict | list):
        raise NotFound(change.path[depth])
    is_last = depth == len(change.path) - 1
    key = key_in(data, change.path[depth], may_be_new=is_last and change.kind == "set")
    edited = copy(data)
    if is_last and change.kind == "remove":
        del edited[key]
    elif is_last and change.kind == "set":
        edited[key] = change.value
    else:
        edited[key] = changed(data[key], change, depth + 1)
    return edited
