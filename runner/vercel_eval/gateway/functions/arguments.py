"""Runs in a sandbox: holds a call's arguments against a schema that `signatures` has written.

The runner's jsonschema is not used, since large arguments would hold up the other trials there.
"""

from __future__ import annotations

import json
from typing import Any

_MAX_QUOTE = 100
_CLASSES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}


class Misfit(Exception):
    """The arguments do not fit. The message is for the agent."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"bad arguments at {path}: {problem}")


def fitted(value: Any, schema: dict[str, Any], path: str = "$") -> Any:
    """Return `value` as the function takes it, with 2 for the integer 2.0. Raises `Misfit`."""
    if "anyOf" in schema:
        return _fitted_to_any(value, schema, path)
    kind = schema.get("type")
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    has_type = kind is None or type(value) in _CLASSES[kind]
    if not has_type or not _is_among(value, schema.get("enum", [value])):
        raise Misfit(path, f"expected {_expected(schema)}, not {_quoted(value)}")
    if kind == "array":
        return [fitted(it, schema["items"], f"{path}[{index}]") for index, it in enumerate(value)]
    return _fitted_object(value, schema, path) if kind == "object" else value


def _is_among(value: object, choices: list[object]) -> bool:
    # `==` alone would take true for 1.
    return any(value == it and isinstance(value, bool) == isinstance(it, bool) for it in choices)


def _fitted_to_any(value: Any, schema: dict[str, Any], path: str) -> Any:
    within = None  # what is wrong inside a list or a mapping, where one is allowed
    for choice in schema["anyOf"]:
        try:
            return fitted(value, choice, path)
        except Misfit as misfit:
            if (choice.get("type"), type(value)) in (("array", list), ("object", dict)):
                within = misfit
    raise within or Misfit(path, f"expected {_expected(schema)}, not {_quoted(value)}")


def _fitted_object(value: dict[str, Any], schema: dict[str, Any], path: str) -> dict[str, Any]:
    properties = schema.get("properties", {})
    others = schema.get("additionalProperties", True)
    result = {}
    for key, each in value.items():
        inner = properties.get(key, others)
        if inner is False:
            known = ", ".join(properties) or "none"
            raise Misfit(path, f"{_quoted(key)} is unknown; the names are: {known}")
        result[key] = each if inner is True else fitted(each, inner, f"{path}.{_unless_long(key)}")
    for key in schema.get("required", ()):
        if key not in value:
            raise Misfit(path, f"{_quoted(key)} is missing")
    return result


def _expected(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_expected, schema["anyOf"]))
    return " or ".join(map(_quoted, schema.get("enum", ()))) or schema.get("type", "anything")


def _quoted(value: object) -> str:
    return _unless_long(json.dumps(value, ensure_ascii=False))


def _unless_long(text: str) -> str:
    """A long text is left out whole, since a cut could leave a part of a secret unredacted."""
    return text if len(text) <= _MAX_QUOTE else f"({len(text)} characters)"
