"""The lines of detail on the HTML page, and how they are cut down to size."""

from collections.abc import Iterable
from typing import NamedTuple

from vercel_eval.text import clip, printable

_MAX_LABEL = 120
_MAX_TEXT = 4000
_MIN_LINES_IN_BUDGET = 6  # no one text gets more than this share of the room
_OVERHEAD = 20  # characters that a line takes besides its label and its text


class Line(NamedTuple):
    style: str  # a class in page.css
    label: str
    text: str


def note(text: str) -> Line:
    """A remark of the report's own."""
    return Line("note", "", text)


def fit_lines(lines: Iterable[Line], room: int) -> list[Line]:
    """`lines`, made printable and cut to about `room` characters.

    The cut is in the middle, because a trial's last words matter as much as its first.
    """
    limit = min(_MAX_TEXT, room // _MIN_LINES_IN_BUDGET)
    clipped = [_clipped(line, limit) for line in lines]
    sizes = [len(line.label) + len(line.text) + _OVERHEAD for line in clipped]
    if sum(sizes) <= room:
        return clipped
    kept = _kept_at_each_end(sizes, room)
    left_out = len(clipped) - 2 * kept
    if left_out <= 0:
        return clipped
    return [*clipped[:kept], note(f"… {left_out} more in the run's folder …"), *clipped[-kept:]]


def _clipped(line: Line, limit: int) -> Line:
    label = printable(clip(line.label, _MAX_LABEL))
    return Line(line.style, label, printable(clip(line.text, limit)))


def _kept_at_each_end(sizes: list[int], room: int) -> int:
    """How many lines from the start, with as many from the end, fit in `room`. At least one."""
    kept = 0
    for first, last in zip(sizes, reversed(sizes), strict=True):
        room -= first + last
        if room <= 0:
            break
        kept += 1
    return max(kept, 1)
