"""Keeps declared secrets out of everything that is written or shown."""

import dataclasses
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Struct, structs

from vercel_eval.records.secret_search import HARMLESS, Found, SecretSearch
from vercel_eval.text import CUT

T = TypeVar("T")


class Settled(NamedTuple):
    """A stream's text so far."""

    redacted: str
    held: str  # it may be the start of a secret, so it belongs in front of the next chunk


class Redactor:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._search = SecretSearch(secrets)

    def also(self, secrets: Mapping[str, str]) -> "Redactor":
        """A redactor of these secrets too."""
        return Redactor({**self._secrets, **secrets})

    def text(self, text: str) -> str:
        """`text` with each secret replaced by its mask."""
        if not self._secrets:
            return text
        return self._without_pieces(_masked(text, self._search.find(text)))

    def content(self, data: bytes) -> bytes:
        """As `text`, for a file's bytes. Those that are no UTF-8 stay as they are."""
        text = self.text(data.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")

    def _without_pieces(self, text: str) -> str:
        """A cut may have gone through a secret, and left a piece on either side of its mark."""
        marks = CUT.findall(text)
        if not marks:
            return text
        pieces = CUT.split(text)
        for index in range(len(marks)):
            before = pieces[index].rstrip("\ufffd")
            after = pieces[index + 1].lstrip("\ufffd")
            ending = self._search.ending(before)
            pieces[index] = before[: ending.start] if ending.revealed else before
            pieces[index + 1] = after[self._search.remainder(after) :]
        return "".join(piece + mark for piece, mark in zip(pieces, [*marks, ""], strict=True))

    def value(self, value: T) -> T:
        """A copy of a record or a JSON value without secrets; `value` itself if there are none."""
        if not self._secrets:
            return value
        return cast(T, self._redacted(value))

    def _redacted(self, value: object) -> object:
        if isinstance(value, Enum):  # the runner's own word, which must keep its type
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.text(key): self._redacted(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._redacted(each) for each in value]
        if isinstance(value, tuple):
            return tuple(self._redacted(each) for each in value)
        if isinstance(value, int | float):
            masked = self.text(str(value))
            return value if masked == str(value) else masked
        if isinstance(value, Struct):
            return structs.replace(value, **self._redacted_fields(structs.asdict(value)))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.replace(value, **self._redacted_fields(vars(value)))
        return value

    def _redacted_fields(self, fields: Mapping[str, object]) -> Mapping[str, Any]:
        """A record's own numbers are the runner's counts and times, so they stay numbers."""
        return {
            name: self._redacted(value)
            for name, value in fields.items()
            if not isinstance(value, int | float)
        }

    def settle(self, text: str) -> Settled:
        """Redact as much of a stream's `text` as is certain, whatever follows."""
        if not self._secrets:
            return Settled(text, "")
        found = self._search.find(text)
        end = self._search.ending(text).start
        for each in found:
            if each.start < end < each.end:
                # A secret that overlaps itself can repeat for ever, and must not all be held.
                is_endless = end - each.start > self._search.reach
                end = each.end if is_endless else each.start
        certain = [each for each in found if each.end <= end]
        return Settled(self._without_pieces(_masked(text[:end], certain)), text[end:])

    def finish(self, held: str) -> str:
        """What to write for the text that `settle` held back, once the stream has ended."""
        if not held:
            return ""
        text = self.text(held)
        ending = self._search.ending(text)
        if ending.revealed <= HARMLESS:
            return text
        return text[: ending.start] + "[…]"


def _masked(text: str, found: Sequence[Found]) -> str:
    pieces = []
    position = 0
    for each in found:
        pieces += [text[position : each.start], mask(each.name)]
        position = each.end
    return "".join([*pieces, text[position:]])


def mask(name: str) -> str:
    """What stands in the records in place of the secret called `name`."""
    return f"[secret {name}]"
