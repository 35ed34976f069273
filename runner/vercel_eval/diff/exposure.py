"""Whether an edit, to any part of a spec, sends a secret or a model's key somewhere new."""

import re

from vercel_eval.spec.keys.edits import Assessment, Effect
from vercel_eval.spec.model import Model
from vercel_eval.spec.parts import walk

_TEMPLATE = re.compile(r"\{[{%](.*?)(?:[%}]\}|\Z)", re.DOTALL)
_SECRET = re.compile(r"\bsecrets\b(?:\.\w+|\[[^\]]*\])?")


def exposure(old: object, new: object) -> Assessment | None:
    """What `new` gives away that `old` did not. None if nothing."""
    gained = sorted(destinations(new) - destinations(old))
    if gained:
        return Assessment(Effect.WIDENED, "; ".join(gained))
    if _secrets(new) - _secrets(old):
        return Assessment(Effect.WIDENED, "a secret is now given here")
    return None


def destinations(value: object) -> set[str]:
    """In words, what each model in `value` sends where, if it has its own address or key."""
    found = set()
    for model in walk(value):
        if isinstance(model, Model) and model.key:
            address = model.base_url or f"the provider `{model.provider}`"
            found.add(f"the key {model.key} is sent to {address}")
        elif isinstance(model, Model) and model.base_url:
            found.add(f"a model's requests are sent to {model.base_url}")
    return found


def expressions(value: object) -> str:
    """The insides of every template in `value`."""
    found = []
    for part in walk(value):
        if isinstance(part, str):
            found += _TEMPLATE.findall(part)
    return " ".join(found)


def _secrets(value: object) -> set[str]:
    return set(_SECRET.findall(expressions(value)))
