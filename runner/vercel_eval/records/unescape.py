"""Undoes a text's escapes or line breaks, and maps positions back to the original text."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

# Enough layers of escaping for a URL in a JSON result, in a message, in a log of JSON lines.
_MAX_LAYERS = 4
_ESCAPE = re.compile(r"""(\\(?:["'/\\$`bfnrt]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})|%[0-9a-fA-F]{2})""")
_LINE_BREAK = re.compile(r"([\r\n][ \t]*)")  # with the next line's indentation
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class Span(NamedTuple):
    start: int
    end: int


class _Offsets(NamedTuple):
    """Where each piece of a text starts, before and after decoding. Odd pieces were replaced."""

    before: list[int]
    after: list[int]


@dataclass(frozen=True)
class TextView:
    """A text in which secrets are searched for. This base class is the original, undecoded."""

    text: str

    def original_span(self, span: Span) -> Span:
        """The part of the original text that became `span`, which must not be empty."""
        return span


@dataclass(frozen=True)
class _DecodedView(TextView):
    """`source`, with each match of `replaced` passed through `replacement`."""

    source: TextView
    replaced: re.Pattern[str]
    replacement: Callable[[str], str]

    def original_span(self, span: Span) -> Span:
        first = self._source_span(span.start)
        last = self._source_span(span.end - 1)
        return self.source.original_span(Span(first.start, last.end))

    def _source_span(self, index: int) -> Span:
        before, after = self._offsets
        piece = bisect_right(after, index) - 1
        if piece % 2:
            return Span(before[piece], before[piece + 1])
        start = before[piece] + index - after[piece]
        return Span(start, start + 1)

    @cached_property
    def _offsets(self) -> _Offsets:
        """Computed on demand, since most texts hold no secret."""
        pieces = self.replaced.split(self.source.text)
        before = list(accumulate(map(len, pieces), initial=0))
        pieces[1::2] = map(self.replacement, pieces[1::2])
        return _Offsets(before, after=list(accumulate(map(len, pieces), initial=0)))


def unescaped_views(text: str) -> Iterator[TextView]:
    """`text` as it is, and then with one more layer of URL and JSON escapes undone each time.

    Each escape gives one character, so UTF-8 bytes and halves of surrogate pairs stay apart.
    """
    view = TextView(text)
    yield view
    for _ in range(_MAX_LAYERS):
        if "\\" not in view.text and "%" not in view.text:  # far quicker than the pattern
            return
        pieces = _ESCAPE.split(view.text)
        if len(pieces) == 1:
            return
        pieces[1::2] = map(_unescape, pieces[1::2])
        view = _DecodedView("".join(pieces), view, _ESCAPE, _unescape)
        yield view


def without_line_breaks(view: TextView) -> TextView:
    """`view` without its line breaks."""
    text = _LINE_BREAK.sub("", view.text)
    if len(text) == len(view.text):
        return view
    return _DecodedView(text, view, _LINE_BREAK, lambda line_break: "")


@lru_cache(maxsize=4096)
def _unescape(escape: str) -> str:
    if escape.startswith(("%", "\\u", "\\x")):
        return chr(int(escape.lstrip("%\\ux"), 16))
    return _CONTROLS.get(escape[1], escape[1])
