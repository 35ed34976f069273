"""The lines of detail on the HTML page, and how they are cut down to size."""

from collections.abc import Iterable
from typing import NamedTuple

from vercel_eval.text import clip, printable

# In characters, so that a page with thousands of trials still opens quickly.
_MAX_LABEL = 120
_MAX_TEXT = 4000
_LINE_OVERHEAD = 20  # what a line takes in the page's JSON besides its label and its text
_MIN_LINES_IN_BUDGET = 6  # a text is clipped so that at least this many lines fit in a budget
_MAX_SHARED_TEXT = 100_000
_MIN_SHARED_TEXT = 500

INSTRUCTIONS = "system"  # the style of a system prompt, which is long and the same in many trials


class Line(NamedTuple):
    style: str  # a class in page.css
    label: str
    text: str


class SharedTexts:
    """The texts that many trials have, such as prompts. The page holds each of them once."""

    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}

    def index_of(self, text: str) -> int:
        return self._indexes.setdefault(clip(text, _MAX_SHARED_TEXT), len(self._indexes))

    def fitted(self, budget: int) -> list[str]:
        """All the texts, made printable, with the longest cut so that they fit in `budget`."""
        lengths = sorted(map(len, self._indexes), reverse=True)
        while lengths and lengths[-1] * len(lengths) <= budget:
            budget -= lengths.pop()
        if not lengths:
            return [printable(text) for text in self._indexes]
        limit = max(_MIN_SHARED_TEXT, budget // len(lengths))
        return [printable(clip(text, limit)) for text in self._indexes]


def note(text: str) -> Line:
    """A line that the report itself adds, as opposed to text from the run."""
    return Line("note", "", text)


def fit_lines(lines: Iterable[Line], budget: int) -> list[Line]:
    """`lines`, made printable and cut to about `budget` characters.

    The cut is in the middle, because the end of a trial matters as much as its start.
    """
    limit = min(_MAX_TEXT, budget // _MIN_LINES_IN_BUDGET)
    clipped = [_clipped(line, limit) for line in lines]
    sizes = [_size(line) for line in clipped]
    if sum(sizes) <= budget:
        return clipped
    kept = _kept_at_each_end(sizes, budget)
    left_out = len(clipped) - 2 * kept
    if left_out <= 0:
        return clipped
    return [*clipped[:kept], note(f"… {left_out} more in the run's folder …"), *clipped[-kept:]]


def _clipped(line: Line, limit: int) -> Line:
    label = printable(clip(line.label, _MAX_LABEL))
    if line.style == INSTRUCTIONS:  # `SharedTexts` cuts these
        return line._replace(label=label)
    return Line(line.style, label, printable(clip(line.text, limit)))


def _size(line: Line) -> int:
    text = line.text[:_MIN_SHARED_TEXT] if line.style == INSTRUCTIONS else line.text
    return len(line.label) + len(text) + _LINE_OVERHEAD


def _kept_at_each_end(sizes: list[int], budget: int) -> int:
    """How many lines from the start, with as many from the end, fit in `budget`. At least one."""
    kept = 0
    for first, last in zip(sizes, reversed(sizes), strict=True):
        budget -= first + last
        if budget <= 0:
            break
        kept += 1
    return max(kept, 1)
