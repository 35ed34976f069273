"""Validates a document against the JSON Schema, and words each error for a spec's author."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from jsonschema import Draft7Validator, ValidationError

from vercel_eval.errors import Problem
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.templated_fields import is_templated
from vercel_eval.spec.keys.json_schema import json_schema
from vercel_eval.spec.model.spec import SPEC
from vercel_eval.spec.yaml.document import Document, DocumentPath
from vercel_eval.text import as_text, brief, closest, suggest

_TYPE_NAMES = {
    "string": "text",
    "object": "a mapping",
    "array": "a list",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "nothing",
}
_BOUND_WORDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "more than"}
_MAX_QUOTE = 60  # characters of a wrong value in a message
# The keys whose mappings declare names.
_DECLARATIONS = ("images", "sandboxes", "services", "state")
# Flags that an author may take for top-level keys.
_FLAGS_OF_RUN = (
    *("backend", "isolation", "allow-unisolated", "ray", "shard", "keep", "output"),
    *("retries", "fail-fast", "min-pass-rate"),
)


class _Message(NamedTuple):
    message: str
    hint: str = ""


@cache
def inlined_schema() -> JsonObject:
    """The schema of a whole spec, with its cases' vars filled in."""
    return json_schema(SPEC)


def _valid_places(key: str, part: JsonObject, name: str = "") -> Iterator[str]:
    """Yield the places in a spec where `key` would be right."""
    if key in part.get("properties", ()):
        yield f"under `{name}`" if name else "at the top level"
    for child, schema in part.get("properties", {}).items():
        yield from _valid_places(key, schema, f"{name}.{child}".lstrip("."))
    for keyword, suffix in (("items", "[]"), ("additionalProperties", ".NAME")):
        if isinstance(part.get(keyword), dict):
            yield from _valid_places(key, part[keyword], name + suffix)


def _nearest(places: list[str], where: DocumentPath) -> list[str]:
    """Those of `places` that are under the same top-level key as `where`, or else all."""
    top = ("agent",) if where[:1] == ("agents",) else where[:1]  # a named agent builds on `agent`
    near = [place for place in places if top and place.startswith(f"under `{top[0]}")]
    return near or places


def _subject(where: DocumentPath, *, is_key: bool) -> str:
    """Return what a message calls the value at `where`, or one of its keys."""
    keys = [part for part in where if isinstance(part, str)]
    name = f"`{keys[-1]}`" if keys else "a spec"
    if is_key:
        return f"a name in {name}"
    if where and isinstance(where[-1], int):
        return f"an entry of {name}"
    return name


def _found_instead(found: Json) -> str:
    """Return the end of a sentence that says what stands where another type is wanted."""
    if found is None:
        return "but is empty"
    if isinstance(found, dict):
        return "not a mapping"
    if isinstance(found, list):
        return "not a list"
    return f"not {brief(found, _MAX_QUOTE)}"


def _describe(error: ValidationError, name: str) -> _Message:
    wanted: Json = error.validator_value
    found = error.instance
    part: Json = error.schema
    match error.validator:
        case "type":
            types = [wanted] if isinstance(wanted, str) else wanted
            choices = " or ".join(_TYPE_NAMES[each] for each in types)
            message = f"{name} must be {choices}, {_found_instead(found)}"
            if "string" in types and isinstance(found, int | float):
                if not re.search(part.get("pattern", ""), as_text(found)):  # quotes would not do
                    return _Message(message, part["patternErrorMessage"])
                return _Message(message, f'quote it: "{as_text(found)}"')
            return _Message(message, part.get("description", ""))
        case "enum":
            hint = part.get("errorMessage") or suggest(as_text(found), map(as_text, wanted))
            return _Message(f"{name} cannot be {brief(found, _MAX_QUOTE)}", hint)
        case "minItems" | "minLength" | "minProperties":
            return _Message(f"{name} must not be empty", part.get("description", ""))
        case "pattern":
            message = f"{brief(found, _MAX_QUOTE)} is not valid for {name}"
            return _Message(message, part["patternErrorMessage"])
        case str(bound) if bound in _BOUND_WORDS:
            return _Message(f"{name} must be {_BOUND_WORDS[bound]} {wanted}")
        case "maxLength":
            return _Message(f"{name} is longer than the limit of {wanted} characters")
    return _Message(f"{name}: {error.message[:200]}")


def _is_declaration(where: DocumentPath) -> bool:
    """Whether `where` is a declared name, such as `images.app` or `sandboxes.a.services.db`."""
    if not where or len(where) % 2 != 0:
        return False
    return where[0] in _DECLARATIONS and where[-2] in _DECLARATIONS


class SchemaValidator:
    """Validates `document.data`, and removes what is wrong from it.

    Later passes can then read the rest and report their own problems in the same run.
    `invalid_paths` lists the values that already have a problem.

    With `before_cases`, a value that a case may still fill in or add is not validated, and
    `is_complete` is false if there was such a value.
    """

    def __init__(
        self, document: Document, schema: JsonObject | None = None, *, before_cases: bool = False
    ) -> None:
        self._schema = schema or inlined_schema()
        self._before_cases = before_cases
        self.is_complete = True
        self.problems: list[Problem] = []
        self.invalid_paths: set[DocumentPath] = set()
        self._document = document
        self._renamed: set[DocumentPath] = set()
        self._misplaced: set[str] = set()
        self._check()
        if self._renamed:  # the values under misspelt keys have not been validated yet
            self._check()

    def _check(self) -> None:
        errors = list(Draft7Validator(self._schema).iter_errors(self._document.data))
        # Missing keys come last, because a misspelt or misplaced key may explain them.
        for error in sorted(errors, key=lambda each: each.validator == "required"):
            where: DocumentPath = tuple(error.absolute_path)
            if self._before_cases and self._depends_on_cases(error, where):
                self.is_complete = False
            elif error.validator == "additionalProperties":
                self._unknown_keys(error, where)
            elif error.validator == "required":
                self._missing_keys(error, where)
            elif where not in self.invalid_paths:
                self._wrong_value(error, where)

    def _depends_on_cases(self, error: ValidationError, where: DocumentPath) -> bool:
        if isinstance(error.instance, str):
            return "{{" in error.instance and is_templated(where)
        if not isinstance(self._document.data, dict) or "cases" not in self._document.data:
            return False
        # Each case may bring checks of its own.
        if error.validator == "required":
            return where == ("scoring",) or (not where and "scoring" not in self._document.data)
        return error.validator == "minItems" and where == ("scoring", "checks")

    def _wrong_value(self, error: ValidationError, where: DocumentPath) -> None:
        is_key = "propertyNames" in error.absolute_schema_path
        described = _describe(error, _subject(where, is_key=is_key))
        if is_key:
            at = self._document.locate((*where, str(error.instance)), key=True)
        else:
            at = self._document.locate(where)
            self._prune(where)
        self.problems.append(Problem(at, described.message, described.hint))

    def _unknown_keys(self, error: ValidationError, where: DocumentPath) -> None:
        """Remove each unknown key, or rename it if it looks like a misspelling."""
        mapping: Json = error.instance
        part: Json = error.schema
        known = part["properties"]
        unknown = [key for key in mapping if key not in known]
        for key in unknown:
            if not where and key.startswith("x-"):  # an author's own top-level key
                continue
            value = mapping.pop(key)
            valid_places = list(_valid_places(key, inlined_schema()))
            likely = closest(key, known.keys() - mapping.keys())
            differs_by_plural = likely is not None and likely.rstrip("s") == key.rstrip("s")
            if not where and (flag := key.replace("_", "-")) in _FLAGS_OF_RUN:
                hint = f"a spec does not say how it is run: pass `--{flag}` to the command"
            elif valid_places and not differs_by_plural:
                named = " or ".join(_nearest(valid_places, where)[:3])
                hint = f"it belongs {named}; check its indentation"
                self._misplaced.add(key)
                if "under `agent`" in valid_places:  # do not also report the key as missing there
                    self.invalid_paths.add(("agent", key))
            elif likely:
                hint = f"did you mean `{likely}`?"
                mapping[likely] = value
                self._renamed.add((*where, likely))
            else:
                hint = suggest(key, known)
            self.invalid_paths.add((*where, key))
            at = self._document.locate((*where, key), key=True)
            self.problems.append(Problem(at, f"unknown key `{key}`", hint))

    def _missing_keys(self, error: ValidationError, where: DocumentPath) -> None:
        part: Json = error.schema
        mapping: Json = error.instance
        for key in part["required"]:
            if key not in mapping and (*where, key) not in self.invalid_paths:
                self.invalid_paths.add((*where, key))
                if key not in self._misplaced:
                    hint = part["properties"][key].get("description", "")
                    self.problems.append(
                        Problem(self._document.locate(where), f"`{key}` is missing", hint)
                    )

    def _prune(self, where: DocumentPath) -> None:
        """Remove the invalid value at `where` from the document."""
        self.invalid_paths.add(where)
        if not where:
            self._document.data = {}
            return
        parent = self._document.data
        for part in where[:-1]:
            parent = parent[part]
        if isinstance(parent, list):
            parent[int(where[-1])] = None  # keeps the positions of the other entries
        elif _is_declaration(where):
            parent[where[-1]] = {}  # keeps the name declared
        else:
            del parent[where[-1]]
