"""Finds changes of access that no single key declares: where secrets and API keys are sent.

The effect of an edit to a single key is declared with the key, in `spec.model`.
"""

import re

from vercel_eval.spec.introspection import walk
from vercel_eval.spec.keys.edits import Assessment, widened
from vercel_eval.spec.model import Model, Spec

_TEMPLATE = re.compile(r"\{[{%](.*?)(?:[%}]\}|\Z)", re.DOTALL)
_SECRET = re.compile(r"\bsecrets\b(?:\.\w+|\[[^\]]*\])?")


def assess_exposure(old: object, new: object) -> Assessment | None:
    """A widening if `new` uses a secret, address or API key that `old` did not. Otherwise None."""
    gained = sorted(_model_destinations(new) - _model_destinations(old))
    if gained:
        return widened("; ".join(gained))
    if _secrets(new) - _secrets(old):
        return widened("a secret is now given here")
    return None


def _model_destinations(value: object) -> set[str]:
    """A phrase for each model in `value` that has its own address or API key."""
    models = [part for part in walk(value) if isinstance(part, Model)]
    return {model.destination for model in models if model.destination}


def requested_access(spec: Spec) -> list[str]:
    """A phrase for each kind of access that `spec` asks for, to list when the spec is new."""
    found = [f"secret {name}" for name in spec.secrets]
    found += sorted(_model_destinations([spec, spec.agents]))
    found += [f"remote server {name}" for name in spec.servers]
    for name, sandbox in spec.sandboxes.items():
        found += [f"{each.grant} in sandbox {name}" for each in sandbox.widenings()]
    return found


def _template_expressions(value: object) -> str:
    """The text between the braces of every template in `value`, joined by spaces."""
    found = []
    for part in walk(value):
        if isinstance(part, str):
            found += _TEMPLATE.findall(part)
    return " ".join(found)


def _secrets(value: object) -> set[str]:
    return set(_SECRET.findall(_template_expressions(value)))
