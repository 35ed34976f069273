"""Fills in the templates that only name a var. The spec is not trusted, so nothing is rendered."""

import re
from collections.abc import Mapping
from dataclasses import replace

from vercel_eval.checks.matching.matchers import LIST_MATCHERS, Matchers
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Check
from vercel_eval.spec.parts import ABSENT
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import as_text

_REFERENCE = re.compile(r"\{\{\s*(\w+(?:\.\w+)*)\s*(?:\|\s*(?:int|float|string|trim)\s*)?\}\}")


def filled(value: Json, vars: Mapping[str, Json]) -> Json:
    """Any other template stays as it is written."""
    if isinstance(value, Mapping):
        return {key: filled(each, vars) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [filled(each, vars) for each in value]
    if not isinstance(value, str) or "{{" not in value:
        return value
    alone = _REFERENCE.fullmatch(value)
    if alone:
        return _looked_up(alone, vars)
    return _REFERENCE.sub(lambda reference: as_text(_looked_up(reference, vars)), value)


def _looked_up(reference: re.Match[str], vars: Mapping[str, Json]) -> Json:
    value: Json = vars
    for name in reference[1].split("."):
        if not isinstance(value, Mapping) or name not in value:
            return reference[0]
        value = value[name]
    return value


def matchers_of(check: Check, vars: Mapping[str, Json]) -> Matchers:
    written: Matchers = getattr(check.test, "matchers", Matchers())
    values = {name: filled(value, vars) for name, value in written.given().items()}
    for name, value in values.items():
        if name in ("min", "max") and isinstance(value, str):
            values[name] = scalar(value.strip())
        elif name in LIST_MATCHERS and not isinstance(value, list):
            values[name] = [value]
        elif name == "matches":
            values[name] = as_text(value)
    return replace(written, **values)


def expected_of(check: Check, vars: Mapping[str, Json]) -> list[Json]:
    """The values that the check wants to find."""
    wanted = matchers_of(check, vars)
    items = [] if wanted.contains is ABSENT else wanted.contains
    return [each for each in (wanted.equals, *items) if each is not ABSENT]
