"""Writes a starter: a small eval from `starters/`, for `init`."""

import json
import os
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.spec.validate.editor_schema import SCHEMA_FILE_NAME, editor_schema

STARTERS = ("files", "tools", "coding", "skill")
AGENTS_FILE = "agents.yaml"
_FOLDER = Path(__file__).with_name("starters")
_MAX_NAME = 100  # the most characters that the schema allows in a spec's name


def write_starter(starter: str, spec: Path) -> list[Path]:
    """Write the starter's spec at `spec` and its other files beside it, and return their paths.

    Raises `Refusal`, before anything is written, if one of them exists.
    """
    files = _files_of(starter, spec)
    for path in files:
        if os.path.lexists(path):
            raise Refusal(f"{path} exists already; give `init` another folder")
    schema = spec.with_name(SCHEMA_FILE_NAME)
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        if not schema.exists():
            schema.write_text(editor_schema(), encoding="utf-8")
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None
    return list(files)


def _files_of(starter: str, spec: Path) -> dict[Path, str]:
    folder = _FOLDER / starter
    texts = {
        file.relative_to(folder): file.read_text(encoding="utf-8")
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.suffix != ".pyc"  # pip compiles the starters' Python files
    }
    name = spec.absolute().parent.name if spec.stem == "spec" else spec.stem
    quoted_name = json.dumps(name[:_MAX_NAME] or "my-eval", ensure_ascii=False)
    spec_text = texts.pop(Path("spec.yaml")).replace("NAME", quoted_name, 1)
    others = {spec.parent / path: text for path, text in texts.items()}
    if spec in others:
        raise Refusal(f"this starter has a file {spec.name} of its own; give the spec another name")
    return {spec: spec_text, **others}
