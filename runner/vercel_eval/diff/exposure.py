"""Whether an edit, to any part of a spec, sends a secret or a model's key somewhere new."""

import re

from vercel_eval.checks.strictness import Assessment, Effect
from vercel_eval.spec.model import Model
from vercel_eval.spec.parts import walk

_TEMPLATE = re.compile(r"\{[{%](.*?)(?:[%}]\}|\Z)", re.DOTALL)
_SECRET = re.compile(r"\bsecrets\b(?:\.\w+|\[[^\]]*\])?")


def exposure(old: object, new: object) -> Assessment | None:
    """What `new` gives away that `old` did not. None if nothing."""
    if key_destinations(new) - key_destinations(old):
        return Assessment(Effect.WIDENED, "the model's API key is sent to another address")
    if _secrets(new) - _secrets(old):
        return Assessment(Effect.WIDENED, "a secret is now given here")
    return None


def key_destinations(value: object) -> set[tuple[str, str]]:
    """The provider and the address of each model in `value` that has an address of its own."""
    models = [part for part in walk(value) if isinstance(part, Model)]
    return {(model.provider, model.base_url) for model in models if model.base_url}


def expressions(value: object) -> str:
    """The insides of every template in `value`."""
    found = []
    for part in walk(value):
        if isinstance(part, str):
            found += _TEMPLATE.findall(part)
    return " ".join(found)


def _secrets(value: object) -> set[str]:
    return set(_SECRET.findall(expressions(value)))
