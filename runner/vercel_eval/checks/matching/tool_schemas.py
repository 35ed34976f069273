"""Finds what a tool's input schema rules out, among the things that a spec expects of a call.

Each function returns the reason, or None. In doubt it returns None, so a keyword that is not known
here rules nothing out. Importing this loads jsonschema, which is slow.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from vercel_eval.checks.matching.arguments import Where, holds, spellings
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.checks.matching.numbers import number_of
from vercel_eval.checks.matching.schemas import declared_types, type_of
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.conversion import NumberCell
from vercel_eval.spec.introspection import ABSENT
from vercel_eval.text import brief, is_number, suggest
from vercel_eval.workers.offload import check_time_slice, move_to_worker

_MAX_DEPTH = 16  # of references and choices, since a schema may refer to itself
_ANY_TYPE = frozenset({"string", "number", "boolean", "null", "array", "object"})
_SCALAR_KEYWORDS = (
    *("type", "enum", "const", "minLength", "maxLength", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)
# Text is parsed where another type is expected, so every matcher applies to a string.
_TYPES_FOR = {
    "contains": {"string", "array", "object"},
    "not_contains": {"string", "array", "object"},
    "min": {"string", "number"},
    "max": {"string", "number"},
}
# The keywords that this module reads, as every draft since 6 has them. Checking a schema against
# its whole meta-schema takes a hundred times as long.
_TYPE_NAMES = {"enum": [*sorted(_ANY_TYPE), "integer"]}
_SHAPE: JsonObject = {
    "properties": {
        "type": {"anyOf": [_TYPE_NAMES, {"type": "array", "items": _TYPE_NAMES}]},
        **{key: {"type": "array", "items": {"$ref": "#"}} for key in ("anyOf", "oneOf", "allOf")},
        **{key: {"$ref": "#"} for key in ("items", "additionalProperties")},
        **{
            key: {"type": "object", "additionalProperties": {"$ref": "#"}}
            for key in ("properties", "$defs", "definitions")
        },
        **{key: {"type": "number"} for key in ("minLength", "maxLength", "minimum", "maximum")},
        **{key: {"type": "string"} for key in ("$ref", "pattern")},
        **{key: {"type": "array"} for key in ("enum", "required")},
    }
}


@dataclass(frozen=True)
class _Schema:
    """A part of a tool's schema, with the whole in which its references are looked up."""

    content: Json
    root: JsonObject = field(repr=False)

    @property
    def alternatives(self) -> list["_Schema"]:
        """The schemas of which a value must fit one, each without references and choices."""
        return [_Schema(each, self.root) for each in self._expanded(self.content, 0)]

    def _expanded(self, content: Json, depth: int) -> list[JsonObject]:
        check_time_slice()
        if not isinstance(content, dict) or depth > _MAX_DEPTH:
            return [{}]
        groups = [content[key] for key in ("anyOf", "oneOf") if content.get(key)]
        groups += [[part] for part in content.get("allOf", ())]
        if "$ref" in content:
            groups.append([self._referenced(content["$ref"])])
        found = [content]
        for group in groups:
            choices = [each for choice in group for each in self._expanded(choice, depth + 1)]
            found = [_merged(earlier, each) for earlier in found for each in choices]
        return [*found, {"type": "null"}] if content.get("nullable") is True else found

    def _referenced(self, reference: str) -> Json:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self.root))
        try:
            return resolver.lookup(reference).contents
        except Unresolvable:  # a remote reference is never fetched
            return {}

    @property
    def types(self) -> frozenset[str]:
        return frozenset(declared_types(self.content)) or _ANY_TYPE

    @property
    def properties(self) -> Mapping[str, Json]:
        return dict(self.content.get("properties") or {})

    def entry(self, name: str) -> "_Schema | None":
        """The schema of a mapping's entry. None if the mapping lists its keys, and not this one."""
        if name in self.properties:
            return _Schema(self.properties[name], self.root)
        if "patternProperties" in self.content:
            return _Schema({}, self.root)
        # JSON Schema allows further keys by default, but a tool that lists its own ignores them.
        further = self.content.get("additionalProperties", "properties" not in self.content)
        return None if further is False else _Schema(further, self.root)

    @property
    def element(self) -> "_Schema":
        return _Schema(
            {} if "prefixItems" in self.content else self.content.get("items"), self.root
        )

    @property
    def listed_values(self) -> list[Json] | None:
        """Every value that fits, if they can be listed."""
        if "const" in self.content:
            return [self.content["const"]]
        if "enum" in self.content:
            return list(self.content["enum"])
        if self.types <= {"boolean", "null"}:
            return [each for each in (True, False, None) if type_of(each) in self.types]
        return None

    def __str__(self) -> str:
        shown = [
            {key: each.content[key] for key in _SCALAR_KEYWORDS if key in each.content}
            for each in self.alternatives
        ]
        return " or ".join(brief(each, 200) for each in shown[:5])


def _merged(one: JsonObject, other: JsonObject) -> JsonObject:
    """A schema that accepts at least the values that fit both `one` and `other`."""
    merged = other | one
    if "properties" in one and "properties" in other:
        merged["properties"] = other["properties"] | one["properties"]
    return merged


class ToolSchema:
    """The schema of a tool's arguments. A malformed schema rules nothing out."""

    def __init__(self, schema: JsonObject) -> None:
        schema = schema if Draft202012Validator(_SHAPE).is_valid(schema) else {}
        self._alternatives = _Schema(schema, schema).alternatives

    @cached_property
    def defaults(self) -> JsonObject:
        """The value that the tool declares for each argument that a call leaves out."""
        only, *others = self._alternatives
        declared = {} if others else only.properties
        return {
            name: each["default"]
            for name, each in declared.items()
            if isinstance(each, dict) and "default" in each
        }

    @cached_property
    def required(self) -> list[str]:
        """The arguments that every call must have."""
        first, *others = (each.content.get("required", []) for each in self._alternatives)
        return [name for name in first if all(name in each for each in others)]

    def known_among(self, names: Collection[str]) -> int:
        """How many of `names` the tool has as arguments."""
        return max(sum(bool(each.entry(name)) for name in names) for each in self._alternatives)

    def rules_out(self, args: JsonObject, where: Where, *, loosely: bool) -> str | None:
        """Why no valid call has `args` among its arguments and satisfies `where`."""
        return _if_all(
            _first(_arguments_ruled_out(each, args, where, loosely)) for each in self._alternatives
        )

    def misplaced_matchers(self, args: JsonObject) -> str | None:
        """The first of `args` that consists of matchers, unless it is declared as a mapping."""
        for name, value in args.items():
            if isinstance(value, dict) and value and value.keys() <= Matchers.all_keys().keys():
                entries = filter(None, (each.entry(name) for each in self._alternatives))
                choices = (choice for entry in entries for choice in entry.alternatives)
                if not any("object" in declared_types(each.content) for each in choices):
                    return name
        return None


def _arguments_ruled_out(
    tool: _Schema, args: JsonObject, where: Where, loosely: bool
) -> Iterator[str | None]:
    for name in (*args, *where):
        argument = tool.entry(name)
        if argument is None:
            hint = suggest(name, tool.properties) if tool.properties else "it takes none"
            yield f"has no argument `{name}`; {hint}"
            continue
        if name in args:
            yield _value_ruled_out(argument, args[name], name, loosely)
        if name in where:
            is_optional = name not in tool.content.get("required", ())
            if not (is_optional and holds(where[name], None, loosely=loosely)):
                yield _matchers_ruled_out(argument, where[name], name, loosely)


def _first(reasons: Iterable[str | None]) -> str | None:
    return next(filter(None, reasons), None)


def _if_all(reasons: Iterable[str | None]) -> str | None:
    """A reason, if every alternative has one. The longest is usually the most specific."""
    found = list(reasons)
    return None if None in found else max(filter(None, found), key=len, default=None)


def _value_ruled_out(schema: _Schema, value: Json, path: str, loosely: bool) -> str | None:
    """Mappings in `value` may be parts of the real ones, so their `required` does not count."""
    fitting = [each for each in schema.alternatives if _top_level_fits(each, value, loosely)]
    if not fitting:
        return f"takes {schema} as `{path}`, which rules out {brief(value, 120)}"
    return _if_all(_first(_parts_ruled_out(each, value, path, loosely)) for each in fitting)


def _parts_ruled_out(
    schema: _Schema, value: Json, path: str, loosely: bool
) -> Iterator[str | None]:
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield _value_ruled_out(schema.element, each, f"{path}[{index}]", loosely)
    elif isinstance(value, dict):
        for name, each in value.items():
            entry = schema.entry(name)
            if entry is None:
                yield f"has no `{name}` in `{path}`; {suggest(name, schema.properties)}"
            else:
                yield _value_ruled_out(entry, each, f"{path}.{name}", loosely)


def _top_level_fits(schema: _Schema, value: Json, loosely: bool) -> bool:
    if isinstance(value, dict | list):
        return type_of(value) in schema.types
    keywords = {
        key: schema.content[key]
        for key in _SCALAR_KEYWORDS
        if key in schema.content and (is_number(schema.content[key]) or "exclusive" not in key)
    }
    if "pattern" in keywords:
        move_to_worker()  # jsonschema searches with `re`, which has no timeout
    candidates = spellings(value) if loosely or isinstance(value, NumberCell) else [value]
    if isinstance(value, NumberCell):
        candidates.append(float(value))
    with suppress(re.error):  # the pattern is JavaScript's
        return any(
            Draft202012Validator(keywords).is_valid(each)
            for each in candidates
            if not isinstance(each, dict | list)
        )
    return True


def _matchers_ruled_out(schema: _Schema, wanted: Matchers, name: str, loosely: bool) -> str | None:
    if any(_may_hold(each, wanted, loosely) for each in schema.alternatives):
        return None
    return f"takes {schema} as `{name}`, on which {brief(wanted.given(), 200)} can never hold"


def _may_hold(schema: _Schema, wanted: Matchers, loosely: bool) -> bool:
    values = schema.listed_values
    if values is not None:
        return any(holds(wanted, each, loosely=loosely) for each in values)
    types = set(schema.types) - {"null"}
    for name in wanted.names:
        types &= _TYPES_FOR.get(name, _ANY_TYPE)
    if isinstance(wanted.schema, dict) and (described := declared_types(wanted.schema)):
        other_spellings = {"number", "boolean"} if "string" in described else {"string"}
        types &= described | other_spellings if loosely else described
    is_null = "null" in schema.types and holds(wanted, None, loosely=loosely)
    return is_null or (
        _bounds_overlap(schema, wanted)
        and any(
            _may_equal(schema, each, wanted, loosely) and _may_contain(schema, each, wanted)
            for each in types
        )
    )


def _bounds_overlap(schema: _Schema, wanted: Matchers) -> bool:
    lows, highs = (
        [
            number
            for each in bounds
            if each is not ABSENT and (number := number_of(each)) is not None
        ]
        for bounds in (
            (wanted.min, schema.content.get("minimum")),
            (wanted.max, schema.content.get("maximum")),
        )
    )
    return all(low <= high for low in lows for high in highs)


def _may_equal(schema: _Schema, type: str, wanted: Matchers, loosely: bool) -> bool:
    expected = wanted.equals
    if expected is ABSENT or (type == "string" and not isinstance(expected, str)):
        return True
    if wanted.ignore_case or wanted.tolerance:  # other values than `expected` are equal to it
        return type in map(type_of, spellings(expected))
    return _value_ruled_out(schema, expected, "", loosely) is None


def _may_contain(schema: _Schema, type: str, wanted: Matchers) -> bool:
    if wanted.contains is ABSENT or wanted.ignore_case or wanted.tolerance or type == "string":
        return True
    for item in wanted.contains:
        if type == "array":
            is_possible = _value_ruled_out(schema.element, item, "", loosely=True) is None
        elif isinstance(item, str):
            is_possible = schema.entry(item) is not None
        else:
            is_possible = (
                is_number(item) or _value_ruled_out(schema, item, "", loosely=True) is None
            )
        if not is_possible:
            return False
    return True
