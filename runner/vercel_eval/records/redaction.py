"""What a secret looks like in a text whose escapes `readings` has undone."""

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

MIN_SECRET_LENGTH = 6  # a shorter one would match ordinary words, and so garble the records
_MIN_LINE_LENGTH = (
    16  # shorter lines of a secret with several, such as `}` in a key file, are no secret
)
_BASE64_GROUP = 3  # bytes
_BASE64_DIGITS = 4  # for each group
_URL_SAFE = str.maketrans("+/", "-_")


def plain_spellings(secret: str) -> set[str]:
    """`secret` and each of its long lines, in every shape that unescaping may leave them in."""
    lines = [line.strip() for line in secret.splitlines()]
    shortest = MIN_SECRET_LENGTH if len(lines) == 1 else _MIN_LINE_LENGTH
    parts = {secret, _trimmed(secret), *(line for line in lines if len(line) >= shortest)}
    shapes = set()
    for part in parts:
        shapes |= _encodings(part)
        shapes |= _encodings(part.replace(" ", "+"))
    found = set(shapes)
    # Whatever looks like an escape in the secret itself is undone together with the real ones.
    for shape in shapes:
        found.update(
            each.text for each in unescaped_views(shape) if len(each.text) >= MIN_SECRET_LENGTH
        )
    return found


def base64_spellings(secret: str) -> set[str]:
    """The Base64 of `secret` alone, and the digits that it gives wherever it stands in a text."""
    found = {b64encode(_bytes(secret)).decode().rstrip("=")}
    raw = _bytes(_trimmed(secret))
    for offset in range(_BASE64_GROUP):
        digits = b64encode(bytes(offset) + raw).decode()
        # A digit at either end may also hold bits of a neighbour, so it cannot be known.
        first = math.ceil(offset * _BASE64_DIGITS / _BASE64_GROUP)
        end = (offset + len(raw)) * _BASE64_DIGITS // _BASE64_GROUP
        found.add(digits[first:end])
    return found | {digits.translate(_URL_SAFE) for digits in found}


def _encodings(text: str) -> set[str]:
    raw = _bytes(text)
    return {
        text,
        raw.decode(errors="replace"),  # as a log has it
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


_HARMLESS_LENGTH = 3  # characters of a secret that give nothing away
_MAX_ESCAPE_LENGTH = 16  # the length of one character that was escaped several times
# U+FFFD is what a cut leaves of a character with several bytes.
_ESCAPE_START = re.compile(r"(?:\\(?:[ux][0-9a-fA-F]{0,3})?|%[0-9a-fA-F]?|\ufffd)*\Z")
_ESCAPE_END = re.compile(r"""\\*(?:["'/nrt]|[ux]?[0-9a-fA-F]{0,4})""")


class _Match(NamedTuple):
    start: int
    end: int
    name: str


class _PartialSecret(NamedTuple):
    """The end of a text, which more text could turn into a secret."""

    start: int
    revealed: int  # how many characters of the secret it holds


class _Haystack(NamedTuple):
    reading: TextView
    names: Mapping[str, str]  # the name of a secret, by the spelling to look for


class SecretSearch:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._plain: dict[str, str] = {}
        self._base64: dict[str, str] = {}
        for name, secret in secrets.items():
            self._plain |= dict.fromkeys(plain_spellings(secret), name)
            self._base64 |= dict.fromkeys(base64_spellings(secret), name)
        lengths = [len(spelling) for spelling in self._plain | self._base64]
        self._shortest = min(lengths, default=0)
        self.reach = (
            max(lengths, default=0) * _MAX_ESCAPE_LENGTH
        )  # no secret takes up more of a text

    def find(self, text: str) -> list[_Match]:
        """The secrets in `text`, in order. None of them overlap."""
        if len(text) < self._shortest:
            return []
        found: list[_Match] = []
        for reading, names in self._haystacks(text):
            for spelling, name in names.items():
                start = reading.text.find(spelling)
                while start >= 0:
                    end = start + len(spelling)
                    found.append(_Match(*reading.in_original(Span(start, end)), name))
                    start = reading.text.find(spelling, end)
        return _without_overlaps(found)

    def ending(self, text: str) -> _PartialSecret:
        """The longest end of `text` that may be the start of a secret. It may be empty."""
        skipped = max(0, len(text) - self.reach)
        start = len(text)
        most_revealed = 0
        for reading, names in self._haystacks(text[skipped:]):
            end = len(reading.text)
            whole = _before_unfinished_escape(reading.text)
            revealed = max(_overlap(whole, spelling) for spelling in names)
            first = len(whole) - revealed
            if whole != reading.text:  # the secret itself may hold what looks like an escape
                literal = max(_overlap(reading.text, spelling) for spelling in names)
                first = min(first, end - literal)
                revealed = max(revealed, literal)
            if first < end:
                start = min(start, skipped + reading.in_original(Span(first, end)).start)
                most_revealed = max(most_revealed, revealed)
        return _PartialSecret(start, most_revealed)

    def remainder(self, text: str) -> int:
        """The length of the longest start of `text` that may be the end of a secret."""
        longest = self._remainder(text[: self.reach], shortest=1)
        # The text may start in the middle of an escape, which then cannot be read.
        broken = _ESCAPE_END.match(text[:_MAX_ESCAPE_LENGTH])
        assert broken
        for skipped in range(1, broken.end() + 1):
            length = self._remainder(text[skipped : self.reach], shortest=_HARMLESS_LENGTH + 1)
            if length:
                longest = max(longest, skipped + length)
        return longest

    def _remainder(self, text: str, shortest: int) -> int:
        longest = 0
        for reading, names in self._haystacks(text):
            revealed = max(_overlap(spelling, reading.text) for spelling in names)
            if revealed >= shortest:
                longest = max(longest, reading.in_original(Span(0, revealed)).end)
        return longest

    def _haystacks(self, text: str) -> Iterator[_Haystack]:
        for reading in unescaped_views(text):
            yield _Haystack(reading, self._plain)
            yield _Haystack(without_line_breaks(reading), self._base64)


def _before_unfinished_escape(text: str) -> str:
    unfinished = _ESCAPE_START.search(text, max(0, len(text) - _MAX_ESCAPE_LENGTH))
    assert unfinished
    return text[: unfinished.start()]


def _overlap(left: str, right: str) -> int:
    """The length of the longest end of `left` that is also the start of `right`."""
    if not right:
        return 0
    start = left.find(right[0], max(0, len(left) - len(right)))
    while start >= 0:
        if right.startswith(left[start:]):
            return len(left) - start
        start = left.find(right[0], start + 1)
    return 0


def _without_overlaps(found: list[_Match]) -> list[_Match]:
    """Overlapping finds of one secret become one. Another secret keeps what sticks out."""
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


T = TypeVar("T")


class RedactedChunk(NamedTuple):
    """A stream's text so far."""

    redacted: str
    held: str  # it may be the start of a secret, so it belongs in front of the next chunk


class Redactor:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._search = SecretSearch(secrets)

    def with_secrets(self, secrets: Mapping[str, str]) -> "Redactor":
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
        marks = CUT_MARK.findall(text)
        if not marks:
            return text
        pieces = CUT_MARK.split(text)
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

    def redact_chunk(self, text: str) -> RedactedChunk:
        """Redact as much of a stream's `text` as is certain, whatever follows."""
        if not self._secrets:
            return RedactedChunk(text, "")
        found = self._search.find(text)
        end = self._search.ending(text).start
        for each in found:
            if each.start < end < each.end:
                # A secret that overlaps itself can repeat for ever, and must not all be held.
                is_endless = end - each.start > self._search.reach
                end = each.end if is_endless else each.start
        certain = [each for each in found if each.end <= end]
        return RedactedChunk(self._without_pieces(_masked(text[:end], certain)), text[end:])

    def flush(self, held: str) -> str:
        """What to write for the text that `settle` held back, once the stream has ended."""
        if not held:
            return ""
        text = self.text(held)
        ending = self._search.ending(text)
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


def mask(name: str) -> str:
    """What stands in the records in place of the secret called `name`."""
    return f"[secret {name}]"
