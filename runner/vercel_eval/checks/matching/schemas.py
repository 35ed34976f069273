"""The `schema` matcher. Importing this loads jsonschema, which is slow."""

import decimal
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry

from vercel_eval.checks.matching.comparison import equality_key, shown
from vercel_eval.checks.matching.numbers import exact, parsed_or_text
from vercel_eval.checks.matching.schema_types import TopLevelTypes, type_of
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.text import brief, clip, is_number

Errors = Iterator[ValidationError]
Keyword = Callable[[Validator, Json, Json, JsonObject], Errors]

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# Wide enough for the longest integer that is read, divided by the smallest float.
_WIDE_DECIMALS = decimal.Context(
    prec=10_000, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[]
)


def violation(schema: JsonObject, found: Json, *, is_data: bool) -> str | None:
    """Why `found` does not satisfy `schema`, or None if it does."""
    draft = validators.validator_for(schema, Draft202012Validator)
    # A `$ref` to a root that names its draft would bring back the library's own keywords.
    root = {name: value for name, value in schema.items() if name != "$schema"}
    # An empty registry, so that a $ref is never fetched.
    validator = _exact_validator(draft)(root, registry=Registry())
    outline = TopLevelTypes(schema, validator)
    if isinstance(found, str) and not is_data:
        found = _text_or_its_json(found, schema, outline)
    error = best_match(validator.iter_errors(found))
    if error is not None:
        expected = f"{error.validator} {brief(error.validator_value)}"
        place = clip(error.json_path, 300)
        return f"at {place}: expected {expected}, found {shown(error.instance)}"
    if outline.says_nothing_of(found):
        about = " or ".join(sorted(outline.types - {type_of(found)})) or "another value"
        return f"the schema describes a JSON {about}, found {shown(found)}"
    return None


def _text_or_its_json(text: str, schema: JsonObject, outline: TopLevelTypes) -> Json:
    """The JSON that `text` spells, unless the schema has a place only for the text itself."""
    if schema.get("type") == "string" or text in outline.listed:
        return text
    data = parsed_or_text(text)
    if "string" in outline.types and type_of(data) not in outline.types:
        return text
    return data


@cache
def _exact_validator(draft: Any) -> Any:
    """`draft` with numbers compared as decimals, and a `uniqueItems` that takes linear time."""
    known = draft.VALIDATORS
    keywords = {name: _on_decimals(known[name]) for name in _BOUNDS if name in known}
    ours = {"multipleOf": _multiple_of, "const": _const, "enum": _enum, "uniqueItems": _unique}
    keywords |= {name: keyword for name, keyword in ours.items() if name in known}

    def is_integer(_: object, value: Json) -> bool:
        return draft.TYPE_CHECKER.is_type(value, "integer") and _divides(1, value)

    types = draft.TYPE_CHECKER.redefine("integer", is_integer)
    return validators.extend(draft, keywords, type_checker=types)  # type: ignore[no-untyped-call]


def _on_decimals(bound: Keyword) -> Keyword:
    def keyword(validator: Validator, limit: Json, value: Json, schema: JsonObject) -> Errors:
        if is_number(value):
            yield from bound(validator, exact(limit), exact(value), schema)

    return keyword


def _divides(step: float, value: float) -> bool:
    return _WIDE_DECIMALS.remainder(exact(value), exact(step)).is_zero()


def _multiple_of(_: Validator, step: Json, value: Json, schema: JsonObject) -> Errors:
    if is_number(value) and not _divides(step, value):
        yield ValidationError("not a multiple")


def _const(validator: Validator, only: Json, value: Json, schema: JsonObject) -> Errors:
    return _enum(validator, [only], value, schema)


def _enum(_: Validator, options: Json, value: Json, schema: JsonObject) -> Errors:
    if equality_key(value) not in map(equality_key, options):
        yield ValidationError("not listed")


def _unique(_: Validator, wanted: Json, value: Json, schema: JsonObject) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(equality_key, value))) < len(value):
        yield ValidationError("not unique")
