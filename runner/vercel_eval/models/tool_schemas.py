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

_REJECTED_AT_ROOT = ("anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref")
_REFERENCE_INTO_BRANCH = re.compile(r"#/(anyOf|oneOf|allOf)/")
# The root's branches move to this entry of `$defs`, so that references into them still resolve.
_MOVED_BRANCHES = "original"
_CLAUDE_PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_SUBSCHEMA_KEYWORDS = (
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "contains", "additionalProperties"),
)
_NAMED_SUBSCHEMA_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions")
_EXCLUSIVE_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


class _Fields(NamedTuple):
    properties: JsonObject
    required: list[str]


def adapt_tool(tool: ToolDefinition, model_name: str) -> ToolDefinition:
    """Return `tool` in a form that the model's provider accepts, even behind a proxy."""
    root = _to_draft_2020(encodable_data(tool.parameters_json_schema))
    properties, required = _collect_fields(root, root, set())
    left_out = {key: root.pop(key) for key in _REJECTED_AT_ROOT if key in root}
    if f'"#/$defs/{_MOVED_BRANCHES}/' in json.dumps([root, left_out]):
        branches = {key: left_out[key] for key in ("anyOf", "oneOf", "allOf") if key in left_out}
        root["$defs"] = {_MOVED_BRANCHES: branches} | root.get("$defs", {})
    if "claude" in model_name.lower():
        rejected = [name for name in properties if not _CLAUDE_PROPERTY_NAME.fullmatch(name)]
        if rejected:
            left_out["properties"] = {name: properties.pop(name) for name in rejected}
            left_out["required"] = required
            required = [name for name in required if name not in rejected]
            root["additionalProperties"] = True
    root |= {"type": "object", "properties": properties, "required": required}
    if not required:
        del root["required"]
    description = encodable(tool.description or "")
    if left_out:
        description += f"\n\nThe arguments must also match this schema: {json.dumps(left_out)}"
    return replace(tool, parameters_json_schema=root, description=description.strip() or None)


def _to_draft_2020(schema: Json) -> Json:
    """Return a schema, or a list of them, in draft 2020-12 and with `items` on every array."""
    if isinstance(schema, list):
        return [_to_draft_2020(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != "$schema"}
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        schema["items"] = schema.pop("additionalItems", None) or {}
    kind = schema.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        schema.setdefault("items", {})
    for exclusive, inclusive in _EXCLUSIVE_BOUNDS.items():
        if isinstance(schema.get(exclusive), bool):
            is_exclusive = schema.pop(exclusive)
            if is_exclusive and inclusive in schema:
                schema[exclusive] = schema.pop(inclusive)
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    if _REFERENCE_INTO_BRANCH.match(str(schema.get("$ref"))):
        schema["$ref"] = f"#/$defs/{_MOVED_BRANCHES}{schema['$ref'].removeprefix('#')}"
    for key, value in schema.items():
        if key in _SUBSCHEMA_KEYWORDS:
            schema[key] = _to_draft_2020(value)
        elif key in _NAMED_SUBSCHEMA_KEYWORDS and isinstance(value, dict):
            schema[key] = {name: _to_draft_2020(each) for name, each in value.items()}
    return schema


def _collect_fields(schema: Json, root: JsonObject, followed: set[str]) -> _Fields:
    """Return the properties of `schema` and its branches, and the names that it always requires."""
    if not isinstance(schema, dict):
        return _Fields({}, [])
    parts = [_Fields(schema.get("properties") or {}, schema.get("required", []))]
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference not in followed:
        followed.add(reference)  # once only, since references can form a circle
        parts.append(_collect_fields(_resolve_reference(reference, root), root, followed))
    parts += [_collect_fields(branch, root, followed) for branch in schema.get("allOf") or []]
    for key in ("anyOf", "oneOf"):
        choices = [_collect_fields(branch, root, followed) for branch in schema.get(key) or []]
        if choices:
            parts.append(_fields_of_alternatives(choices))
    required = [name for part in parts for name in part.required]
    return _Fields(_merge_properties(parts, "allOf"), list(dict.fromkeys(required)))


def _fields_of_alternatives(choices: list[_Fields]) -> _Fields:
    required = choices[0].required
    for choice in choices:
        required = [name for name in required if name in choice.required]
    return _Fields(_merge_properties(choices, "anyOf"), required)


def _merge_properties(parts: list[_Fields], combinator: str) -> JsonObject:
    """Return the properties of all parts. `combinator` joins differing schemas of a property."""
    versions: dict[str, list[Json]] = {}
    for part in parts:
        for name, schema in part.properties.items():
            if schema not in versions.setdefault(name, []):
                versions[name].append(schema)
    merged = {}
    for name, schemas in versions.items():
        merged[name] = schemas[0] if len(schemas) == 1 else {combinator: schemas}
    return merged


def _resolve_reference(reference: str, root: JsonObject) -> Json:
    """Return what a reference within the schema points at, or None."""
    target: Json = root
    for key in reference.split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return target
