"""Reads a text with its escapes or line breaks undone, and finds the way back to the original."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

# Enough for a URL in a tool's JSON result, in a message, in a log of JSON lines.
_MAX_LAYERS = 4
_ESCAPE = re.compile(r"""(\\(?:["'/\\$`bfnrt]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})|%[0-9a-fA-F]{2})""")
_LINE_BREAK = re.compile(r"([\r\n][ \t]*)")  # with the next line's indentation
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class Span(NamedTuple):
    start: int
    end: int


class _Offsets(NamedTuple):
    """Where each piece of a text starts. Every second piece is one that was replaced."""

    before: list[int]
    after: list[int]


@dataclass(frozen=True)
class TextView:
    """The original text. Its subclass is what decoding makes of it."""

    text: str

    def in_original(self, span: Span) -> Span:
        """The part of the original text from which `span`, which is not empty, was read."""
        return span


@dataclass(frozen=True)
class _DecodedView(TextView):
    source: TextView
    replaced: re.Pattern[str]
    replacement: Callable[[str], str]

    def in_original(self, span: Span) -> Span:
        first = self._in_source(span.start)
        last = self._in_source(span.end - 1)
        return self.source.in_original(Span(first.start, last.end))

    def _in_source(self, index: int) -> Span:
        before, after = self._offsets
        piece = bisect_right(after, index) - 1
        if piece % 2:
            return Span(before[piece], before[piece + 1])
        start = before[piece] + index - after[piece]
        return Span(start, start + 1)

    @cached_property
    def _offsets(self) -> _Offsets:
        """Worked out on demand, since most texts hold no secret."""
        pieces = self.replaced.split(self.source.text)
        before = list(accumulate(map(len, pieces), initial=0))
        pieces[1::2] = map(self.replacement, pieces[1::2])
        return _Offsets(before, after=list(accumulate(map(len, pieces), initial=0)))


def unescaped_views(text: str) -> Iterator[TextView]:
    """`text` as it is, and then with one more layer of URL and JSON escapes undone each time.

    Each escape gives one character, so UTF-8 bytes and halves of surrogate pairs stay apart.
    """
    reading = TextView(text)
    yield reading
    for _ in range(_MAX_LAYERS):
        if "\\" not in reading.text and "%" not in reading.text:  # far quicker than the pattern
            return
        pieces = _ESCAPE.split(reading.text)
        if len(pieces) == 1:
            return
        pieces[1::2] = map(_unescape, pieces[1::2])
        reading = _DecodedView("".join(pieces), reading, _ESCAPE, _unescape)
        yield reading


def without_line_breaks(reading: TextView) -> TextView:
    """`reading` without its line breaks."""
    text = _LINE_BREAK.sub("", reading.text)
    if len(text) == len(reading.text):
        return reading
    return _DecodedView(text, reading, _LINE_BREAK, lambda line_break: "")


@lru_cache(maxsize=4096)
def _unescape(escape: str) -> str:
    if escape.startswith(("%", "\\u", "\\x")):
        return chr(int(escape.lstrip("%\\ux"), 16))
    return _CONTROLS.get(escape[1], escape[1])
