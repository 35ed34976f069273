"""Reads from a request, in any protocol, the schemas of the tools that a program offers."""

from vercel_eval.json_types import JsonObject
from vercel_eval.models.replies import lenient

_SCHEMA_FIELDS = ("input_schema", "parameters", "parametersJsonSchema")


def offered_schemas(request: JsonObject) -> dict[str, JsonObject]:
    """By name. A tool that takes free text has no schema, and is left out."""
    schemas = {}
    for tool in lenient.mappings(request.get("tools")):
        grouped = lenient.mappings(tool.get("functionDeclarations"))
        for each in (tool, lenient.mapping(tool.get("function")), *grouped):
            schema = next((each[name] for name in _SCHEMA_FIELDS if name in each), None)
            if isinstance(schema, dict):
                schemas[lenient.string(each.get("name"))] = schema
    return schemas
