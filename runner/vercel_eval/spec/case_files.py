"""Reads a file of cases into rows."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.document import Document, read_text
from vercel_eval.spec.pieces import Piece
from vercel_eval.text import brief, parse_json

MAX_BYTES = 32 * 2**20
MAX_CASES = 100_000


@dataclass(frozen=True)
class Row:
    values: Json
    at: Location
    is_text: bool = False  # its values are cells, which take their types from `vars`
    piece: Piece | None = None  # the values with their positions, if they are read from YAML
    id: str | None = None  # if it is not among the values


class _CsvRecord(NamedTuple):
    line: int  # on which it starts
    cells: list[str]


def _refusal(path: Path, line: int, message: str, hint: str = "") -> SpecError:
    return SpecError(Problem(Location(str(path), line), message, hint))


def _records(path: Path, text: str) -> Iterator[_CsvRecord]:
    """Yield each record that is not empty."""
    declared = re.match(r'"?sep=(.)"?\n', text)  # Excel's way to name the separator
    if declared:
        text = "\n" + text[declared.end() :]  # the empty line keeps the line numbers right
    # A var's name holds no separator, so the first one in the header is the file's.
    header = next((line for line in text.split("\n") if re.search(r"\w", line)), "")
    found = re.search(r"(?P<separator>[,;\t|])(?P<space> ?)", header)
    separator = found["separator"] if found else ","
    if declared:
        separator = declared[1]
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        skipinitialspace=bool(found and found["space"]),
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield _CsvRecord(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise _refusal(
            path, line, f"invalid CSV: {error}", 'write a quote inside a quoted cell as ""'
        ) from None


def _column_names(path: Path, header: _CsvRecord) -> list[str]:
    """Return the name of each column, which is empty for one that has none."""
    names = [cell.strip() for cell in header.cells]
    for name in names:
        if not name:
            continue
        if not name.isidentifier():
            hint = "the first row must name the columns"
            raise _refusal(path, header.line, f"{brief(name, 60)} cannot name a var", hint)
        if names.count(name) > 1:
            raise _refusal(path, header.line, f"two columns are named `{name}`")
    return names


def _csv(path: Path, text: str) -> Iterator[Row]:
    records = _records(path, text)
    header = next(records, None)
    if header is None:
        return
    names = _column_names(path, header)
    named = {index: name for index, name in enumerate(names) if name}
    width = max(named) + 1
    for line, cells in records:
        stripped = [cell.strip() for cell in cells]
        for index, cell in enumerate(stripped):
            if cell and index not in named:
                hint = (
                    f"line {header.line} must name the columns, "
                    "and a cell that holds the separator needs quotes"
                )
                raise _refusal(path, line, f"column {index + 1} has a value but no name", hint)
        if len(cells) < width:
            message = (
                f"this row has {len(cells)} cells, and the header on line {header.line} has {width}"
            )
            raise _refusal(path, line, message)
        if stripped == names:
            raise _refusal(path, line, "this row repeats the header", "remove it")
        values = {name: cells[index] for index, name in named.items()}
        yield Row(values, Location(str(path), line), is_text=True)


def _parsed(path: Path, text: str, line: int) -> Json:
    """Parse JSON that starts on `line` of the file."""
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        at = Location(str(path), line + error.lineno - 1, error.colno)
        raise SpecError(Problem(at, f"invalid JSON: {error.msg}")) from None
    except ValueError as error:
        raise _refusal(path, line, f"invalid JSON: {error}") from None


def _jsonl(path: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield Row(_parsed(path, line, number), Location(str(path), number))


def _listed(path: Path, data: Json) -> list[Json]:
    if not isinstance(data, list):
        raise _refusal(path, 1, "a file of cases must hold a list of mappings")
    return data


def _json(path: Path, text: str) -> Iterator[Row]:
    for values in _listed(path, _parsed(path, text, 1)):
        yield Row(values, Location(str(path)))


def _yaml(path: Path, text: str) -> Iterator[Row]:
    document = Document(str(path), text)
    if document.problems:
        raise SpecError(*document.problems)
    for index, values in enumerate(_listed(path, document.data)):
        yield Row(values, document.locate((index,)))


_READERS = {
    ".csv": _csv,
    ".tsv": _csv,
    ".json": _json,
    ".jsonl": _jsonl,
    ".ndjson": _jsonl,
    ".yaml": _yaml,
    ".yml": _yaml,
}


def read_rows(path: Path) -> list[Row]:
    """Return the rows of a file, in the format that its suffix names. Raises `SpecError`."""
    gzipped = path.suffix.lower() == ".gz"
    unpacked = path.with_suffix("") if gzipped else path
    reader = _READERS.get(unpacked.suffix.lower())
    if reader is None:
        message = f"a file of cases must end in one of: {', '.join(_READERS)}"
        raise _refusal(path, 1, message, "any of them may be followed by .gz")
    rows = []
    for row in reader(path, read_text(path, MAX_BYTES, gzipped=gzipped)):
        rows.append(row)
        if len(rows) > MAX_CASES:
            raise SpecError(Problem(row.at, f"past the limit of {MAX_CASES:,} cases"))
    if not rows:
        raise _refusal(path, 1, "the file holds no cases")
    return rows
