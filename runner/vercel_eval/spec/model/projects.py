"""The `project` of an `install`: a user's folder, and what its manifests declare."""

import json
import tomllib
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.host.files import IgnoreFile, Source
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue

# These folders were made for the host, so they are not copied. The sandbox makes its own.
_HOST_ONLY = IgnoreFile(
    Path("project"), lambda name: False, skipped=("node_modules", ".venv", "__pycache__", ".git")
)
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py")
# The lock files that the build can follow, in order of preference, and those that it cannot.
_NPM_LOCKS = ("npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml")
_OTHER_NPM_LOCKS = ("yarn.lock", "bun.lock", "bun.lockb")
_PYTHON_LOCKS = ("uv.lock", "requirements.txt")
_OTHER_PYTHON_LOCKS = ("poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml")


class NpmProject(NamedTuple):
    lock: str | None
    programs: Mapping[str, str]  # the path of each, by its name
    lists_allowed_scripts: bool


class PythonProject(NamedTuple):
    lock: str | None
    is_package: bool


# Cached, so that a manifest that is edited during a run is not read again.
@cache
def npm_project(source: Source | None) -> NpmProject | None:
    """Return the npm project in `source`, if there is one. Raises ValueError."""
    files = _files(source)
    if "package.json" not in files:
        return None
    manifest = _parse(files["package.json"], json.loads)
    programs = manifest.get("bin", {})
    if isinstance(programs, str):
        programs = {str(manifest.get("name", "")): programs}
    if not isinstance(programs, dict) or not all(
        name and isinstance(path, str) for name, path in programs.items()
    ):
        raise ValueError("`bin` in its package.json must give each program a name and a path")
    return NpmProject(
        _lock(files, _NPM_LOCKS, _OTHER_NPM_LOCKS),
        {name.rpartition("/")[2]: path for name, path in programs.items()},  # without a scope
        "allowScripts" in manifest,
    )


@cache
def python_project(source: Source | None) -> PythonProject | None:
    """Return the Python project in `source`, if there is one. Raises ValueError."""
    files = _files(source)
    # A pyproject.toml may hold nothing but the settings of tools.
    tables = _parse(files["pyproject.toml"], tomllib.loads) if "pyproject.toml" in files else {}
    is_package = "setup.py" in files or "project" in tables or "build-system" in tables
    lock = _lock(files, _PYTHON_LOCKS, _OTHER_PYTHON_LOCKS)
    return PythonProject(lock, is_package) if lock or is_package else None


def _files(source: Source | None) -> dict[str, Path]:
    return {file.name: file.path for file in source.files} if source else {}


def _parse(path: Path, parse: Callable[[str], Json]) -> JsonObject:
    try:
        content = parse(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ValueError(f"its {path.name} is not valid: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"its {path.name} is not valid: it must hold a mapping")
    return content


def _lock(files: Collection[str], followed: tuple[str, ...], others: tuple[str, ...]) -> str | None:
    lock = next((name for name in (*followed, *others) if name in files), None)
    if lock in others:
        raise ValueError(f"the build cannot follow {lock}; add one of {', '.join(followed)}")
    return lock


def read_project(place: SpecValue, declared: Declarations) -> Source | None:
    """The files of the project at `place`, or None after reporting why it cannot be installed."""
    reported = len(place.notes.problems)
    source = place.source(ignored=_HOST_ONLY)
    if not source.files and len(place.notes.problems) > reported:
        return None
    needed = (*_MANIFESTS, *_NPM_LOCKS, *_PYTHON_LOCKS)
    for name, reason in source.left_out:
        if name in needed:
            hint = "run `git add` on it" if "Git" in reason else ""
            place.error(f"`{place.value}` cannot be installed without {name} ({reason})", hint)
            return None
    try:
        if any([npm_project(source), python_project(source)]):
            return source
        raise ValueError("it has no package.json, pyproject.toml or requirements.txt")
    except ValueError as error:
        place.error(f"cannot install `{place.value}`: {error}")
        return None
