"""The JSON Schema for editors, which see one file at a time and fill in no vars.

The loader's schema describes a merged spec with its vars filled in. The editor's schema also
accepts an incomplete base, a null that removes an inherited value, and a template in a templated
field.
"""

import copy
import json

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.templated_fields import ANY, TemplatedFields, fields_below, spec_fields
from vercel_eval.spec.keys.json_schema import json_schema
from vercel_eval.spec.keys.key import FilledAs
from vercel_eval.spec.merging import null_removes
from vercel_eval.spec.model.spec import SPEC

SCHEMA_FILE_NAME = "spec.schema.json"
_HEADER = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "vercel-eval spec"}
_TEMPLATE = {"type": "string", "pattern": r"\{\{"}
_NULL = {"type": "null"}


def _any_key(*keys: str) -> JsonObject:
    return {"anyOf": [{"required": [key]} for key in keys]}


def _each_of(key: str, schema: JsonObject) -> JsonObject:
    return {"properties": {key: {"additionalProperties": schema}}}


_SERVICES_START = _each_of("sandboxes", _each_of("services", _any_key("run", "functions")))
_HAS_GREETING = {"required": ["agent"], "properties": {"agent": {"required": ["greeting"]}}}
_PROMPT_OR_GREETING = {"anyOf": [{"required": ["prompt"]}, _HAS_GREETING]}


def editor_schema() -> str:
    definitions: JsonObject = {}
    schema = {**_HEADER, **json_schema(SPEC, definitions), "definitions": definitions}
    complete_spec = _SchemaEditor(schema).requirements(schema)
    _SchemaEditor(schema).loosen(schema, spec_fields(), ())
    # Cases may bring all the checks.
    complete_spec["required"].remove("scoring")
    scoring = {
        "required": ["scoring"],
        "properties": {"scoring": complete_spec["properties"].pop("scoring")},
    }
    complete_spec["anyOf"] = [scoring, {"required": ["cases"]}]
    complete_spec["required"].remove("agent")
    complete_spec["allOf"] = [_any_key("agent", "agents"), _PROMPT_OR_GREETING, _SERVICES_START]
    complete_spec["properties"].pop("agents", None)  # a preset may supply required keys
    # Keys are required only in a file that has a name and extends nothing.
    schema["if"] = {"required": ["name"], "not": {"required": ["extends"]}}
    schema["then"] = complete_spec
    return json.dumps(schema, indent=1) + "\n"


class _SchemaEditor:
    def __init__(self, schema: JsonObject) -> None:
        self._definitions: JsonObject = schema["definitions"]

    def requirements(self, part: JsonObject) -> JsonObject:
        """A schema with only the `required` keywords of `part`, leaving out those within lists."""
        part = self._resolved(part)
        found = {"required": copy.copy(part["required"])} if "required" in part else {}
        named = {key: self.requirements(each) for key, each in part.get("properties", {}).items()}
        if any(named.values()):
            found["properties"] = {key: each for key, each in named.items() if each}
        others = part.get("additionalProperties")
        if isinstance(others, dict) and self.requirements(others):
            found["additionalProperties"] = self.requirements(others)
        return found

    def loosen(
        self, part: JsonObject, fields: TemplatedFields | None, where: tuple[str, ...] | None
    ) -> None:
        """Edit `part` in place to accept missing keys, templates and nulls that remove.

        `where` is None within a list, whose items are never merged and so must be complete.
        """
        part = self._resolved(part)
        if where is not None:
            part.pop("required", None)
        named = part.get("properties", {})
        for key in named:
            self._loosen_child(named, key, fields_below(fields, key), _within(where, key))
        if isinstance(part.get("additionalProperties"), dict):
            self._loosen_child(
                part, "additionalProperties", fields_below(fields, ANY), _within(where, ANY)
            )
        if "items" in part:
            self._loosen_child(part, "items", fields_below(fields, ANY), None)

    def _loosen_child(
        self,
        parent: JsonObject,
        key: str,
        fields: TemplatedFields | None,
        where: tuple[str, ...] | None,
    ) -> None:
        child = parent[key]
        self.loosen(child, fields, where)
        if isinstance(fields, FilledAs):
            child = _also_accepting(child, _TEMPLATE)
        if where and null_removes(where):
            child = _also_accepting(child, _NULL)
        parent[key] = child

    def _resolved(self, part: JsonObject) -> JsonObject:
        if "anyOf" in part:
            part = part["anyOf"][0]
        if "$ref" in part:
            return self._resolved(self._definitions[part["$ref"].rpartition("/")[2]])
        return part


def _within(where: tuple[str, ...] | None, key: str) -> tuple[str, ...] | None:
    return None if where is None else (*where, key)


def _also_accepting(part: JsonObject, other: Json) -> JsonObject:
    """`part` extended to accept `other`. The description stays on top, where editors look."""
    if "anyOf" not in part:
        own = {key: value for key, value in part.items() if key != "description"}
        part = {key: part[key] for key in part.keys() - own.keys()} | {"anyOf": [own]}
    if other not in part["anyOf"]:
        part["anyOf"].append(other)
    return part
