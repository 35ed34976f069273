"""Decides whether the arguments of an agent's call can be passed on and recorded."""

import math
from collections.abc import Mapping

from vercel_eval.json_types import Json
from vercel_eval.text import MAX_JSON_DEPTH

MAX_ARGUMENTS = 64 * 2**20
MAX_DIGITS = 4000  # Python refuses to write an integer that is much longer
_TOO_LARGE = 10**MAX_DIGITS
_VALUE_BYTES = 64  # about what any value takes in memory, apart from its text


class Unusable(Exception):
    """The call is refused. The message is for the agent."""


def measure(args: Mapping[str, Json]) -> int:
    """Return about how many bytes of memory `args` takes. Raises `Unusable`."""
    size = 0
    depth = 0
    level: list[Json] = [args]
    while level:
        depth += 1
        size += len(level) * _VALUE_BYTES
        inner: list[Json] = []
        for value in level:
            if size > MAX_ARGUMENTS:
                break
            if isinstance(value, str):
                size += len(value)
            elif isinstance(value, Mapping | list | tuple):
                if depth > MAX_JSON_DEPTH:
                    raise Unusable(
                        f"the arguments are nested deeper than the limit of {MAX_JSON_DEPTH} levels"
                    )
                inner.extend(value)
                if isinstance(value, Mapping):
                    inner.extend(value.values())
            else:
                _check_number(value)
        if size > MAX_ARGUMENTS:
            raise Unusable(f"the arguments are past the limit of {MAX_ARGUMENTS // 2**20} MiB")
        level = inner
    return size


def _check_number(value: Json) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise Unusable(f"the arguments hold {value}, which is not a finite number")
    if isinstance(value, int) and abs(value) >= _TOO_LARGE:
        raise Unusable(f"the arguments hold a number past the limit of {MAX_DIGITS:,} digits")
