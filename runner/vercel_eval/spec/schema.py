"""Checks a document against the JSON Schema, and says what is wrong in an author's words."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator, ValidationError

from vercel_eval.errors import Problem
from vercel_eval.spec.document import Document, Where
from vercel_eval.text import as_text, brief, closest, suggest

SCHEMA_FILE = Path(__file__).with_name("spec.schema.json")
_TYPES = {
    "string": "text",
    "object": "a mapping",
    "array": "a list",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "nothing",
}
_BOUNDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "more than"}
_DECLARATIONS = ("images", "sandboxes", "services", "state")


def _inlined(part: Any, definitions: dict[str, Any]) -> Any:
    """Resolving each $ref once here halves the time that validation takes."""
    if isinstance(part, list):
        return [_inlined(each, definitions) for each in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        return _inlined(definitions[part["$ref"].rpartition("/")[2]], definitions)
    return {key: _inlined(value, definitions) for key, value in part.items() if key != "definitions"}


@cache
def _schema() -> dict[str, Any]:
    written = json.loads(SCHEMA_FILE.read_bytes())
    return dict(_inlined(written, written["definitions"]))


def _homes(key: str, part: dict[str, Any], name: str = "") -> Iterator[str]:
    """The places in a spec where `key` would be right."""
    if key in part.get("properties", ()):
        yield f"under `{name}`" if name else "at the top level"
    for child, schema in part.get("properties", {}).items():
        yield from _homes(key, schema, f"{name}.{child}".lstrip("."))
    for keyword, suffix in (("items", "[]"), ("additionalProperties", ".NAME")):
        if isinstance(part.get(keyword), dict):
            yield from _homes(key, part[keyword], name + suffix)


def _describe(error: ValidationError, name: str) -> tuple[str, str]:
    wanted: Any = error.validator_value
    found = error.instance
    part: Any = error.schema
    match error.validator:
        case "type":
            types = [wanted] if isinstance(wanted, str) else wanted
            shown = _TYPES["object" if isinstance(found, dict) else "array"] if isinstance(found, dict | list) else None
            quotable = "string" in types and isinstance(found, int | float)
            return (
                f"{name} must be {' or '.join(_TYPES[each] for each in types)}, "
                + ("but is empty" if found is None else f"not {shown or brief(found, 60)}"),
                f'quote it: "{as_text(found)}"' if quotable else part.get("description", ""),
            )
        case "enum":
            return f"{name} cannot be {brief(found, 60)}", suggest(as_text(found), map(as_text, wanted))
        case "minItems" | "minLength" | "minProperties":
            return f"{name} must not be empty", part.get("description", "")
        case "pattern":
            return f"{brief(found, 60)} is not valid for {name}", part["patternErrorMessage"]
        case bound if bound in _BOUNDS:
            return f"{name} must be {_BOUNDS[str(bound)]} {wanted}", ""
        case "maxLength":
            return f"{name} is longer than the limit of {wanted} characters", ""
    return f"{name}: {error.message[:200]}", ""


class Shape:
    """Validates `document.data` and prunes what is wrong, so that later passes can report their share too."""

    def __init__(self, document: Document, *, plan_only: bool = False) -> None:
        self._schema = _schema()["properties"]["agent"] if plan_only else _schema()
        self.problems: list[Problem] = []
        self.damaged: set[Where] = set()
        self._document = document
        self._renamed: set[Where] = set()
        self._misplaced: set[str] = set()
        self._check()
        if self._renamed:  # what stood under a misspelt key has not been looked at yet
            self._check()

    def _check(self) -> None:
        errors = list(Draft7Validator(self._schema).iter_errors(self._document.data))
        for error in sorted(errors, key=lambda each: each.validator == "required"):
            where: Where = tuple(error.absolute_path)
            if error.validator == "additionalProperties":
                self._unknown_keys(error, where)
            elif error.validator == "required":
                self._missing_keys(error, where)
            elif where not in self.damaged:
                is_key = "propertyNames" in error.absolute_schema_path
                names = [part for part in where if isinstance(part, str)]
                name = f"`{names[-1]}`" if names else "a spec"
                name = (
                    f"a name in {name}"
                    if is_key
                    else f"an entry of {name}"
                    if where and where[-1] not in names
                    else name
                )
                at = self._document.locate((*where, str(error.instance)) if is_key else where, key=is_key)
                self.problems.append(Problem(at, *_describe(error, name)))
                if not is_key:
                    self._prune(where)

    def _unknown_keys(self, error: ValidationError, where: Where) -> None:
        mapping: Any = error.instance
        part: Any = error.schema
        known = part["properties"]
        for key in [key for key in mapping if key not in known and (where or not key.startswith("x-"))]:
            value = mapping.pop(key)
            homes = list(_homes(key, _schema()))
            likely = closest(key, known.keys() - mapping.keys())
            hint = suggest(key, known)
            if homes and not (likely and likely.rstrip("s") == key.rstrip("s")):
                hint = f"it belongs {' or '.join(homes[:3])}; check its indentation"
                self._misplaced.add(key)
                if "under `agent`" in homes:  # where its absence would be a second error
                    self.damaged.add(("agent", key))
            elif likely:
                hint = f"did you mean `{likely}`?"
                mapping[likely] = value
                self._renamed.add((*where, likely))
            self.damaged.add((*where, key))
            self.problems.append(Problem(self._document.locate((*where, key), key=True), f"unknown key `{key}`", hint))

    def _missing_keys(self, error: ValidationError, where: Where) -> None:
        part: Any = error.schema
        mapping: Any = error.instance
        for key in part["required"]:
            if key not in mapping and (*where, key) not in self.damaged:
                self.damaged.add((*where, key))
                if key not in self._misplaced:
                    hint = part["properties"][key].get("description", "")
                    self.problems.append(Problem(self._document.locate(where), f"`{key}` is missing", hint))

    def _prune(self, where: Where) -> None:
        self.damaged.add(where)
        if not where:
            self._document.data = {}
            return
        parent = self._document.data
        for part in where[:-1]:
            parent = parent[part]
        if isinstance(parent, list):
            parent[int(where[-1])] = None  # keeps the positions of the other entries
        elif len(where) > 1 and where[-2] in _DECLARATIONS and where[0] in _DECLARATIONS and len(where) % 2 == 0:
            parent[where[-1]] = {}  # keeps the name declared
        else:
            del parent[where[-1]]
