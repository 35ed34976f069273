"""The numbers in a JSON value that have more digits than a float, and so a record, can hold."""

import marshal
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal, InvalidOperation

from msgspec import Struct

from vercel_eval.json_types import Json
from vercel_eval.records.changes import Place, Set, with_changes

NumberReader = Callable[[str], Json]


class LongNumber(Struct, frozen=True):
    """One entry in `long-numbers.json`."""

    path: Place
    digits: str


def long_numbers(value: Json, path: Place = ()) -> Iterator[LongNumber]:
    if has_plain_numbers(value):
        return
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from long_numbers(each, (*path, key))
    elif isinstance(value, float) and _loses_digits(value):
        yield LongNumber(path, str(value))


def with_long_numbers(value: Json, numbers: Iterable[LongNumber], read: NumberReader) -> Json:
    """`value` with what `read` makes of each number. Raises ValueError for a misfit."""
    return with_changes(value, [Set(each.path, read(each.digits)) for each in numbers])


def has_plain_numbers(value: Json) -> bool:
    """Whether no number in `value` keeps a spelling. This is far quicker than a walk."""
    try:
        marshal.dumps(value)
    except ValueError:
        return False
    return True


def _loses_digits(number: float) -> bool:
    try:
        return Decimal(str(number)) != Decimal(repr(float(number)))
    except InvalidOperation:  # an exponent beyond a decimal's, which checks round too
        return False
