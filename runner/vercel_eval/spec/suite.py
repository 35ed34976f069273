"""Loads several specs, from files and folders."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from vercel_eval.errors import Problem, Refusal, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.cases.rows import CASE_FILE
from vercel_eval.spec.extends import bases_named_by
from vercel_eval.spec.host.solution_folders import is_within_a_solution
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec
from vercel_eval.spec.yaml.document import MAX_BYTES, Document, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import suggest

_TOP_LEVEL_KEY = re.compile(
    rb"""^(\xef\xbb\xbf)?(\{.*)?["']?(prompt|scoring|agent|extends)["']? *:""", re.MULTILINE
)
# In a spec that is written as JSON, a key need not start its line.
_JSON_KEY = re.compile(
    rb"""(\xef\xbb\xbf)?\s*\{.*"(prompt|scoring|agent|extends)"\s*:""", re.DOTALL
)
_VERSION_OR_EXTENDS = re.compile(
    rb"""^(\xef\xbb\xbf)?["']?(version|extends)["']? *:""", re.MULTILINE
)


def looks_like_a_spec(path: Path) -> bool:
    """Whether `path` is a spec, and not another YAML file.

    One top-level key of a spec is enough, so that a broken spec is reported and not skipped.
    """
    if path.suffix not in (".yaml", ".yml") or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(MAX_BYTES)
    # Without its zero bytes, a spec saved as UTF-16 is recognised too.
    start = start.replace(b"\0", b"")
    # In a case's file, `prompt` is only a var.
    if path.name == CASE_FILE and not _VERSION_OR_EXTENDS.search(start):
        return False
    has_a_key = _TOP_LEVEL_KEY.search(start) or _JSON_KEY.match(start)
    # A solution's folder holds what an agent wrote.
    return bool(has_a_key) and not is_within_a_solution(path)


def without_bases(files: Iterable[Path]) -> list[Path]:
    """`files` without the bases: the files that have no `name` and that another file extends."""
    texts = {file: _text_or_empty(file) for file in files}
    extended: set[str] = set()
    for file, text in texts.items():
        if "extends" in text:
            extended.update(_bases_of(file, text))
    return [file for file in texts if os.path.realpath(file) not in extended or has_name(file)]


def has_name(file: Path) -> bool:
    return "name" in _parsed(file, _text_or_empty(file)).entries


def _text_or_empty(file: Path) -> str:
    try:
        return read_text(file)
    except SpecError:  # `load` reports the problem
        return ""


def _parsed(file: Path, text: str) -> LocatedNode:
    try:
        return LocatedNode.of(Document(str(file), text))
    except SpecError:  # `load` reports the problem
        return LocatedNode.of(Document(str(file), ""))


def _bases_of(file: Path, text: str) -> list[str]:
    try:
        return [os.path.realpath(base) for base, _ in bases_named_by(file, _parsed(file, text))]
    except SpecError:  # `load` reports the problem
        return []


def is_hidden(relative: str) -> bool:
    """Tell whether a path has a part that starts with a dot, or is inside node_modules."""
    return bool(re.search(r"(^|/)(\.|node_modules/)", relative))


def specs_below(folder: Path) -> list[Path]:
    """The specs at any depth in `folder`, without bases and hidden files."""
    visible = (
        path for path in folder.rglob("*.y*ml") if not is_hidden(str(path.relative_to(folder)))
    )
    candidates = sorted(filter(looks_like_a_spec, visible))
    # Files that only extend one another are kept, so that their cycle is reported.
    return without_bases(candidates) or candidates


def spec_files(paths: Iterable[Path]) -> list[Path]:
    """Each file in `paths`, and the specs in each folder in `paths`, without repeats."""
    found: dict[Path, Path] = {}
    for path in paths:
        files = specs_below(path) if path.is_dir() else [path]
        if not files:
            raise Refusal(f"there is no spec in the folder {path}")
        found |= {file.absolute(): file for file in files}
    return without_bases(found.values()) or list(found.values())


def load_all(paths: Iterable[Path], overrides: Mapping[str, Json]) -> list[Spec]:
    """Load every spec at `paths`. Raises one `SpecError` with the problems of all the specs."""
    specs = []
    problems: list[Problem] = []
    for path in spec_files(paths):
        try:
            specs.append(load(path, overrides))
        except SpecError as error:
            problems += error.problems
    if problems:
        raise SpecError(*problems)
    _refuse_unknown_vars(specs, overrides)
    return specs


def _refuse_unknown_vars(specs: list[Spec], overrides: Mapping[str, Json]) -> None:
    known: set[str] = set()
    for spec in specs:
        for case in spec.cases:
            known.update(case.vars)
    for name in overrides:
        if name not in known:
            raise Refusal(f"--var {name}: no spec has such a var; {suggest(name, known)}")
