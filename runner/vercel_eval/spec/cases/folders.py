"""Reads `cases: {folders: PATTERN}`, where each folder is a case and its `case.yaml` has vars."""

import glob
import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.spec.cases.files import MAX_CASES, Row
from vercel_eval.spec.host.files import HostFiles
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.yaml.document import Document, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import brief

CASE_FILE = "case.yaml"
_NOT_CASES = ("__pycache__", "node_modules")


def read_folders(place: SpecValue) -> list[Row]:
    """A row for each folder that the pattern at `place` matches. Raises `SpecError`."""
    pattern: str = place.value
    if "**" in pattern or "\0" in pattern:
        hint = "write one `*` for each level, as in tasks/*/*"
        raise SpecError(Problem(place.at, f"{brief(pattern, 60)} is not valid for `folders`", hint))
    start = place.writer.parent
    host = place.notes.host
    host.reach(start.joinpath(*takewhile(_has_no_wildcard, Path(pattern).parts)))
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
    path = host.reach(folder / CASE_FILE)
    if not os.path.lexists(path):
        _refuse_near_miss(folder)
        return Row({}, Location(str(folder)), id=folder.name)
    host.keep_out(path)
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
