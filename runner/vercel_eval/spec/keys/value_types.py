"""The types of value that keys share. Each has its JSON Schema and its reader."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypedDict

from vercel_eval.errors import SpecError
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.introspection import normalized_number
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import as_a_set
from vercel_eval.spec.keys.key import FilledAs, Key, SpecObject, ValueType
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.templates.conditions import read_condition
from vercel_eval.spec.yaml.document import read_text

MAX_SECONDS = 24 * 3600
MAX_TURNS = 1000
_SECONDS_IN = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
_BYTES_IN = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_AMOUNT_WITH_UNIT = re.compile(r"([0-9.]+) ?([a-zA-Z]*)")

# Text is a shell script and is never rendered; a tuple is a program and its arguments.
Command = str | tuple[str, ...]

# An agent or a check from another package, and its options. `with` cannot name an attribute.
Plugin = TypedDict("Plugin", {"use": str, "with": JsonObject})


# Functions that make types. Their keyword arguments are keywords of JSON Schema.


def text(**schema: Any) -> ValueType:
    return ValueType({"type": "string", **schema}, lambda place, _: place.text() or "")


def text_matching(pattern: str, hint: str, **schema: Any) -> ValueType:
    return text(**schema, pattern=pattern, patternErrorMessage=hint)


def one_of(*choices: object) -> ValueType:
    return ValueType({"enum": list(choices)})


def whole_number(**schema: Any) -> ValueType:
    return ValueType({"type": "integer", **schema}, lambda place, _: int(place.value))


def real_number(**schema: Any) -> ValueType:
    """Always read as a float."""
    return ValueType({"type": "number", **schema}, lambda place, _: float(place.value))


def number(**schema: Any) -> ValueType:
    """Read as an int or a float, whichever is written."""
    return ValueType(
        {"type": "number", **schema}, lambda place, _: place.number(), normalize=normalized_number
    )


def list_of(
    item: ValueType, *, into: Callable[[Iterable[Any]], Any] = tuple, **schema: Any
) -> ValueType:
    """`into` collects the items that are read."""

    def read(place: SpecValue, declared: Declarations) -> Any:
        return into(item.read(each, declared) for each in place)

    return ValueType({"type": "array", **schema}, read, items=item)


def sorted_tuple(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(items))


def sorted_set(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(items)))


def in_any_order(type: ValueType) -> ValueType:
    """A list that is kept as it is written, and whose order and repeats `diff` ignores."""

    def normalize(value: Any) -> Any:
        return value.__class__(as_a_set(value)) if isinstance(value, list | tuple) else value

    return replace(type, normalize=normalize)


def mapping_of(value: ValueType, *, names: ValueType | None = None, **schema: Any) -> ValueType:
    """A mapping whose names the author chooses."""

    def read(place: SpecValue, declared: Declarations) -> dict[str, Any]:
        return {name: value.read(each, declared) for name, each in place.items()}

    def normalize(mapping: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value.normalize(each) for name, each in mapping.items()}

    schema = {"type": "object", **schema}
    return ValueType(schema, read, values=value, names=names, normalize=normalize)


def mapping_with(keys: Mapping[str, Key], **schema: Any) -> ValueType:
    """A mapping with fixed keys, read as a dict."""

    def read(place: SpecValue, declared: Declarations) -> dict[str, Any]:
        return {name: key.read(place, name, declared) for name, key in keys.items()}

    schema = {"type": "object", "additionalProperties": False, **schema}
    return ValueType(schema, read, keys=lambda: keys)


def object_of(cls: type[SpecObject], *, only: Collection[str] = (), **schema: Any) -> ValueType:
    """A mapping with the keys of `cls`, or `only` some of them, read as an instance."""

    def keys() -> Mapping[str, Key]:
        return {name: cls.all_keys()[name] for name in only} if only else cls.all_keys()

    return replace(mapping_with({}, **schema), read=cls.read, keys=keys)


def or_text(mapping: ValueType, short_form: ValueType) -> ValueType:
    """A mapping that can also be written as text. The mapping's reader must take both."""
    schema = {**short_form.schema, **mapping.schema, "type": ["string", "object"]}
    return replace(mapping, schema=schema)


def named(name: str, type: ValueType, description: str = "") -> ValueType:
    """A type that the schema defines once, under `name`."""
    return replace(type.described(description) if description else type, name=name)


# Readers of the types below.


def _read_seconds(place: SpecValue, declared: Declarations) -> float:
    if not isinstance(place.value, str):
        return float(place.value)
    amounts = _AMOUNT_WITH_UNIT.findall(place.value)
    seconds = sum(float(count) * _SECONDS_IN[unit] for count, unit in amounts)
    if not 0 < seconds <= MAX_SECONDS:
        place.error("a time limit must be more than 0 and at most 24h")
    return seconds


def _read_bytes(place: SpecValue, declared: Declarations) -> int:
    count, unit = _AMOUNT_WITH_UNIT.findall(place.value)[0]
    return int(float(count) * _BYTES_IN[unit[0].upper()])


def _read_command(place: SpecValue, declared: Declarations) -> Command:
    if isinstance(place.value, list):
        declared.names.check_rendered(place)
        return place.texts()
    hint = 'pass it through `env`, as in {run: \'echo "$X"\', env: {X: "{{ name }}"}}'
    declared.names.warn_of_templates(place, hint)
    return place.text() or ""


def _read_env(place: SpecValue, declared: Declarations) -> dict[str, str]:
    declared.names.check_rendered(place)
    if "$PATH" in str(place["PATH"].value).replace("{", ""):
        hint = "list every folder, or extend it in the script"
        place["PATH"].warn("`$PATH` is not expanded in `env`", hint)
    return {name: SCALAR.read(each, declared) for name, each in place.items()}


def _read_long_text(place: SpecValue, declared: Declarations) -> str:
    content = place.value if isinstance(place.value, str) else ""
    if "from" in place and (source := place["from"].source()).files:
        try:
            content = read_text(source.path)
        except SpecError as error:
            place.notes.problems += error.problems
    declared.names.check_template(place, content)
    return content


BOOLEAN = ValueType({"type": "boolean"})
TEXT = text(minLength=1)
TEXT_OR_EMPTY = text()
SCALAR = text(type=["string", "number", "boolean"])  # read as text
FRACTION = real_number(minimum=0, maximum=1)
TURN = whole_number(minimum=1, maximum=MAX_TURNS)
JSON_VALUE = ValueType({}, is_free_form=True)
JSON_MAPPING = ValueType({"type": "object"}, is_free_form=True)
HOST_FILES = TEXT.read_by(lambda place, _: place.source())
CONDITION = ValueType(
    {"type": ["string", "boolean"]}, lambda place, declared: read_condition(place, declared.names)
)
NAME = named(
    "name",
    text_matching(
        r"^(?!.*__)[A-Za-z][A-Za-z0-9_-]*$",
        "Start with a letter, then use letters, digits, - and single _.",
        maxLength=40,
    ),
)
IDENTIFIER = named(
    "identifier",
    text_matching(
        r"^[A-Za-z_][A-Za-z0-9_]*$", "Use letters, digits and _, and do not start with a digit."
    ),
)
ACCOUNT = named(
    "account",
    text(type=["string", "integer"], minLength=1, minimum=0),
    "A name or a number, with or without :GROUP. Not on the local backend.",
)
DURATION = named(
    "duration",
    text_matching(
        r"^(([0-9]+(\.[0-9]+)? ?(ms|s|m|h))+|[0-9]+(\.[0-9]+)?)$",
        "Write seconds, or text such as 30s, 2m or 1h30m.",
        type=["string", "number"],
        exclusiveMinimum=0,
        maximum=MAX_SECONDS,
    ).read_by(_read_seconds),
    "Seconds, or text such as 30s, 2m or 1h30m.",
)
BYTES = named(
    "size",
    text_matching(
        r"^[0-9]{1,9}(\.[0-9]+)? ?[KMGTkmgt]i?[Bb]?$",
        "Write a size with its unit, such as 512MB or 8GB.",
    ).read_by(_read_bytes),
    "A size with its unit, such as 512MB or 8GB.",
)
# The next three check their own templates, so their keys need no `templates`.
COMMAND = named(
    "command",
    list_of(SCALAR, type=["string", "array"], minLength=1, minItems=1).read_by(_read_command),
    "A shell script, or a list of a program and its arguments.",
)
ENV = named(
    "env", mapping_of(SCALAR, names=IDENTIFIER).read_by(_read_env), "Environment variables."
)
_TEXT_FILE = Key(TEXT, "A text file, relative to the spec's folder.", filled=FilledAs.HOST_PATH)
LONG_TEXT = named(
    "longText",
    or_text(mapping_with({"from": _TEXT_FILE}), TEXT).read_by(_read_long_text),
    "Text, or {from: FILE}.",
)
PLUGIN = mapping_with(
    {
        "use": Key(TEXT, "The entry point's name."),
        "with": Key(JSON_MAPPING, "Its options.", default={}),
    }
)
