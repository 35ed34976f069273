"""Finds the vars and the saved values that a part of a spec may depend on."""

import re

from vercel_eval.spec.parts import walk
from vercel_eval.spec.templates.rendering import is_template

_JSON_PATH_FILTER = re.compile(r"\b_[.\[].*", re.DOTALL)  # from its `_` on


def names_used(part: object) -> set[str]:
    """Those that a template or a JSONPath filter in `part` has: maybe more, and never fewer."""
    names: set[str] = set()
    for text in walk(part):
        if isinstance(text, str):
            names.update(*map(_words, _JSON_PATH_FILTER.findall(text)))
            names.update(_in_template(text) if is_template(text) else ())
    return names


def _in_template(text: str) -> frozenset[str]:
    from vercel_eval.spec.templates.jinja import references

    try:
        return references(text).names
    except Exception:  # in a path, braces that are no template can stand beside some that are
        return _words(text)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))
