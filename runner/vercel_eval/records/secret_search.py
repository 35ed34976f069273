"""Finds secrets in a text: whole ones, and the pieces that the text's ends have cut off.

The text is decoded and searched for a few fixed strings. One pattern for all the spellings of a
private key would take seconds to compile, and as long again for each megabyte.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from vercel_eval.records.readings import Reading, Span, unescaped, unwrapped
from vercel_eval.records.spellings import base64_spellings, plain_spellings

HARMLESS = 3  # characters of a secret that give nothing away
_MAX_ESCAPE = 16  # the length of one character that was escaped several times
# U+FFFD is what a cut leaves of a character with several bytes.
_ESCAPE_START = re.compile(r"(?:\\(?:[ux][0-9a-fA-F]{0,3})?|%[0-9a-fA-F]?|\ufffd)*\Z")
_ESCAPE_END = re.compile(r"""\\*(?:["'/nrt]|[ux]?[0-9a-fA-F]{0,4})""")


class Found(NamedTuple):
    start: int
    end: int
    name: str


class Ending(NamedTuple):
    """The end of a text, which more text could turn into a secret."""

    start: int
    revealed: int  # how many characters of the secret it holds


class _Haystack(NamedTuple):
    reading: Reading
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
        self.reach = max(lengths, default=0) * _MAX_ESCAPE  # no secret takes up more of a text

    def find(self, text: str) -> list[Found]:
        """The secrets in `text`, in order. None of them overlap."""
        if len(text) < self._shortest:
            return []
        found: list[Found] = []
        for reading, names in self._haystacks(text):
            for spelling, name in names.items():
                start = reading.text.find(spelling)
                while start >= 0:
                    end = start + len(spelling)
                    found.append(Found(*reading.in_original(Span(start, end)), name))
                    start = reading.text.find(spelling, end)
        return _without_overlaps(found)

    def ending(self, text: str) -> Ending:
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
        return Ending(start, most_revealed)

    def remainder(self, text: str) -> int:
        """The length of the longest start of `text` that may be the end of a secret."""
        longest = self._remainder(text[: self.reach], shortest=1)
        # The text may start in the middle of an escape, which then cannot be read.
        broken = _ESCAPE_END.match(text[:_MAX_ESCAPE])
        assert broken
        for skipped in range(1, broken.end() + 1):
            length = self._remainder(text[skipped : self.reach], shortest=HARMLESS + 1)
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
        for reading in unescaped(text):
            yield _Haystack(reading, self._plain)
            yield _Haystack(unwrapped(reading), self._base64)


def _before_unfinished_escape(text: str) -> str:
    unfinished = _ESCAPE_START.search(text, max(0, len(text) - _MAX_ESCAPE))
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


def _without_overlaps(found: list[Found]) -> list[Found]:
    """Overlapping finds of one secret become one. Another secret keeps what sticks out."""
    kept: list[Found] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
        elif each.end <= kept[-1].end:
            continue
        elif each.name == kept[-1].name:
            kept[-1] = Found(kept[-1].start, each.end, each.name)
        else:
            kept.append(Found(kept[-1].end, each.end, each.name))
    return kept
