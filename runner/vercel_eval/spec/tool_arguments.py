"""Checks the arguments of a call against the JSON Schema of a mock's tool."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.text import brief, clip, closest, suggest

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# With one of these keywords, validation can take far longer than reading the value.
_COSTLY = {
    *("pattern", "patternProperties", "uniqueItems", "unevaluatedItems", "unevaluatedProperties"),
    *_REFERENCES,
}
# These keywords can declare arguments that `properties` does not list.
_DECLARING = {
    "patternProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "dependentSchemas",
    *_REFERENCES,
}
# The keywords that have no validator of their own, besides those that start with `$`.
_PASSIVE = {
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("definitions", "then", "else"),
}


def validator_of(schema: Json) -> "Validator":
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    draft = validators.validator_for(schema, Draft202012Validator)
    return draft(schema, registry=Registry())  # an empty registry, so no $ref is ever fetched


def why_schema_is_invalid(schema: JsonObject) -> str | None:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        return next(_broken_references(schema), None)
    except (SchemaError, TypeError, AttributeError) as error:
        return str(getattr(error, "message", error))


def unknown_keywords(schema: JsonObject) -> Iterator[tuple[str, str]]:
    """Each key at the top of a valid schema that has no effect, with a hint."""
    known = {*validator_of(schema).VALIDATORS, *_PASSIVE}
    for key in schema:
        if key not in known and not key.startswith(("$", "x-")):
            meant = closest(key, known)
            hint = "arguments go under `properties`"
            yield key, f"did you mean `{meant}`? If not, {hint}" if meant else hint


def _broken_references(schema: JsonObject) -> Iterator[str]:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, Registry().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        pending += [(each, resolver.in_subresource(each)) for each in resource.subresources()]
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            try:
                resolver.lookup(resource.contents["$ref"])
            except Unresolvable:
                yield f"`{resource.contents['$ref']}` is not in this schema"


def may_be_costly(schema: Json) -> bool:
    return any(isinstance(each, dict) and not _COSTLY.isdisjoint(each) for each in walk(schema))


def declared_names(schema: JsonObject) -> list[str] | None:
    """The names of all arguments that `schema` declares. None if they cannot be listed."""
    others = schema.get("additionalProperties", "properties" not in schema)
    if others is not False or not _DECLARING.isdisjoint(schema):
        return None
    return [*schema.get("properties", ()), *schema.get("required", ())]


def misfit(validator: "Validator", args: Mapping[str, Json]) -> str | None:
    """Why `args` do not fit, in words for the agent. None if they fit."""
    from jsonschema.exceptions import best_match

    error = best_match(validator.iter_errors(args))
    return None if error is None else _described(error, error.json_path[1:].removeprefix("."))


def _described(error: "ValidationError", place: str) -> str:
    message = clip(error.message, 300)
    return f"`{clip(place, 100)}`: {message}" if place else message


def certain_misfits(
    schema: JsonObject, args: JsonObject, *, is_whole: bool, is_literal: bool = False
) -> Iterator[tuple[str, str, str]]:
    """What cannot fit in the arguments that a spec writes, as the name, a message and a hint.

    Without `is_whole`, the call may have more than `args`, also within a mapping or a list. Values
    with templates, and parts of the schema that could hold up the loading, are left to the trial.
    """
    properties = schema.get("properties", {})
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    unknown = [name for name in args if name not in properties and is_closed]
    for name in unknown:
        yield name, f"has no argument `{name}`", suggest(name, properties)
    for name in schema.get("required", ()) if is_whole and not unknown else ():
        if name not in args:
            yield name, f"needs the argument `{name}`", ""
    for name, value in args.items():
        is_rendered = any(isinstance(each, str) and is_template(each) for each in walk(value))
        is_a_part = not is_whole and isinstance(value, dict | list)
        if name not in properties or is_a_part or (is_rendered and not is_literal):
            continue
        if not may_be_costly(properties[name]):
            for error in validator_of(schema).evolve(schema=properties[name]).iter_errors(value):
                hint = "put it in quotes" if error.validator_value == "string" else ""
                yield name, f"cannot take {brief(value, 60)}: {_described(error, name)}", hint
