"""Loads several specs, from files and folders."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vercel_eval.errors import Problem, Refusal, SpecError
from vercel_eval.spec.document import MAX_BYTES
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec
from vercel_eval.text import suggest

_TOP_LEVEL_KEY = re.compile(rb"""^(\xef\xbb\xbf)?(\{.*)?["']?(prompt|scoring|agent)["']? *:""", re.MULTILINE)


def looks_like_a_spec(path: Path) -> bool:
    """Other YAML lives beside specs. One telling key is enough, so that a broken spec is not passed over."""
    if path.suffix not in (".yaml", ".yml") or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_TOP_LEVEL_KEY.search(file.read(MAX_BYTES).replace(b"\0", b"")))


def is_hidden(relative: str) -> bool:
    return bool(re.search(r"(^|/)(\.|node_modules/)", relative))


def specs_below(folder: Path) -> list[Path]:
    visible = (path for path in folder.rglob("*.y*ml") if not is_hidden(str(path.relative_to(folder))))
    return sorted(filter(looks_like_a_spec, visible))


def spec_files(paths: Iterable[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in paths:
        if not (files := specs_below(path) if path.is_dir() else [path]):
            raise Refusal(f"there is no spec in the folder {path}")
        found |= {file.absolute(): file for file in files}
    return list(found.values())


def load_all(paths: Iterable[Path], overrides: Mapping[str, Any]) -> list[Spec]:
    specs = []
    problems: list[Problem] = []
    for path in spec_files(paths):
        try:
            specs.append(load(path, overrides))
        except SpecError as error:
            problems += error.problems
    if problems:
        raise SpecError(*problems)
    known = {name for spec in specs for case in spec.cases for name in case.vars}
    for name in overrides.keys() - known:
        raise Refusal(f"--var {name}: no spec has such a var; {suggest(name, known)}")
    return specs
