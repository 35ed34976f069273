"""Keeps declared secrets out of everything that is written or shown.

A secret may appear escaped, in Base64, or cut off at either end of a text. The text is unescaped
and then searched for a few fixed spellings of each secret. One regular expression for all the
spellings of a private key would take seconds to compile, and as long again for each megabyte.
"""

import dataclasses
import math
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Struct, structs

from vercel_eval.records.unescape import Span, TextView, unescaped_views, without_line_breaks
from vercel_eval.text import CUT_MARK

T = TypeVar("T")

MIN_SECRET_LENGTH = 6  # a shorter secret would match ordinary words, and so garble the records
# In a secret of several lines, a shorter line, such as `}` in a key file, is not masked by itself.
_MIN_LINE_LENGTH = 16
_HARMLESS_LENGTH = 3  # so few characters of a secret give nothing away
_MAX_ESCAPE_LENGTH = 16  # of one character that was escaped several times
_BASE64_GROUP_BYTES = 3
_BASE64_GROUP_DIGITS = 4
_URL_SAFE = str.maketrans("+/", "-_")
# The two halves of an escape that was cut. A cut through a multi-byte character leaves U+FFFD.
_ESCAPE_HEAD = re.compile(r"(?:\\(?:[ux][0-9a-fA-F]{0,3})?|%[0-9a-fA-F]?|\ufffd)*\Z")
_ESCAPE_TAIL = re.compile(r"""\\*(?:["'/nrt]|[ux]?[0-9a-fA-F]{0,4})""")


class _Match(NamedTuple):
    """Where the secret called `name` appears in a text."""

    start: int
    end: int
    name: str


class _PartialSecret(NamedTuple):
    """The end of a text, which more text could complete to a secret."""

    start: int
    revealed: int  # how many characters of the secret are in the text


class _Haystack(NamedTuple):
    """One view of a text, with the spellings to search for in that view."""

    view: TextView
    names: Mapping[str, str]  # the name of a secret, by the spelling to look for


class RedactedChunk(NamedTuple):
    """A chunk of a stream, split into what is safe to write and what must wait."""

    redacted: str
    held: str  # may be the start of a secret, so the caller puts it before the next chunk


class Redactor:
    """Replaces secrets with masks in texts, files, records and streams."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._search = _SecretSearch(secrets)

    @property
    def has_secrets(self) -> bool:
        return bool(self._secrets)

    def with_secrets(self, secrets: Mapping[str, str]) -> "Redactor":
        """A new redactor that also masks `secrets`."""
        return Redactor({**self._secrets, **secrets})

    def text(self, text: str) -> str:
        """`text` with each secret replaced by its mask."""
        if not self._secrets:
            return text
        return self._without_cut_secrets(_masked(text, self._search.find(text)))

    def content(self, data: bytes) -> bytes:
        """Like `text`, for a file's content. Bytes that are not UTF-8 stay as they are."""
        text = self.text(data.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")

    def _without_cut_secrets(self, text: str) -> str:
        """Remove the parts of a secret that truncation left on either side of a cut mark."""
        marks = CUT_MARK.findall(text)
        if not marks:
            return text
        pieces = CUT_MARK.split(text)
        for index in range(len(marks)):
            before = pieces[index].rstrip("\ufffd")
            after = pieces[index + 1].lstrip("\ufffd")
            ending = self._search.trailing_part(before)
            pieces[index] = before[: ending.start] if ending.revealed else before
            pieces[index + 1] = after[self._search.leading_part_length(after) :]
        return "".join(piece + mark for piece, mark in zip(pieces, [*marks, ""], strict=True))

    def value(self, value: T) -> T:
        """A redacted copy of a record or a JSON value, or `value` itself if no secret is set."""
        if not self._secrets:
            return value
        return cast(T, self._redacted(value))

    def _redacted(self, value: object) -> object:
        if isinstance(value, Enum):  # defined by the runner, and must keep its type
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
        """A record's numeric fields are the runner's counts and times, so they are not masked."""
        return {
            name: self._redacted(value)
            for name, value in fields.items()
            if not isinstance(value, int | float)
        }

    def redact_chunk(self, text: str) -> RedactedChunk:
        """Redact the part of a stream's `text` that no later chunk can turn into a secret."""
        if not self._secrets:
            return RedactedChunk(text, "")
        found = self._search.find(text)
        end = self._search.trailing_part(text).start
        for each in found:
            if each.start < end < each.end:
                # A secret that overlaps itself can repeat for ever, and must not all be held.
                is_endless = end - each.start > self._search.max_span
                end = each.end if is_endless else each.start
        certain = [each for each in found if each.end <= end]
        return RedactedChunk(self._without_cut_secrets(_masked(text[:end], certain)), text[end:])

    def flush(self, held: str) -> str:
        """What to write for the text that `redact_chunk` held back, once the stream has ended."""
        if not held:
            return ""
        text = self.text(held)
        ending = self._search.trailing_part(text)
        if ending.revealed <= _HARMLESS_LENGTH:
            return text
        return text[: ending.start] + "[…]"


def _masked(text: str, found: Sequence[_Match]) -> str:
    pieces = []
    position = 0
    for each in found:
        pieces += [text[position : each.start], mask(each.name)]
        position = each.end
    return "".join([*pieces, text[position:]])


MASK = re.compile(r"\[secret \w+\]")  # finds what `mask` gives


def mask(name: str) -> str:
    """What stands in the records in place of the secret called `name`."""
    return f"[secret {name}]"


class _SecretSearch:
    """Finds whole secrets in a text, and parts of secrets at its start or end."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._plain: dict[str, str] = {}
        self._base64: dict[str, str] = {}
        for name, secret in secrets.items():
            self._plain |= dict.fromkeys(_plain_spellings(secret), name)
            self._base64 |= dict.fromkeys(_base64_spellings(secret), name)
        lengths = [len(spelling) for spelling in self._plain | self._base64]
        self._shortest = min(lengths, default=0)
        # The most characters that one secret can take up in a text, however it is escaped.
        self.max_span = max(lengths, default=0) * _MAX_ESCAPE_LENGTH

    def find(self, text: str) -> list[_Match]:
        """The secrets in `text`, in order and without overlaps."""
        if len(text) < self._shortest:
            return []
        found: list[_Match] = []
        for view, names in self._haystacks(text):
            for spelling, name in names.items():
                start = view.text.find(spelling)
                while start >= 0:
                    end = start + len(spelling)
                    found.append(_Match(*view.original_span(Span(start, end)), name))
                    start = view.text.find(spelling, end)
        return _without_overlaps(found)

    def trailing_part(self, text: str) -> _PartialSecret:
        """The longest suffix of `text` that may be the start of a secret. It may be empty."""
        skipped = max(0, len(text) - self.max_span)
        start = len(text)
        most_revealed = 0
        for view, names in self._haystacks(text[skipped:]):
            end = len(view.text)
            whole = _before_unfinished_escape(view.text)
            revealed = max(_overlap_length(whole, spelling) for spelling in names)
            first = len(whole) - revealed
            if whole != view.text:  # the secret itself may hold what looks like an escape
                literal = max(_overlap_length(view.text, spelling) for spelling in names)
                first = min(first, end - literal)
                revealed = max(revealed, literal)
            if first < end:
                start = min(start, skipped + view.original_span(Span(first, end)).start)
                most_revealed = max(most_revealed, revealed)
        return _PartialSecret(start, most_revealed)

    def leading_part_length(self, text: str) -> int:
        """The length of the longest prefix of `text` that may be the end of a secret."""
        longest = self._leading_part_length(text[: self.max_span], shortest=1)
        # The text may start in the middle of an escape, which then cannot be read.
        broken = _ESCAPE_TAIL.match(text[:_MAX_ESCAPE_LENGTH])
        assert broken
        for skipped in range(1, broken.end() + 1):
            length = self._leading_part_length(
                text[skipped : self.max_span], shortest=_HARMLESS_LENGTH + 1
            )
            if length:
                longest = max(longest, skipped + length)
        return longest

    def _leading_part_length(self, text: str, shortest: int) -> int:
        longest = 0
        for view, names in self._haystacks(text):
            revealed = max(_overlap_length(spelling, view.text) for spelling in names)
            if revealed >= shortest:
                longest = max(longest, view.original_span(Span(0, revealed)).end)
        return longest

    def _haystacks(self, text: str) -> Iterator[_Haystack]:
        for view in unescaped_views(text):
            yield _Haystack(view, self._plain)
            yield _Haystack(without_line_breaks(view), self._base64)


def _before_unfinished_escape(text: str) -> str:
    unfinished = _ESCAPE_HEAD.search(text, max(0, len(text) - _MAX_ESCAPE_LENGTH))
    assert unfinished
    return text[: unfinished.start()]


def _overlap_length(left: str, right: str) -> int:
    """The length of the longest suffix of `left` that is also a prefix of `right`."""
    if not right:
        return 0
    start = left.find(right[0], max(0, len(left) - len(right)))
    while start >= 0:
        if right.startswith(left[start:]):
            return len(left) - start
        start = left.find(right[0], start + 1)
    return 0


def _without_overlaps(found: list[_Match]) -> list[_Match]:
    """Join overlapping matches of one secret, and trim a match that overlaps another secret."""
    kept: list[_Match] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
        elif each.end <= kept[-1].end:
            continue
        elif each.name == kept[-1].name:
            kept[-1] = _Match(kept[-1].start, each.end, each.name)
        else:
            kept.append(_Match(kept[-1].end, each.end, each.name))
    return kept


def _plain_spellings(secret: str) -> set[str]:
    """Every way in which `secret`, or one of its long lines, may read in an unescaped text."""
    lines = [line.strip() for line in secret.splitlines()]
    shortest = MIN_SECRET_LENGTH if len(lines) == 1 else _MIN_LINE_LENGTH
    parts = {secret, _trimmed(secret), *(line for line in lines if len(line) >= shortest)}
    encodings = set()
    for part in parts:
        encodings |= _encodings(part)
        encodings |= _encodings(part.replace(" ", "+"))
    found = set(encodings)
    # Whatever looks like an escape in the secret itself is undone together with real escapes.
    for encoding in encodings:
        found.update(
            each.text for each in unescaped_views(encoding) if len(each.text) >= MIN_SECRET_LENGTH
        )
    return found


def _base64_spellings(secret: str) -> set[str]:
    """The Base64 of `secret` alone, and of `secret` at each byte offset within a longer text."""
    found = {b64encode(_bytes(secret)).decode().rstrip("=")}
    raw = _bytes(_trimmed(secret))
    for offset in range(_BASE64_GROUP_BYTES):
        digits = b64encode(bytes(offset) + raw).decode()
        # A digit at either end may hold bits of the surrounding text, so it is left out.
        first = math.ceil(offset * _BASE64_GROUP_DIGITS / _BASE64_GROUP_BYTES)
        end = (offset + len(raw)) * _BASE64_GROUP_DIGITS // _BASE64_GROUP_BYTES
        found.add(digits[first:end])
    return found | {digits.translate(_URL_SAFE) for digits in found}


def _encodings(text: str) -> set[str]:
    """What unescaping leaves of `text`, for each encoding that a program may have used."""
    raw = _bytes(text)
    return {
        text,
        raw.decode(errors="replace"),  # as in a log file
        raw.decode("latin-1"),  # a URL escapes each byte
        "".join(map(_utf16_units, text)),  # JSON escapes each half of a surrogate pair
        repr(text)[1:-1],
    }


def _utf16_units(character: str) -> str:
    units = character.encode("utf-16-be", errors="surrogatepass")
    return "".join(chr(int.from_bytes(units[at : at + 2])) for at in range(0, len(units), 2))


def _trimmed(secret: str) -> str:
    """A secret that was read from a file ends in a newline, which many programs drop."""
    trimmed = secret.strip()
    return trimmed if len(trimmed) >= MIN_SECRET_LENGTH else secret


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
