"""Reads a file of cases into rows."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.cases.sheets import Sheet
from vercel_eval.spec.yaml.document import Document, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import parse_json

MAX_BYTES = 32 * 2**20
MAX_CASES = 100_000


@dataclass(frozen=True)
class Row:
    values: Json
    at: Location
    separator: str = ""  # of a sheet, whose cells are text and take their types from `vars`
    piece: LocatedNode | None = None  # the values with their positions, if they are read from YAML
    id: str | None = None  # if it is not among the values
    label: str = ""  # such as "row 3 of cases.csv"


def _refusal(path: Path, line: int, message: str, hint: str = "") -> SpecError:
    return SpecError(Problem(Location(str(path), line), message, hint))


def _csv(path: Path, text: str, names: Collection[str]) -> Iterator[Row]:
    sheet = Sheet(path, text, names)
    for line, cells in sheet.records():
        yield Row(cells, Location(str(path), line), separator=sheet.separator)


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


_SHEETS = (".csv", ".tsv")
_READERS = {
    ".json": _json,
    ".jsonl": _jsonl,
    ".ndjson": _jsonl,
    ".yaml": _yaml,
    ".yml": _yaml,
}


def read_rows(path: Path, names: Collection[str]) -> list[Row]:
    """Return the rows of a file, in the format that its suffix names. Raises `SpecError`.

    A sheet's columns take the spelling that they have among `names`.
    """
    gzipped = path.suffix.lower() == ".gz"
    unpacked = path.with_suffix("") if gzipped else path
    readers = dict.fromkeys(_SHEETS, partial(_csv, names=names)) | _READERS
    reader = readers.get(unpacked.suffix.lower())
    if reader is None:
        message = f"a file of cases must end in one of: {', '.join(readers)}"
        raise _refusal(path, 1, message, "any of them may be followed by .gz")
    rows: list[Row] = []
    for row in reader(path, read_text(path, MAX_BYTES, gzipped=gzipped)):
        place = f"entry {len(rows) + 1}" if reader is _json else f"row {row.at.line}"
        rows.append(replace(row, label=f"{place} of {path.name}"))
        if len(rows) > MAX_CASES:
            raise SpecError(Problem(row.at, f"past the limit of {MAX_CASES:,} cases"))
    if not rows:
        raise _refusal(path, 1, "the file holds no cases")
    return rows
