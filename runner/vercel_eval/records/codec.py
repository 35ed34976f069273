"""Turns typed records into plain JSON values, and back."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from vercel_eval.json_types import Json
from vercel_eval.text import indented_json

T = TypeVar("T")


def now() -> str:
    """The current time, in the format of every timestamp in the records."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def to_json(record: object) -> Json:
    """`record` as dicts, lists and scalars. A field that is `UNSET` is left out."""
    return msgspec.to_builtins(record, enc_hook=_as_base_type)


def to_file_content(record: object) -> bytes:
    """`record` as indented JSON. It is not copied first, because it may hold a large state."""
    try:
        compact = msgspec.json.encode(record, enc_hook=_as_base_type)
    except (UnicodeEncodeError, TypeError):
        text = indented_json(to_json(record), ensure_ascii=False)
        return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
    return msgspec.json.format(compact, indent=2) + b"\n"


def from_json(value: Json, shape: type[T]) -> T:
    """`value` as a record of type `shape`. Raises ValueError, naming the field that is wrong."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _as_base_type(value: object) -> Json:
    """msgspec refuses subclasses, such as a spec's numbers that remember how they were written."""
    for base in (int, float, str):
        if isinstance(value, base):
            return base(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be recorded")
