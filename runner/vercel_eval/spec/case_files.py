"""Reads a file of cases into rows."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.spec.document import Document, read_text
from vercel_eval.text import brief, parse_json

MAX_BYTES = 32 * 2**20
MAX_CASES = 100_000


@dataclass(frozen=True)
class Row:
    values: Any
    at: Location
    is_text: bool = False  # its values are cells, which take their types from `vars`


def _refusal(path: Path, line: int, message: str, hint: str = "") -> SpecError:
    return SpecError(Problem(Location(str(path), line), message, hint))


def _records(path: Path, text: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line that it starts on."""
    declared = re.match(r'"?sep=(.)"?\n', text)  # Excel's way to name the separator
    text = "\n" + text[declared.end() :] if declared else text
    # A var's name holds no separator, so the first one in the header is the file's.
    header = next((line for line in text.split("\n") if re.search(r"\w", line)), "")
    found = re.search(r"([,;\t|])( ?)", header)
    separator = declared[1] if declared else found[1] if found else ","
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=bool(found and found[2]), strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _refusal(path, line, f"invalid CSV: {error}", 'write a quote inside a quoted cell as ""') from None


def _csv(path: Path, text: str) -> Iterator[Row]:
    records = _records(path, text)
    top, header = next(records, (1, []))
    names = [name.strip() for name in header]
    for name in filter(None, names):
        if not name.isidentifier():
            raise _refusal(path, top, f"{brief(name, 60)} cannot name a var", "the first row must name the columns")
        if names.count(name) > 1:
            raise _refusal(path, top, f"two columns are named `{name}`")
    width = max((index + 1 for index, name in enumerate(names) if name), default=0)
    for line, cells in records:
        stray = [index for index, cell in enumerate(cells) if cell.strip() and not (index < width and names[index])]
        if stray:
            hint = f"line {top} must name the columns, and a cell that holds the separator needs quotes"
            raise _refusal(path, line, f"column {stray[0] + 1} has a value but no name", hint)
        if len(cells) < width:
            raise _refusal(path, line, f"this row has {len(cells)} cells, and the header on line {top} has {width}")
        if [cell.strip() for cell in cells] == names:
            raise _refusal(path, line, "this row repeats the header", "remove it")
        yield Row(
            {name: cell for name, cell in zip(names, cells, strict=False) if name}, Location(str(path), line), True
        )


def _parsed(path: Path, text: str, line: int) -> Any:
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        raise SpecError(
            Problem(Location(str(path), line + error.lineno - 1, error.colno), f"invalid JSON: {error.msg}")
        ) from None
    except ValueError as error:
        raise _refusal(path, line, f"invalid JSON: {error}") from None


def _jsonl(path: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield Row(_parsed(path, line, number), Location(str(path), number))


def _listed(path: Path, data: Any) -> list[Any]:
    if not isinstance(data, list):
        raise _refusal(path, 1, "a file of cases must hold a list of mappings")
    return data


def _json(path: Path, text: str) -> Iterator[Row]:
    return (Row(each, Location(str(path))) for each in _listed(path, _parsed(path, text, 1)))


def _yaml(path: Path, text: str) -> Iterator[Row]:
    document = Document(str(path), text)
    if document.problems:
        raise SpecError(*document.problems)
    return (Row(each, document.locate((index,))) for index, each in enumerate(_listed(path, document.data)))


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
    """Raises SpecError."""
    if path.suffix.lower() not in _READERS:
        raise _refusal(path, 1, f"a file of cases must end in one of: {', '.join(_READERS)}")
    rows = []
    for row in _READERS[path.suffix.lower()](path, read_text(path, MAX_BYTES)):
        rows.append(row)
        if len(rows) > MAX_CASES:
            raise SpecError(Problem(row.at, f"past the limit of {MAX_CASES:,} cases"))
    if not rows:
        raise _refusal(path, 1, "the file holds no cases")
    return rows
