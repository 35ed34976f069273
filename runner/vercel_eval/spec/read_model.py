"""Reads a model."""

from vercel_eval.json_types import JsonObject
from vercel_eval.spec.field import Field
from vercel_eval.spec.model import Model
from vercel_eval.text import is_number

# The runner writes these fields itself, and its records would be wrong if they were changed.
_RESERVED = ("model", "messages", "input", "tools", "stream", "stream_options")


def read_model(place: Field) -> Model:
    """A model that is written as its id, or as a mapping of its options."""
    if isinstance(place.value, str):
        return Model(id=place.value)
    for key in _RESERVED:
        if key in place["settings"]:
            place["settings"][key].error(f"`settings` cannot set `{key}`, which the runner writes")
    options: JsonObject = {"id": ""}  # the schema has reported it if it is missing
    for name, option in place.items():
        options[name] = option.number() if is_number(option.value) else option.value
    return Model(**options)
