"""Takes values out of JSON that may have any shape.

A program may send anything, and servers depart from the formats. So each function returns what has
the expected type, and an empty value in place of anything else.
"""

import math
from collections.abc import Iterator

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.text import as_text, parse_json


def mapping(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def mappings(value: Json) -> list[JsonObject]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def string(value: Json) -> str:
    return value if isinstance(value, str) else ""


def count(value: Json) -> int:
    if isinstance(value, str) and value.isdecimal():
        value = float(value)
    return int(value) if isinstance(value, int | float) and 0 < value < math.inf else 0


def texts(content: Json) -> Iterator[str]:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        yield content
    for part in mappings(content):
        if isinstance(part.get("text"), str):
            yield part["text"]


def result_text(content: Json) -> str:
    """The text of a tool's result, or its JSON if it has no text."""
    if content is None or isinstance(content, str) or any(texts(content)):
        return "\n".join(texts(content))
    return as_text(content)


def arguments(given: Json) -> JsonObject:
    """A call's arguments. What is not a JSON object becomes the one argument `input`."""
    if not given:
        return {}
    try:
        parsed = parse_json(given) if isinstance(given, str) else given
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": given}


def error_text(error: Json) -> str:
    """The message of a provider's error, or its JSON if it has no message."""
    return string(mapping(error).get("message")) or as_text(error)
