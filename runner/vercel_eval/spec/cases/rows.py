"""Reads a file of cases into rows."""

import glob
import json
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.cases.sheets import Sheet
from vercel_eval.spec.host.files import HostFiles
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.yaml.document import Document, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import brief, parse_json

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


CASE_FILE = "case.yaml"
_NOT_CASES = ("__pycache__", "node_modules")


def read_folders(place: SpecValue) -> list[Row]:
    """A row for each folder that the pattern at `place` matches. Raises `SpecError`."""
    pattern: str = place.value
    if "**" in pattern or "\0" in pattern:
        hint = "write one `*` for each level, as in tasks/*/*"
        raise SpecError(Problem(place.at, f"{brief(pattern, 60)} is not valid for `folders`", hint))
    start = place.defining_file.parent
    host = place.notes.host
    host.announce_read(start.joinpath(*takewhile(_has_no_wildcard, Path(pattern).parts)))
    folders = sorted(_matches(pattern, start))
    if not folders:
        hint = "the pattern starts from the folder of the file that has it"
        raise SpecError(Problem(place.at, f"no folder matches `{pattern}`", hint))
    if len(folders) > MAX_CASES:
        raise SpecError(Problem(place.at, f"past the limit of {MAX_CASES:,} cases"))
    return [_row(folder, host) for folder in folders]


def _has_no_wildcard(part: str) -> bool:
    return glob.escape(part) == part


def _matches(pattern: str, start: Path) -> Iterator[Path]:
    for name in glob.iglob(pattern, root_dir=start):
        folder = start / name
        if folder.is_dir() and folder.name not in _NOT_CASES:
            yield folder


def _row(folder: Path, host: HostFiles) -> Row:
    path = host.announce_read(folder / CASE_FILE)
    if not os.path.lexists(path):
        _refuse_near_miss(folder)
        return Row({}, Location(str(folder)), id=folder.name)
    host.exclude_from_copies(path)
    document = Document(str(path), read_text(path))
    if document.problems:
        raise SpecError(*document.problems)
    piece = LocatedNode.of(document)
    values = {} if document.data is None else document.data
    if isinstance(values, dict) and str(values.get("id", folder.name)) != folder.name:
        message = f"this case's id is its folder's name, `{folder.name}`"
        raise SpecError(Problem(document.locate(("id",)), message, "remove `id`"))
    return Row(values, piece.at, piece=piece, id=folder.name)


def _refuse_near_miss(folder: Path) -> None:
    """Without this the case would run with the spec's defaults, and nobody would know."""
    for name in ("case.yml", "Case.yaml", "cases.yaml"):
        if (folder / name).is_file():
            raise SpecError(
                Problem(Location(str(folder / name)), f"a case's file is named {CASE_FILE}")
            )
