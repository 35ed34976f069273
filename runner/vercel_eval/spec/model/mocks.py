"""`mocks`: tools that the runner serves itself, from data and rules in the spec."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from vercel_eval.errors import Location, SpecError
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.host.data_files import SUFFIXES, read_data
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.introspection import ABSENT, walk
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import Assessment, Edit, narrowed, widened
from vercel_eval.spec.keys.key import FilledAs, Key, Merge, Part, SpecObject, ValueType, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    JSON_MAPPING,
    JSON_VALUE,
    TEXT,
    TEXT_OR_EMPTY,
    list_of,
    mapping_of,
    object_of,
    text_matching,
)
from vercel_eval.spec.model.services import RESERVED_NAMES
from vercel_eval.spec.model.steps import STEP_TIMEOUT, State, Step
from vercel_eval.spec.templates.names import names_used, strings_at
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.spec.tool_arguments import unknown_keywords, why_schema_is_invalid
from vercel_eval.spec.tool_patterns import OWN_TOOLS
from vercel_eval.spec.validate.mock_rules import (
    EDITS,
    RULE_KEYS,
    check_reachable,
    check_templates,
    is_valid_template,
    keys_that_cannot_exist,
    rules_of,
    templates_of,
)
from vercel_eval.text import as_text

_MAX_STORED_WHOLE = 2**16  # characters; above this, readings are stored as changes
_TYPES = ["string", "integer", "number", "boolean", "array", "object"]
_TYPE = ValueType(
    {
        "enum": _TYPES,
        "errorMessage": f"choose from: {', '.join(_TYPES)}. For an optional or a described "
        "argument, use `schema` in place of `args`",
    }
)
_TOOL_NAME = text_matching(
    r"^[A-Za-z0-9_-]+$", "Use letters, digits, - and _ in a tool's name.", maxLength=64
)


@dataclass(frozen=True, kw_only=True)
class DataPath(SpecObject):
    path: tuple[str | int, ...] = spec_key(
        list_of(ValueType({"type": ["string", "integer"]}), minItems=1),
        "The keys and indexes that lead from the top of the data. Each is rendered.",
    )


@dataclass(frozen=True, kw_only=True)
class DataValue(DataPath):
    value: Json = spec_key(JSON_VALUE, "The value to put there. Rendered.")


@dataclass(frozen=True, kw_only=True)
class Rule(Part):
    when: str | bool = spec_key(
        ValueType({"type": ["string", "boolean"]}),
        "An expression over `args` and `data`. The rule holds if it is true. Default: always.",
        default=True,
        replaces=("rules",),
    )
    error: str | None = spec_key(
        TEXT,
        "Fail the call with this text. Rendered.",
        default=None,
        replaces=("rules", "returns", *EDITS),
    )
    set: tuple[DataValue, ...] = spec_key(
        list_of(object_of(DataValue)),
        "Values to put into the data. The last key of a path may be new.",
        default=(),
        replaces=("rules", "error"),
    )
    append: tuple[DataValue, ...] = spec_key(
        list_of(object_of(DataValue)),
        "Values to add to the end of lists in the data.",
        default=(),
        replaces=("rules", "error"),
    )
    remove: tuple[DataPath, ...] = spec_key(
        list_of(object_of(DataPath)),
        "Keys and items to take out of the data.",
        default=(),
        replaces=("rules", "error"),
    )
    returns: Json = spec_key(
        JSON_VALUE,
        "The result: text, or any other value as JSON. Rendered, after the edits.",
        default="ok",
        merge=Merge.REPLACE,
        replaces=("rules", "error"),
    )
    # Where each template is written, by its text.
    places: Mapping[str, Location] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        for key in ("returns", *EDITS) if "error" in place else ():
            if key in place:
                hint = "a call that fails returns nothing and changes nothing"
                place[key].error(f"a rule cannot have both `error` and `{key}`", hint)
        places = {each.value: each.at for each in templates_of(place)}
        return cls.from_keys(place, declared, places=places)


@dataclass(frozen=True, kw_only=True)
class MockTool(Part):
    description: str = spec_key(TEXT_OR_EMPTY, "What the agent is told of the tool.", default="")
    args: Mapping[str, str] = spec_key(
        mapping_of(_TYPE),
        "The type of each argument, by name. All are required, and no others are taken.",
        default={},
        replaces=("schema",),
    )
    schema: JsonObject | None = spec_key(
        JSON_MAPPING,
        "A JSON Schema of the arguments, in place of `args`.",
        default=None,
        merge=Merge.REPLACE,
        replaces=("args",),
    )
    rules: tuple[Rule, ...] = spec_key(
        list_of(object_of(Rule), minItems=1),
        "The first rule that holds answers the call. A single rule can stand in the tool itself.",
        default=(),
        replaces=RULE_KEYS,
    )

    @classmethod
    def other_keys(cls) -> Mapping[str, Key]:
        return Rule.all_keys()

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        if "args" in place and "schema" in place:
            place["schema"].error("a tool cannot have both `args` and `schema`", "keep one")
        for key in RULE_KEYS if "rules" in place else ():
            if key in place:
                place[key].error(f"`{key}` cannot stand beside `rules`", "move it into a rule")
        rules = rules_of(place)
        check_reachable(rules)
        check_templates(rules, declared.mock_tools[str(place.where[1])][place.name], declared.names)
        return cls.from_keys(place, declared, rules=tuple(Rule.read(it, declared) for it in rules))

    @cached_property
    def input_schema(self) -> JsonObject:
        return _input_schema(self.args, self.schema)

    @cached_property
    def edits_data(self) -> bool:
        return any(rule.set or rule.append or rule.remove for rule in self.rules)

    @cached_property
    def names_used(self) -> frozenset[str]:
        return frozenset(names_used([list(rule.places) for rule in self.rules]))


def _input_schema(args: Mapping[str, str], schema: JsonObject | None) -> JsonObject:
    if schema is not None:
        return {"type": "object", **schema}
    return {
        "type": "object",
        "properties": {name: {"type": type} for name, type in args.items()},
        "required": list(args),
        "additionalProperties": False,
    }


def _read_data(place: SpecValue, declared: Declarations) -> Json:
    if isinstance(place.value, str) and not is_template(place.value):
        place.error("`data` must be a mapping, a list or an expression", "a file goes under `from`")
    if place.names == ["from"] and str(place["from"].value).lower().endswith(SUFFIXES):
        place.error(
            "`data` is the data itself", f"write `from: {place['from'].value}` in its place"
        )
    for each in strings_at(place):
        if is_template(each.value):
            is_valid_template(each, declared.names)
    return place.value


def _read_file(place: SpecValue, declared: Declarations) -> Source | None:
    reported = len(place.notes.problems)
    source = place.source()
    if source.path.is_dir():
        place.error(f"`{place.value}` is a folder", "name a JSON or YAML file")
    elif source.files:
        try:
            read_data(source)
        except SpecError as error:
            place.notes.problems += error.problems
    return source if len(place.notes.problems) == reported else None


def _assess_tools_edit(edit: Edit) -> Assessment | None:
    if edit.old is ABSENT:
        return widened("the agent may get a new tool")
    return narrowed("the agent loses this tool") if edit.new is ABSENT else None


def assess_mocks_edit(edit: Edit) -> Assessment | None:
    if edit.old is ABSENT:
        return widened("its tools may be offered to the agent")
    return narrowed("the agent loses its tools") if edit.new is ABSENT else None


@dataclass(frozen=True, kw_only=True)
class Mock(Part):
    data: Json = spec_key(
        ValueType({"type": ["object", "array", "string"]}, _read_data, is_free_form=True),
        "The data that each trial starts with. Rendered.",
        default={},
        replaces=("from",),
    )
    source: Source | None = spec_key(
        TEXT.read_by(_read_file),
        "A JSON or YAML file of the data, relative to the spec's folder. Never rendered.",
        name="from",
        default=None,
        filled=FilledAs.HOST_PATH,
        replaces=("data",),
    )
    tools: Mapping[str, MockTool] = spec_key(
        mapping_of(object_of(MockTool), names=_TOOL_NAME, minProperties=1),
        "The tools, by name.",
        on_edit=_assess_tools_edit,
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        if "data" in place and "from" in place:
            place["from"].error("a mock cannot have both `data` and `from`", "keep one")
        mock = cls.from_keys(place, declared)
        notes = place.notes
        if (
            not notes.problems
            and not place.has_invalid_part
            and (mock.source or "from" not in place)
        ):
            data = read_data(mock.source) if mock.source else mock.data
            # Another case may have a file with the key.
            may_be_right = mock.source and declared.names.has_several_cases
            found = notes.warnings if may_be_right else notes.problems
            found += keys_that_cannot_exist(place, data)
        return mock

    @cached_property
    def is_large(self) -> bool:
        """Whether the records keep the state as with `store: changes`."""
        size = self.source.path.stat().st_size if self.source else len(as_text(self.data))
        return size > _MAX_STORED_WHOLE

    @cached_property
    def has_templates(self) -> bool:
        """Whether `data` must be rendered."""
        return any(isinstance(each, str) and is_template(each) for each in walk(self.data))


def mock_schemas(root: SpecValue) -> dict[str, dict[str, JsonObject]]:
    """The schema of each tool of each mock, which must be known before any step is read."""
    return {
        name: {tool: _read_schema(each) for tool, each in mock["tools"].items()}
        for name, mock in root["mocks"].items()
    }


def _read_schema(tool: SpecValue) -> JsonObject:
    """The tool's schema. An invalid one is replaced by {}, so that no further errors follow."""
    place = tool["schema"]
    if tool.has_invalid_part:
        return {}
    if place.value is not None:
        problem = why_schema_is_invalid(place.value)
        if problem:
            place.error(f"invalid JSON Schema: {problem}")
            return {}
        if place["type"].get("object") != "object":
            place["type"].error("a tool's arguments are an object", "list them under `properties`")
        for key, hint in unknown_keywords(place.value):
            # Beside `properties`, it may be a keyword of the API that the schema was copied from.
            report = place[key].warn if "properties" in place else place[key].error
            report(f"`{key}` is not a keyword of JSON Schema", hint)
    return _input_schema(tool["args"].get({}), place.value)


def check_mock_names(root: SpecValue) -> None:
    """A mock's name stands for a service in calls, and for a state in checks."""
    owners = {
        **dict.fromkeys(root["state"].names, "state"),
        **dict.fromkeys(root["servers"].names, "server"),
        **{name: "service" for _, it in root["sandboxes"].items() for name in it["services"].names},
    }
    for name, mock in root["mocks"].items():
        if name in (*RESERVED_NAMES, OWN_TOOLS):
            mock.error(f"`{name}` is reserved", "give the mock another name")
        elif name in owners:
            hint = "a mock is a service and a state of its name, so rename one"
            mock.error(f"a {owners[name]} is named `{name}` too", hint)


def state_of_mock(name: str, mock: Mock) -> State:
    """The mock's data as a state. Its step calls the mock itself, and none of the mock's tools."""
    step = Step(at=mock.at, kind="call", target=name, content=None, timeout=STEP_TIMEOUT)
    return State(at=mock.at, name=name, step=step)


MOCK = object_of(Mock, description="Tools that the runner serves from data and rules.")
