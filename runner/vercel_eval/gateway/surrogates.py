"""Replaces lone surrogates: JSON allows them, but a message that holds one cannot be sent."""

from collections.abc import Mapping

from vercel_eval.json_types import Json


def encodable(text: str) -> str:
    """Return `text` with each lone surrogate replaced by a question mark."""
    return text.encode(errors="replace").decode()


def encodable_data(value: Json) -> Json:
    """Return a copy of `value` in which every key and string is `encodable`."""
    if isinstance(value, Mapping):
        return {encodable_data(key): encodable_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [encodable_data(each) for each in value]
    return encodable(value) if isinstance(value, str) else value
