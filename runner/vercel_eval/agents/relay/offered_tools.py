"""Reads from a request, in any protocol, the schemas of the tools that a program offers."""

from vercel_eval.json_types import JsonObject
from vercel_eval.models.replies import lenient

_GROUP_FIELDS = ("tools", "functionDeclarations")
_SCHEMA_FIELDS = ("input_schema", "parameters", "parametersJsonSchema")


def offered_schemas(request: JsonObject) -> dict[str, JsonObject]:
    """By name. A tool that takes free text has no schema, and is left out."""
    schemas = {}
    # The Responses API also takes tools in an item of the input, and within a namespace.
    pending = [request, *lenient.mappings(request.get("input"))]
    while pending:
        part = pending.pop()
        for group in _GROUP_FIELDS:
            pending += lenient.mappings(part.get(group))
        tool = lenient.mapping(part.get("function")) or part
        schema = next((tool[name] for name in _SCHEMA_FIELDS if name in tool), None)
        if isinstance(schema, dict):
            schemas[lenient.string(tool.get("name"))] = schema
    return schemas
