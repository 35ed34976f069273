"""Adapts a tool's schema to providers, which accept less than MCP allows.

What cannot stay in the schema goes into the tool's description, so the model still reads it. The
tool's server checks the arguments in any case.
"""

import json
import re
from dataclasses import replace
from typing import NamedTuple

from pydantic_ai.tools import ToolDefinition

from vercel_eval.gateway.surrogates import encodable, encodable_data
from vercel_eval.json_types import Json, JsonObject

_NOT_AT_THE_ROOT = ("anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref")
_INTO_A_BRANCH = re.compile(r"#/(anyOf|oneOf|allOf)/")
_MOVED = "original"  # the entry of `$defs` that keeps the root's branches for such references
_CLAUDE_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_HOLD_SCHEMAS = (
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "contains", "additionalProperties"),
)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


class _Fields(NamedTuple):
    properties: JsonObject
    required: list[str]


def adapt_tool(tool: ToolDefinition, model_name: str) -> ToolDefinition:
    """Return `tool` in a form that is accepted for the model, also through a proxy."""
    root = _modern(encodable_data(tool.parameters_json_schema))
    properties, required = _fields(root, root, set())
    left_out = {key: root.pop(key) for key in _NOT_AT_THE_ROOT if key in root}
    if f'"#/$defs/{_MOVED}/' in json.dumps([root, left_out]):
        branches = {key: left_out[key] for key in ("anyOf", "oneOf", "allOf") if key in left_out}
        root["$defs"] = {_MOVED: branches} | root.get("$defs", {})
    if "claude" in model_name.lower():
        odd = [name for name in properties if not _CLAUDE_PROPERTY.fullmatch(name)]
        if odd:
            left_out["properties"] = {name: properties.pop(name) for name in odd}
            left_out["required"] = required
            required = [name for name in required if name not in odd]
            root["additionalProperties"] = True
    root |= {"type": "object", "properties": properties, "required": required}
    if not required:
        del root["required"]
    description = encodable(tool.description or "")
    if left_out:
        description += f"\n\nThe arguments must also match this schema: {json.dumps(left_out)}"
    return replace(tool, parameters_json_schema=root, description=description.strip() or None)


def _modern(schema: Json) -> Json:
    """Return a schema, or a list of them, in draft 2020-12 and with `items` on every array."""
    if isinstance(schema, list):
        return [_modern(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != "$schema"}
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        schema["items"] = schema.pop("additionalItems", None) or {}
    kind = schema.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        schema.setdefault("items", {})
    for exclusive, inclusive in _EXCLUSIVE.items():
        if isinstance(schema.get(exclusive), bool):
            is_exclusive = schema.pop(exclusive)
            if is_exclusive and inclusive in schema:
                schema[exclusive] = schema.pop(inclusive)
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    if _INTO_A_BRANCH.match(str(schema.get("$ref"))):
        schema["$ref"] = f"#/$defs/{_MOVED}{schema['$ref'].removeprefix('#')}"
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            schema[key] = _modern(value)
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            schema[key] = {name: _modern(each) for name, each in value.items()}
    return schema


def _fields(schema: Json, root: JsonObject, followed: set[str]) -> _Fields:
    """Return each property that `schema` or a branch of it has, and those it always requires."""
    if not isinstance(schema, dict):
        return _Fields({}, [])
    parts = [_Fields(schema.get("properties") or {}, schema.get("required", []))]
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference not in followed:
        followed.add(reference)  # once only, since references can form a circle
        parts.append(_fields(_target(reference, root), root, followed))
    parts += [_fields(branch, root, followed) for branch in schema.get("allOf") or []]
    for key in ("anyOf", "oneOf"):
        choices = [_fields(branch, root, followed) for branch in schema.get(key) or []]
        if choices:
            parts.append(_either(choices))
    required = [name for part in parts for name in part.required]
    return _Fields(_merged(parts, "allOf"), list(dict.fromkeys(required)))


def _either(choices: list[_Fields]) -> _Fields:
    required = choices[0].required
    for choice in choices:
        required = [name for name in required if name in choice.required]
    return _Fields(_merged(choices, "anyOf"), required)


def _merged(parts: list[_Fields], combinator: str) -> JsonObject:
    """Return the properties of all parts. Where they differ on one, `combinator` joins them."""
    versions: dict[str, list[Json]] = {}
    for part in parts:
        for name, schema in part.properties.items():
            if schema not in versions.setdefault(name, []):
                versions[name].append(schema)
    merged = {}
    for name, schemas in versions.items():
        merged[name] = schemas[0] if len(schemas) == 1 else {combinator: schemas}
    return merged


def _target(reference: str, root: JsonObject) -> Json:
    """Return what a reference within the schema points at, or None."""
    target: Json = root
    for key in reference.split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return target
