"""Which types of value a JSON Schema describes.

In JSON Schema a keyword holds for every value that it is not about, so `required` holds for prose.
"""

from collections.abc import Iterator

from jsonschema.protocols import Validator
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from vercel_eval.json_types import Json, JsonObject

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


def type_of(value: Json) -> str:
    """The name of the value's type in JSON Schema, with integers counted as numbers."""
    for python_type, name in _TYPES.items():
        if isinstance(value, python_type):
            return name
    return "null" if value is None else "object"


class TopLevelTypes:
    """The parts of a schema that speak of the value as a whole, and not of what is within it."""

    def __init__(self, schema: JsonObject, validator: Validator) -> None:
        self._schema = schema
        self._validator = validator
        resource = Resource.from_contents(schema, default_specification=DRAFT202012)
        self._resolver = Registry().resolver_with_root(resource)
        self.types: set[str] = set()
        self.listed: list[Json] = []  # by `enum` and `const`
        self._gather(schema, set())

    def says_nothing_of(self, value: Json) -> bool:
        """Whether `value`, which is valid, is so only because the schema is about other types."""
        return self._describes(self._schema, value, frozenset()) is False

    def _gather(self, schema: Json, seen: set[int]) -> None:
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        seen.add(id(schema))
        self.types |= _declared_types(schema) or _implied_types(schema)
        self.listed += _listed(schema)
        for part in self._parts(schema):
            self._gather(part, seen)
        for choice in _CHOICES:
            for branch in schema.get(choice, ()):
                self._gather(branch, seen)

    def _describes(self, schema: Json, value: Json, above: frozenset[int]) -> bool | None:
        """None if the schema is about no type in particular."""
        if not isinstance(schema, dict) or id(schema) in above:
            return None
        if _declared_types(schema):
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
            except Unresolvable:  # the validator reports it, if it comes to it
                continue


def _listed(schema: JsonObject) -> list[Json]:
    if "const" in schema:
        return [schema["const"]]
    return list(schema.get("enum", ()))


def _declared_types(schema: JsonObject) -> set[str]:
    declared = schema.get("type", ())
    names = [declared] if isinstance(declared, str) else declared
    types = {"number" if name == "integer" else str(name) for name in names}
    return types or set(map(type_of, _listed(schema)))


def _implied_types(schema: JsonObject) -> set[str]:
    return {name for name, keywords in _KEYWORDS.items() if schema.keys() & keywords}
