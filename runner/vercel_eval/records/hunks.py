"""The hunks of a unified diff between two texts, found in bounded time whatever the texts are."""

from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from typing import NamedTuple

_CONTEXT = 3  # unchanged lines around a change, as in Git
# The best alignment takes one bit of memory for each pair of lines. Past this many pairs a search
# is made that is quick for few edits, and past that many edits all lines count as replaced.
_MAX_PAIRS = 10**8
_MAX_EDITS = 2000
_MAX_LINES = 10**6  # of both texts; more are not aligned, since each line takes 100 bytes of memory


class _Edit(NamedTuple):
    """A range of old lines, and the range of new lines that replaces it."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def hunk_lines(before: bytes, after: bytes) -> Iterator[bytes]:
    """The lines of the hunks, each with its newline. There are none if the texts are equal."""
    if before == after:
        return
    counts = _line_count(before), _line_count(after)
    if 0 in counts or sum(counts) > _MAX_LINES:
        yield f"@@ -{_range(0, counts[0])} +{_range(0, counts[1])} @@\n".encode()
        yield from _marked(b"-", BytesIO(before))
        yield from _marked(b"+", BytesIO(after))
        return
    old, new = BytesIO(before).readlines(), BytesIO(after).readlines()
    for edits in _grouped(_edits(old, new)):
        leading = min(_CONTEXT, edits[0].old_start)
        trailing = min(_CONTEXT, len(old) - edits[-1].old_end)
        position, end = edits[0].old_start - leading, edits[-1].old_end + trailing
        new_range = _range(edits[0].new_start - leading, edits[-1].new_end + trailing)
        yield f"@@ -{_range(position, end)} +{new_range} @@\n".encode()
        for edit in edits:
            yield from _marked(b" ", old[position : edit.old_start])
            yield from _marked(b"-", old[edit.old_start : edit.old_end])
            yield from _marked(b"+", new[edit.new_start : edit.new_end])
            position = edit.old_end
        yield from _marked(b" ", old[position:end])


def _line_count(text: bytes) -> int:
    """Only a newline ends a line, where `splitlines` would also take a lone carriage return."""
    lacks_the_last = bool(text) and not text.endswith(b"\n")
    return text.count(b"\n") + lacks_the_last


def _edits(old: Sequence[bytes], new: Sequence[bytes]) -> list[_Edit]:
    from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix  # slow to import

    # The library compares hashes, which two lines may share. No two lines share a number.
    numbers: dict[bytes, int] = {}
    was, now = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
    start = Prefix.similarity(was, now)
    end = Postfix.similarity(was[start:], now[start:])
    if (len(was) - start - end) * (len(now) - start - end) <= _MAX_PAIRS:
        opcodes = Indel.opcodes(was, now)
    elif Levenshtein.distance(was, now, score_cutoff=_MAX_EDITS) <= _MAX_EDITS:
        opcodes = Levenshtein.opcodes(was, now, score_hint=_MAX_EDITS)
    else:
        return [_Edit(start, len(old) - end, start, len(new) - end)]
    edits: list[_Edit] = []
    for each in opcodes:
        if each.tag == "equal":
            continue
        edit = _Edit(each.src_start, each.src_end, each.dest_start, each.dest_end)
        if edits and edits[-1].old_end == edit.old_start:
            edit = edits.pop()._replace(old_end=edit.old_end, new_end=edit.new_end)
        edits.append(edit)
    return edits


def _grouped(edits: Sequence[_Edit]) -> list[list[_Edit]]:
    """Edits whose context lines would touch share a hunk."""
    groups: list[list[_Edit]] = []
    for edit in edits:
        if not groups or edit.old_start - groups[-1][-1].old_end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(edit)
    return groups


def _range(start: int, end: int) -> str:
    """An empty range is named by the line before it."""
    count = end - start
    return str(end) if count == 1 else f"{start + 1 if count else start},{count}"


def _marked(sign: bytes, lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in lines:
        if line.endswith(b"\n"):
            yield sign + line
        else:
            yield sign + line + b"\n"
            yield b"\\ No newline at end of file\n"
