"""Reads a model."""

import re

from vercel_eval.json_types import JsonObject
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Model
from vercel_eval.text import is_number, suggest

# The runner writes these fields itself, and its records would be wrong if they were changed.
_RESERVED = ("model", "messages", "input", "tools", "stream", "stream_options")
_ONE_SECRET = re.compile(r"\{\{\s*secrets\.(\w+)\s*\}\}")


def read_model(place: SpecValue, declared: Declarations) -> Model:
    """A model that is written as its id, or as a mapping of its options."""
    if isinstance(place.value, str):
        return Model(id=place.value)
    for key in _RESERVED:
        if key in place["settings"]:
            place["settings"][key].error(f"`settings` cannot set `{key}`, which the runner writes")
    options: JsonObject = {"id": ""}  # the schema has reported it if it is missing
    for name, option in place.items():
        options[name] = option.number() if is_number(option.value) else option.value
    options["key"] = _secrets_name(place["key"], declared)
    return Model(**options)


def _secrets_name(place: SpecValue, declared: Declarations) -> str | None:
    """Any other text is refused, because the spec is stored with the run."""
    if place.value is None:
        return None
    found = _ONE_SECRET.fullmatch(place.value)
    if found is None:
        hint = 'write "{{ secrets.NAME }}", and list NAME under `secrets`'
        place.error("`key` must be one secret and nothing else", hint)
        return None
    name = found[1]
    if name not in declared.names.secrets:
        place.error(f"`{name}` is not listed in `secrets`", suggest(name, declared.names.secrets))
    return name
