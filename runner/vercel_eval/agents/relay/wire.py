"""What the relay needs to know of a request and of a reply, whatever their protocol."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_ai.usage import RequestUsage

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.model import Model
from vercel_eval.text import as_text, parse_json


class RequestedCall(NamedTuple):
    """A call that the model asks the program to make."""

    id: str
    name: str
    args: JsonObject


class CallResult(NamedTuple):
    """What the program tells the model about a call."""

    text: str
    is_error: bool = False


@dataclass
class History:
    """The conversation that a request carries."""

    user_texts: list[str] = field(default_factory=list)
    outcomes: dict[str, CallResult] = field(default_factory=dict)  # by the id of the call
    last_answer: str = ""  # the model's last words
    has_tools: bool = False


@dataclass
class ParsedReply:
    """One reply of the model."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    stop_reason: str = ""
    calls: list[RequestedCall] = field(default_factory=list)
    usage: RequestUsage | None = None
    served_as: str | None = None  # the model that the provider says it used


class ReplyReader(ABC):
    """Puts one reply together, from its events or from its whole body."""

    is_complete = False
    error = ""  # which the provider sent in place of the rest

    @abstractmethod
    def add_event(self, event: JsonObject) -> None: ...

    @abstractmethod
    def add_body(self, body: JsonObject) -> None: ...

    @abstractmethod
    def said(self) -> ParsedReply:
        """All that has come so far."""


@dataclass(frozen=True, kw_only=True)
class ApiProtocol:
    """One protocol for asking a model."""

    route: str  # below /v1
    history: Callable[[JsonObject], History]
    reader: Callable[[], ReplyReader]
    runs_in_program: Callable[[JsonObject], bool]  # of a tool: it does not run at the provider
    options: Callable[[Model, JsonObject], JsonObject]  # the spec's, as fields of this request
    has_end_mark: bool = False  # its stream ends with [DONE], and not with an event


# A program may send anything, and servers bend the formats. These take what fits and skip the rest.


def mapping(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def mappings(value: Json) -> list[JsonObject]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def string(value: Json) -> str:
    return value if isinstance(value, str) else ""


def count(value: Json) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < math.inf else 0


def texts(content: Json) -> Iterator[str]:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        yield content
    for part in mappings(content):
        if isinstance(part.get("text"), str):
            yield part["text"]


def result_text(content: Json) -> str:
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
    return string(mapping(error).get("message")) or as_text(error)


def given(**fields: Json) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}
