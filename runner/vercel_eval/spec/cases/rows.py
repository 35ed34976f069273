"""Reads the rows of a spec's cases from a file, or from one folder for each case.

With `cases: {folders: PATTERN}`, each folder is a case, and its `case.yaml` has the vars.
"""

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
from vercel_eval.spec.host.solution_folders import is_solution_folder, is_within_a_solution
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.yaml.document import Document, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import brief, parse_json

MAX_BYTES = 32 * 2**20  # of a file of cases, unpacked; the whole file is held in memory
MAX_CASES = 100_000  # every case is held in memory, and is validated before a run starts
CASE_FILE = "case.yaml"
IGNORED_FOLDERS = ("__pycache__", "node_modules")


@dataclass(frozen=True)
class Row:
    """The values of one case, as they are written."""

    values: Json
    at: Location
    separator: str = ""  # set only for a sheet, whose cells are all text
    node: LocatedNode | None = None  # the values with their positions, if they are read from YAML
    id: str | None = None  # from the case's folder name, or the column that `cases.id` names
    label: str = ""  # such as "row 3 of cases.csv"


def _error_at(path: Path, line: int, message: str, hint: str = "") -> SpecError:
    return SpecError(Problem(Location(str(path), line), message, hint))


def _sheet_rows(path: Path, text: str, names: Collection[str]) -> Iterator[Row]:
    sheet = Sheet(path, text, names)
    for line, cells in sheet.records():
        yield Row(cells, Location(str(path), line), separator=sheet.separator)


def _parse_json_at(path: Path, text: str, line: int) -> Json:
    """Parse JSON that starts on `line` of the file."""
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        at = Location(str(path), line + error.lineno - 1, error.colno)
        raise SpecError(Problem(at, f"invalid JSON: {error.msg}")) from None
    except ValueError as error:
        raise _error_at(path, line, f"invalid JSON: {error}") from None


def _jsonl_rows(path: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield Row(_parse_json_at(path, line, number), Location(str(path), number))


def _require_list(path: Path, data: Json) -> list[Json]:
    if not isinstance(data, list):
        raise _error_at(path, 1, "a file of cases must hold a list of mappings")
    return data


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    for values in _require_list(path, _parse_json_at(path, text, 1)):
        yield Row(values, Location(str(path)))


def _yaml_rows(path: Path, text: str) -> Iterator[Row]:
    document = Document(str(path), text)
    if document.problems:
        raise SpecError(*document.problems)
    for index, values in enumerate(_require_list(path, document.data)):
        yield Row(values, document.locate((index,)))


_SHEET_SUFFIXES = (".csv", ".tsv")
_READERS = {
    ".json": _json_rows,
    ".jsonl": _jsonl_rows,
    ".ndjson": _jsonl_rows,
    ".yaml": _yaml_rows,
    ".yml": _yaml_rows,
}


def read_rows(path: Path, names: Collection[str]) -> list[Row]:
    """The rows of a file, in the format that its suffix names. Raises `SpecError`.

    A sheet's heading that matches one of the vars in `names` is given that var's spelling.
    """
    gzipped = path.suffix.lower() == ".gz"
    unpacked = path.with_suffix("") if gzipped else path
    readers = dict.fromkeys(_SHEET_SUFFIXES, partial(_sheet_rows, names=names)) | _READERS
    reader = readers.get(unpacked.suffix.lower())
    if reader is None:
        message = f"a file of cases must end in one of: {', '.join(readers)}"
        raise _error_at(path, 1, message, "any of them may be followed by .gz")
    rows: list[Row] = []
    for row in reader(path, read_text(path, MAX_BYTES, gzipped=gzipped)):
        place = f"entry {len(rows) + 1}" if reader is _json_rows else f"row {row.at.line}"
        rows.append(replace(row, label=f"{place} of {path.name}"))
        if len(rows) > MAX_CASES:
            raise SpecError(Problem(row.at, f"past the limit of {MAX_CASES:,} cases"))
    if not rows:
        raise _error_at(path, 1, "the file holds no cases")
    return rows


def read_folders(place: SpecValue) -> list[Row]:
    """A row for each folder that the pattern at `place` matches. Raises `SpecError`."""
    folders = [each for each in matching_folders(place) if not _belongs_to_solutions(each)]
    if not folders:
        hint = "the pattern starts from the folder of the file that has it"
        raise SpecError(Problem(place.at, f"no folder matches `{place.value}`", hint))
    if len(folders) > MAX_CASES:
        raise SpecError(Problem(place.at, f"past the limit of {MAX_CASES:,} cases"))
    return [_folder_row(folder, place.notes.host) for folder in folders]


def matching_folders(place: SpecValue) -> list[Path]:
    """The folders that the pattern at `place` matches, in order. Raises `SpecError`."""
    pattern: str = place.value
    if "**" in pattern or "\0" in pattern:
        hint = "write one `*` for each level, as in tasks/*/*"
        raise SpecError(Problem(place.at, f"{brief(pattern, 60)} is not valid for `folders`", hint))
    start = place.defining_file.parent
    fixed_parts = takewhile(_has_no_wildcard, Path(pattern).parts)
    place.notes.host.announce_read(start.joinpath(*fixed_parts))
    return sorted(_matching_folders(pattern, start))


def _belongs_to_solutions(folder: Path) -> bool:
    """Whether `folder` is a solution, lies in one, or has no other folders than solutions."""
    if is_solution_folder(folder) or is_within_a_solution(folder):
        return True
    if os.path.lexists(folder / CASE_FILE):
        return False
    inner = [folder / name for name in glob.iglob("*/", root_dir=folder)]
    return bool(inner) and all(map(is_solution_folder, inner))


def _has_no_wildcard(part: str) -> bool:
    return glob.escape(part) == part


def _matching_folders(pattern: str, start: Path) -> Iterator[Path]:
    for name in glob.iglob(pattern, root_dir=start):
        folder = start / name
        if folder.is_dir() and folder.name not in IGNORED_FOLDERS:
            yield folder


def _folder_row(folder: Path, host: HostFiles) -> Row:
    path = host.announce_read(folder / CASE_FILE)
    if not os.path.lexists(path):
        _refuse_misnamed_case_file(folder)
        return Row({}, Location(str(folder)), id=folder.name)
    host.exclude_from_copies(path)
    document = Document(str(path), read_text(path))
    if document.problems:
        raise SpecError(*document.problems)
    node = LocatedNode.of(document)
    values = {} if document.data is None else document.data
    if isinstance(values, dict) and str(values.get("id", folder.name)) != folder.name:
        message = f"this case's id is its folder's name, `{folder.name}`"
        raise SpecError(Problem(document.locate(("id",)), message, "remove `id`"))
    return Row(values, node.at, node=node, id=folder.name)


def _refuse_misnamed_case_file(folder: Path) -> None:
    """A misnamed file would be ignored, and the case would silently run with the defaults."""
    for name in ("case.yml", "Case.yaml", "cases.yaml"):
        if (folder / name).is_file():
            raise SpecError(
                Problem(Location(str(folder / name)), f"a case's file is named {CASE_FILE}")
            )
