"""Gives text, from a flag or a spreadsheet's cell, the type that its var has in the spec."""

from collections.abc import Mapping

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.cells import NumberCell, read_cell
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import brief, is_number, parse_json


def convert(text: str, default: Json) -> Json:
    """`text` as a value of the type of `default`. Raises ValueError."""
    if isinstance(default, NumberCell):
        return read_cell(text)
    if default is None or isinstance(default, str):
        return text
    if isinstance(default, bool):
        wanted = "true or false"
        value = scalar(text.strip().lower())
        fits = isinstance(value, bool)
    elif is_number(default):
        wanted = "a number, such as 1234.5"
        value = scalar(text.strip())
        fits = is_number(value)
    else:
        wanted = "a list in JSON" if isinstance(default, list) else "a mapping in JSON"
        value = _json_or_none(text)
        fits = isinstance(value, type(default))
    if not fits:
        raise ValueError(f"{brief(text, 60)} is not {wanted}, as its default in `vars` is")
    return value


def overridden(known: Mapping[str, Json], overrides: Mapping[str, Json]) -> JsonObject:
    """Those of the `--var` values that have a var in `known`, each converted to its type."""
    values = {}
    for name, value in overrides.items():
        if name not in known:
            continue
        try:
            values[name] = convert(value, known[name]) if isinstance(value, str) else value
        except ValueError as error:
            raise Refusal(f"--var {name}: {error}") from None
    return values


def _json_or_none(text: str) -> Json:
    try:
        return parse_json(text)
    except ValueError:
        return None
