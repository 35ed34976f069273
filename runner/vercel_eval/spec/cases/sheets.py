"""Reads a CSV or TSV file as spreadsheets save it, which may have title lines above the header."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.text import brief

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 20  # above the header; lower lines are data, and are not searched
_MAX_HEADER = 2**16  # characters of a line that are examined; within `csv`'s default field limit
_MAX_CELL = 2**30  # in effect no limit, since the file's size is limited already


class Record(NamedTuple):
    line: int  # the line on which the row starts
    cells: dict[str, str]  # by the name of each column's var


class _Header(NamedTuple):
    known_vars: int  # how many of its cells name a var of the spec
    width: int
    line: int
    separator: str


def normalized_name(heading: str) -> str:
    """The name without its letter case and its spaces: `Capital City` is `capital_city`."""
    return re.sub(r"[\s_-]+", "_", heading.strip()).lower()


@dataclass
class Sheet:
    """One CSV or TSV file. The header is the line that names the most of the vars in `names`."""

    path: Path
    text: str
    names: Collection[str]

    def __post_init__(self) -> None:
        self._by_plain_name = {normalized_name(name): name for name in sorted(self.names)}
        self._lines = self.text.split("\n")
        declared = re.fullmatch(r'"?sep=(.)"?', self._lines[0])  # Excel's separator line
        if declared:
            self._lines[0] = ""
        self._header = self._find_header(declared[1] if declared else _SEPARATORS)
        self.separator = self._header.separator

    def records(self) -> Iterator[Record]:
        """The rows below the header. Raises `SpecError`."""
        if "\0" in self.text:
            raise self._error_at(1, "the file is not UTF-8 text", "save it as UTF-8")
        rows = self._rows()
        first = next(rows, None)
        if first is None:
            return
        top, headings = first
        named = self._columns(top, headings)
        width = max(named) + 1
        for line, cells in rows:
            for index, cell in enumerate(cells):
                if cell and index not in named:
                    hint = (
                        f"line {top} must name the columns, "
                        "and a cell that holds the separator needs quotes"
                    )
                    raise self._error_at(line, f"column {index + 1} has a value but no name", hint)
            if len(cells) < width:
                why = f"this row has {len(cells)} cells, and the header on line {top} has {width}"
                raise self._error_at(line, why)
            if list(map(normalized_name, cells)) == list(map(normalized_name, headings)):
                raise self._error_at(line, "this row repeats the header", "remove it")
            yield Record(line, {name: cells[index] for index, name in named.items()})

    def _find_header(self, separators: str) -> _Header:
        """The first line, unless a later one names more vars, or as many and is wider."""
        filled = (each for each in enumerate(self._lines, 1) if re.search(r"\w", each[1]))
        best = None
        for line, text in islice(filled, _MAX_TITLE_LINES + 1):
            readings = (self._as_header(line, text, separator) for separator in separators)
            candidate = max(readings, key=lambda reading: (reading.known_vars, reading.width))
            if best is None or _is_better_header(best, candidate):
                best = candidate
        return best or _Header(0, 0, 1, separators[0])

    def _as_header(self, line: int, text: str, separator: str) -> _Header:
        reader = csv.reader([text[:_MAX_HEADER]], delimiter=separator, skipinitialspace=True)
        headings = [normalized_name(cell) for cell in next(reader) if cell.strip()]
        known_vars = len(self._by_plain_name.keys() & headings)
        return _Header(known_vars, len(headings), line, separator)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, from the header on, with its line."""
        skipped = self._header.line - 1
        csv.field_size_limit(_MAX_CELL)
        text = "\n".join(self._lines[skipped:])
        read = partial(csv.reader, delimiter=self.separator, skipinitialspace=True)
        reader = read(io.StringIO(text))
        # Only a strict reader finds a stray quote. It also rejects spaces after a closing quote,
        # so it reads a copy without those spaces, and the cells come from the lenient reader.
        padding = f'" +(?=[\\n{re.escape(self.separator)}]|$)'
        strict_reader = read(io.StringIO(re.sub(padding, '"', text)), strict=True)
        line = skipped + 1
        try:
            for _, cells in zip(strict_reader, reader, strict=False):
                if any(cell.strip() for cell in cells):
                    yield line, list(map(_unpadded, cells))
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            hint = 'write a quote inside a quoted cell as ""'
            raise self._error_at(line, f"invalid CSV: {error}", hint) from None

    def _columns(self, line: int, headings: list[str]) -> dict[int, str]:
        """The var of each column that has a heading."""
        named: dict[int, str] = {}
        for index, heading in enumerate(headings):
            if not heading:
                continue
            name = self._var_of(heading.strip())
            if not name.isidentifier():
                hint = "the header must name the columns"
                raise self._error_at(line, f"{brief(heading, 60)} cannot name a var", hint)
            if name in named.values():
                raise self._error_at(line, f"two columns are named `{name}`")
            named[index] = name
        return named

    def _var_of(self, heading: str) -> str:
        """The name of the var that a column with this heading sets."""
        if heading.isidentifier() and heading in self.names:
            return heading
        plain = normalized_name(heading)
        name = self._by_plain_name.get(plain, heading)
        return name if name.isidentifier() else plain

    def _error_at(self, line: int, message: str, hint: str = "") -> SpecError:
        return SpecError(Problem(Location(str(self.path), line), message, hint))


def _is_better_header(upper: _Header, lower: _Header) -> bool:
    """Whether the line `lower` is the header, which makes the line `upper` a title."""
    return lower.known_vars > 0 and (lower.known_vars, lower.width) > (
        upper.known_vars,
        upper.width,
    )


def _unpadded(cell: str) -> str:
    """`cell` without surrounding spaces. A cell of several lines may be code, and keeps them."""
    return cell if "\n" in cell.strip() else cell.strip()
