"""Writes the JSON Schema of a type of value, from the declarations of its keys."""

from copy import deepcopy

from vercel_eval.json_types import JsonObject
from vercel_eval.spec.introspection import normalized_number
from vercel_eval.spec.keys.key import Key, ValueType


def json_schema(type: ValueType, definitions: JsonObject | None = None) -> JsonObject:
    """With `definitions`, each named type is added there and referred to. Otherwise it is inlined.

    Inlining halves the time that validation takes.
    """
    if not type.name or definitions is None:
        return _in_full(type, definitions)
    if type.name not in definitions:
        definitions[type.name] = _in_full(type, definitions)
    return {"$ref": f"#/definitions/{type.name}"}


def if_type(json_type: str, then: ValueType, otherwise: ValueType) -> ValueType:
    """A value that has one of two forms. Unlike `anyOf`, this gives the errors of one form only."""
    schema = {"if": {"type": json_type}, "then": json_schema(then), "else": json_schema(otherwise)}
    return ValueType(schema)


def _in_full(type: ValueType, definitions: JsonObject | None) -> JsonObject:
    # The editors' schema is edited in place afterwards, and must not share parts with the types.
    schema = dict(type.schema) if definitions is None else deepcopy(type.schema)
    if keys := type.keys():
        schema["properties"] = {name: _of_key(key, definitions) for name, key in keys.items()}
    if required := [name for name, key in keys.items() if key.is_required]:
        schema["required"] = required
    if type.items:
        schema["items"] = json_schema(type.items, definitions)
    if type.values:
        schema["additionalProperties"] = json_schema(type.values, definitions)
    if type.names:
        schema["propertyNames"] = json_schema(type.names, definitions)
    return schema


def _of_key(key: Key, definitions: JsonObject | None) -> JsonObject:
    # An inlined type's own description wins, since it is the hint for a value of the wrong type.
    schema = {"description": key.description, **json_schema(key.type, definitions)}
    is_a_choice = key.default in schema.get("enum", [key.default])
    if isinstance(key.default, str | int | float) and key.default != "" and is_a_choice:
        schema["default"] = normalized_number(key.default)
    return schema
