"""JSON lets in a lone surrogate, which would make a whole message unsendable."""

from collections.abc import Mapping
from typing import Any


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def encodable_data(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {encodable_data(key): encodable_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [encodable_data(each) for each in value]
    return encodable(value) if isinstance(value, str) else value
