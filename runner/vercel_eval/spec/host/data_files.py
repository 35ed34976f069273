"""Reads the file of a mock's data."""

import json
from functools import lru_cache

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.yaml.document import Document, read_text
from vercel_eval.text import parse_json

MAX_BYTES = 64 * 2**20  # parsed, a file takes several times its size in memory
_YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (".json", *_YAML_SUFFIXES)


def read_data(source: Source) -> Json:
    """The mapping or list in a JSON or YAML file. Raises `SpecError`.

    All trials get the same object, so no caller may modify it.
    """
    return _read(source, source.path.suffix.lower() in _YAML_SUFFIXES)


@lru_cache(maxsize=32)
def _read(source: Source, is_yaml: bool) -> Json:
    data = _read_yaml(source) if is_yaml else _read_json(source)
    if not isinstance(data, dict | list):
        raise SpecError(Problem(Location(str(source.path)), "the data must be a mapping or a list"))
    return data


def _read_yaml(source: Source) -> Json:
    document = Document(str(source.path), read_text(source.path))
    if document.problems:
        raise SpecError(*document.problems)
    return document.data


def _read_json(source: Source) -> Json:
    file = str(source.path)
    try:
        return parse_json(read_text(source.path, MAX_BYTES))
    except json.JSONDecodeError as error:
        at = Location(file, error.lineno, error.colno)
        hint = "the file holds one JSON value, or YAML if its name ends in .yaml"
        raise SpecError(Problem(at, f"invalid JSON: {error.msg}", hint)) from None
    except ValueError as error:
        raise SpecError(Problem(Location(file), f"cannot use this JSON: {error}")) from None
