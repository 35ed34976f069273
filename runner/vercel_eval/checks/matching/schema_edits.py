"""For `diff`: whether an edited JSON Schema accepts more or less."""

from collections.abc import Iterator

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.edits import (
    BOTH_WAYS,
    LOOSER,
    STRICTER,
    UNKNOWN,
    Assessment,
    assess_bound,
    looser_if,
)

_ANNOTATIONS = {"$comment", "default", "deprecated", "description", "examples", "title"}
_LOWER = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "minContains"}
_UPPER = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains"}
_SUBSCHEMAS = {"additionalProperties", "items", "propertyNames", "then", "else"}
# For these keywords, only adding or removing can be assessed. A changed value is unknown.
_CONDITIONS = {"const", "contains", "format", "multipleOf", "not", "oneOf", "pattern", "$ref"}
_ALL_TYPES = ["array", "boolean", "null", "number", "object", "string"]


def assess_schema(old: Json, new: Json) -> Assessment | None:
    """Whether `new` is looser or stricter. None if only annotations or order differ."""
    found = set(_edits(old, new))
    if LOOSER in found:
        return BOTH_WAYS if STRICTER in found else LOOSER
    if UNKNOWN in found:
        return UNKNOWN
    return STRICTER if found else None


def _edits(old: Json, new: Json) -> Iterator[Assessment]:
    old, new = ({} if each is True or each is ABSENT else each for each in (old, new))
    if fingerprint(old) == fingerprint(new):
        return
    if old is False or new is False:
        yield looser_if(old is False)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in (old | new).keys() - _ANNOTATIONS:
            if fingerprint(old.get(key, ABSENT)) != fingerprint(new.get(key, ABSENT)):
                yield from _keyword(key, old, new)
    else:
        yield UNKNOWN


def _keyword(key: str, old: JsonObject, new: JsonObject) -> Iterator[Assessment]:
    was, now = old.get(key, ABSENT), new.get(key, ABSENT)
    if key in _LOWER | _UPPER:
        yield assess_bound(was, now, upper=key in _UPPER)
    elif key in _SUBSCHEMAS:
        yield from _edits(was, now)
    elif key == "properties":
        yield from _properties(old, new)
    elif key == "type":
        yield from _choices(_types(was), _types(now))
    elif key == "required":  # removing a requirement loosens, as adding a choice does
        yield from _choices(new.get(key, []), old.get(key, []))
    elif key == "uniqueItems":
        yield from [looser_if(was is True)] if True in (was, now) else []
    elif key in (*_CONDITIONS, "enum", "anyOf", "allOf") and (was is ABSENT or now is ABSENT):
        yield looser_if(now is ABSENT)
    elif key == "enum":
        yield from _choices(was, now)
    elif key in ("anyOf", "allOf"):
        yield from _branches(was, now, all_hold=key == "allOf")
    else:
        yield UNKNOWN


def _properties(old: JsonObject, new: JsonObject) -> Iterator[Assessment]:
    """A property that one schema does not list falls under its `additionalProperties`."""
    for name in old.get("properties", {}) | new.get("properties", {}):
        was, now = (
            each.get("properties", {}).get(name, each.get("additionalProperties", True))
            for each in (old, new)
        )
        yield from _edits(was, now)


def _branches(old: list[Json], new: list[Json], *, all_hold: bool) -> Iterator[Assessment]:
    if len(old) == len(new) and set(_choices(old, new)):
        for was, now in zip(old, new, strict=True):
            yield from _edits(was, now)
    else:
        yield from _choices(new, old) if all_hold else _choices(old, new)


def _types(written: Json) -> list[Json]:
    types = _ALL_TYPES if written is ABSENT else written if isinstance(written, list) else [written]
    return [*types, "integer"] if "number" in types else types


def _choices(old: list[Json], new: list[Json]) -> Iterator[Assessment]:
    before, after = set(map(fingerprint, old)), set(map(fingerprint, new))
    if after - before:
        yield LOOSER
    if before - after:
        yield STRICTER
