"""The `schema` matcher. Importing this loads jsonschema, which is slow."""

import decimal
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from vercel_eval.checks.matching.comparison import equality_key, shown
from vercel_eval.checks.matching.numbers import exact, parsed_or_text
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.text import brief, clip, is_number
from vercel_eval.workers.offload import check_time_slice, move_to_worker

Errors = Iterator[ValidationError]
Keyword = Callable[[Validator, Json, Json, JsonObject], Errors]

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# jsonschema runs regular expressions with `re`, which has no timeout. A reference can recurse as
# deep as the answer is nested, and near the recursion limit `referencing` panics in native code.
_NEED_A_WORKER = {"pattern", "patternProperties", "$ref", "$dynamicRef", "$recursiveRef"}
# Wide enough for the longest integer that is read, divided by the smallest float.
_WIDE_DECIMALS = decimal.Context(
    prec=10_000, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[]
)


_KEYWORDS = {
    "object": {
        *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
        *("required", "propertyNames", "minProperties", "maxProperties"),
        *("dependentRequired", "dependentSchemas", "dependencies"),
    },
    "array": {
        *("items", "prefixItems", "additionalItems", "unevaluatedItems", "uniqueItems"),
        *("contains", "minContains", "maxContains", "minItems", "maxItems"),
    },
    "string": {"pattern", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}
_CHOICES = ("anyOf", "oneOf")


class _TimedSchema(dict[str, Json]):
    """A schema object that checks the time slice whenever jsonschema reads it.

    A custom keyword could not do this, since a nested `$schema` switches to the stock keywords.
    """

    def get(self, key: str, default: Json = None, /) -> Json:
        check_time_slice()
        return super().get(key, default)


class TopLevelTypes:
    """Which types a schema expects for the value as a whole.

    JSON Schema ignores a keyword for values of other types, so `required` alone accepts any prose.
    The matcher uses this class to fail such values.
    """

    def __init__(self, schema: JsonObject, validator: Validator) -> None:
        self._schema = schema
        self._validator = validator
        resource = Resource.from_contents(schema, default_specification=DRAFT202012)
        self._resolver = Registry().resolver_with_root(resource)
        self.types: set[str] = set()
        self.listed: list[Json] = []  # the values in `enum` and `const`
        self._gather(schema, set())

    def is_about_other_types(self, value: Json) -> bool:
        """Whether the valid `value` is valid only because no keyword applies to its type."""
        return self._describes(self._schema, value, frozenset()) is False

    def _gather(self, schema: Json, seen: set[int]) -> None:
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        seen.add(id(schema))
        self.types |= declared_types(schema) or _implied_types(schema)
        self.listed += _listed(schema)
        for part in self._parts(schema):
            self._gather(part, seen)
        for choice in _CHOICES:
            for branch in schema.get(choice, ()):
                self._gather(branch, seen)

    def _describes(self, schema: Json, value: Json, above: frozenset[int]) -> bool | None:
        """Whether `schema` is about the type of `value`. None if it is about no particular type."""
        if not isinstance(schema, dict) or id(schema) in above:
            return None
        if declared_types(schema):
            return True
        above |= {id(schema)}
        answers = {self._describes(part, value, above) for part in self._parts(schema)}
        implied = _implied_types(schema)
        if implied:
            answers.add(type_of(value) in implied)
        for choice in schema.keys() & _CHOICES:
            answers.add(self._some_branch_describes(schema[choice], value, above))
        answers.discard(None)
        return any(answers) if answers else None

    def _some_branch_describes(
        self, branches: list[Json], value: Json, above: frozenset[int]
    ) -> bool | None:
        valid = [each for each in branches if self._validator.evolve(schema=each).is_valid(value)]
        answers = {self._describes(branch, value, above) for branch in valid}
        if True in answers:
            return True
        return None if None in answers else False

    def _parts(self, schema: JsonObject) -> Iterator[Json]:
        yield from schema.get("allOf", ())
        for name in ("if", "then", "else"):
            yield schema.get(name)
        for name in schema.keys() & ("$ref", "$dynamicRef"):
            try:
                yield self._resolver.lookup(schema[name]).contents
            except Unresolvable:  # the validator reports a bad reference when it reaches one
                continue


def violation(schema: JsonObject, found: Json, *, is_data: bool) -> str | None:
    """Why `found` does not satisfy `schema`, or None if it does."""
    schema = _timed(schema)
    draft = validators.validator_for(schema, Draft202012Validator)
    # A `$ref` to a root that names its draft would bring back the library's own keywords.
    root = _TimedSchema({name: value for name, value in schema.items() if name != "$schema"})
    # An empty registry, so that a $ref is never fetched.
    validator = _exact_validator(draft)(root, registry=Registry())
    top_level = TopLevelTypes(schema, validator)
    if isinstance(found, str) and not is_data:
        found = _text_or_its_json(found, schema, top_level)
    error = best_match(validator.iter_errors(found))
    if error is not None:
        expected = f"{error.validator} {brief(error.validator_value)}"
        place = clip(error.json_path, 300)
        return f"at {place}: expected {expected}, found {shown(error.instance)}"
    if top_level.is_about_other_types(found):
        about = " or ".join(sorted(top_level.types - {type_of(found)})) or "another value"
        return f"the schema describes a JSON {about}, found {shown(found)}"
    return None


def _timed(schema: Json) -> Json:
    """A copy of `schema` whose validation cannot hold up the event loop."""
    if isinstance(schema, list):
        return [_timed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if not _NEED_A_WORKER.isdisjoint(schema):
        move_to_worker()
    return _TimedSchema({name: _timed(each) for name, each in schema.items()})


def _text_or_its_json(text: str, schema: JsonObject, top_level: TopLevelTypes) -> Json:
    """`text` parsed as JSON, unless the schema expects the text itself."""
    if schema.get("type") == "string" or text in top_level.listed:
        return text
    data = parsed_or_text(text)
    if "string" in top_level.types and type_of(data) not in top_level.types:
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


def type_of(value: Json) -> str:
    """The name of the value's type in JSON Schema, with integers counted as numbers."""
    for python_type, name in _TYPES.items():
        if isinstance(value, python_type):
            return name
    return "null" if value is None else "object"


def _listed(schema: JsonObject) -> list[Json]:
    if "const" in schema:
        return [schema["const"]]
    return list(schema.get("enum", ()))


def declared_types(schema: JsonObject) -> set[str]:
    declared = schema.get("type", ())
    names = [declared] if isinstance(declared, str) else declared
    types = {"number" if name == "integer" else str(name) for name in names}
    return types or set(map(type_of, _listed(schema)))


def _implied_types(schema: JsonObject) -> set[str]:
    return {name for name, keywords in _KEYWORDS.items() if schema.keys() & keywords}
