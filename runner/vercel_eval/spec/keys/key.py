"""Declares a key of a spec, as a field of the dataclass that holds the key's value.

    @dataclass(frozen=True, kw_only=True)
    class SandboxSpec(Part):
        persist: str | None = spec_key(
            TEXT,
            "Start from the files last saved under this key.",
            default=None,
            filled=FilledAs.TEXT,
            on_edit=_assess_persist_edit,
        )

The JSON Schema, the loader, the filling of cases, `extends` and `diff` all read that declaration.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple, Self, TypedDict, Unpack

from vercel_eval.errors import Location
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import Assessment, Edit, EditRule, Effect
from vercel_eval.spec.keys.value import SpecValue

Reader = Callable[[SpecValue, Declarations], Any]
REQUIRED = object()  # in place of a default


class Templates(Enum):
    """What `{{ … }}` means in a key's value, once a case has been filled in."""

    RENDERED = auto()  # the trial renders it, so loading checks its syntax and its names
    LITERAL = auto()  # it stays as written, so loading warns where it names a var


class FilledAs(Enum):
    """What a key holds whose templates are filled with a case's vars while the spec loads.

    The member applies to all the text at the key and below the key.
    """

    TEXT = auto()
    TEXTS = auto()  # a list, to which one expression may add several items
    VALUE = auto()  # a number, or whatever else the schema takes
    HOST_PATH = auto()
    SANDBOX_PATH = auto()
    SANDBOX_PATHS = auto()  # a list, as with `TEXTS`
    FILES = auto()  # host paths by sandbox path
    CONDITION = auto()
    # One expression may stand for the whole list. A list that is written out is left as it is.
    LIST = auto()


class Merge(Enum):
    """How a key's value joins the value that the spec inherits through `extends`."""

    DEFAULT = auto()  # mappings merge key by key, and any other value replaces the inherited one
    NULL_REMOVES = auto()  # as DEFAULT, and a null anywhere below removes what is inherited there
    SAME_PROVIDER = auto()  # as DEFAULT, but not inherited if the model's provider changes
    REPLACE = auto()  # a mapping, too, replaces the inherited one
    APPEND = auto()
    APPEND_NEW = auto()  # appends the items that are not in the list yet
    BY_NAME = auto()  # an item replaces the inherited item of its name, and is otherwise appended


def _as_written(place: SpecValue, declared: Declarations) -> Any:
    return place.value


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class ValueType:
    """How a value is written in a spec, and how it is read. `value_types` has the common ones."""

    schema: JsonObject  # without the schemas of `keys`, `items`, `values` and `names`
    read: Reader = _as_written
    name: str = ""  # of its entry in the schema's `definitions`, if it has one
    # For a mapping with fixed keys. It is a function because the keys of a check come from the
    # kinds of check, which cannot be imported until the spec's classes are defined.
    keys: Callable[[], Mapping[str, "Key"]] = dict
    items: "ValueType | None" = None  # for a list
    values: "ValueType | None" = None  # for a mapping whose names the author chooses
    names: "ValueType | None" = None  # for the names in such a mapping
    is_free_form: bool = False  # the author's own data, in which null is an ordinary value
    # For `diff`: removes the order and the spellings that mean nothing.
    normalize: Callable[[Any], Any] = _unchanged

    def described(self, description: str) -> Self:
        return replace(self, schema={"description": description, **self.schema})

    def read_by(self, read: Reader) -> Self:
        return replace(self, read=read)


class Group(NamedTuple):
    """A mapping in a spec, such as `scoring`, whose keys are fields of the class around it."""

    name: str
    description: str


@dataclass(frozen=True)
class Key:
    """All that the runner knows about one key of a spec."""

    type: ValueType
    description: str  # editors show it, and so do the hints of errors
    default: Any = REQUIRED
    templates: Templates | None = None
    filled: FilledAs | None = None
    merge: Merge = Merge.DEFAULT
    replaces: tuple[str, ...] = ()  # the keys beside it that are not inherited where it is written
    # Without a rule, an edit that can bear on a verdict is `unproven`.
    on_edit: EditRule | None = None
    affects_results: bool = True  # results from before an edit are not comparable with later ones
    phase: str = "spec"  # for a top-level key: the phase under which `diff` lists its edits
    group: Group | None = None

    @property
    def is_required(self) -> bool:
        return self.default is REQUIRED

    def read(self, parent: SpecValue, name: str, declared: Declarations) -> Any:
        """The value under `name` in `parent`. Problems are reported on the place that has them.

        A required key that is missing is read all the same, so that the loader can go on and
        report the spec's other problems.
        """
        if self.group:
            parent = parent[self.group.name]
        if name not in parent and not self.is_required:
            return self.default.copy() if isinstance(self.default, dict | list) else self.default
        place = parent[name]
        if self.templates is Templates.RENDERED:
            declared.names.check_rendered(place)
        elif self.templates is Templates.LITERAL:
            declared.names.warn_of_templates(place)
        return self.type.read(place, declared)

    def assess(self, edit: Edit) -> Assessment | None:
        """What `edit` does, or None if no rule knows."""
        return self.on_edit(edit) if self.on_edit else None


class KeyOptions(TypedDict, total=False):
    """The optional fields of `Key`."""

    default: Any
    templates: Templates
    filled: FilledAs
    merge: Merge
    replaces: tuple[str, ...]
    on_edit: EditRule
    affects_results: bool
    phase: str
    group: Group


def spec_key(
    type: ValueType,
    description: str,
    *,
    name: str = "",
    always_stored: bool = False,
    is_stored: bool = True,
    **options: Unpack[KeyOptions],
) -> Any:
    """A dataclass field that is a key of a spec.

    `name` is the key's name where that cannot be the field's.

    A key at its default is left out of the stored form, so a new key changes no spec's digest.
    `always_stored` is only for keys that released versions stored even at their default. A key
    with `is_stored=False` bears on no result, and is left out of the stored form altogether.
    """
    key = Key(type, description, **options)
    metadata = {Key: _KeyField(key, name)}
    if key.is_required or always_stored:
        return dataclasses.field(compare=is_stored, metadata=metadata)
    if isinstance(key.default, dict | list):
        return dataclasses.field(
            default_factory=key.default.copy, compare=is_stored, hash=False, metadata=metadata
        )
    return dataclasses.field(default=key.default, compare=is_stored, metadata=metadata)


def inline_keys(type: ValueType, *, on_edit: EditRule | None = None) -> Any:
    """A dataclass field that holds the keys of `type`, which a spec writes beside the others.

    `on_edit`, if given, is the rule of all those keys.
    """
    return dataclasses.field(metadata={Key: _InlineField(type, on_edit)})


class _KeyField(NamedTuple):
    key: Key
    name: str


class _InlineField(NamedTuple):
    type: ValueType
    on_edit: EditRule | None


@dataclass(frozen=True, kw_only=True)
class SpecObject:
    """A mapping in a spec that has fixed keys. Its fields declare them with `spec_key`."""

    @classmethod
    def other_keys(cls) -> Mapping[str, Key]:
        """The keys that have no field of their own. `read` makes fields of them."""
        return {}

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        """The object at `place`, which has passed the schema.

        A subclass overrides this to check its keys against each other.
        """
        return cls.from_keys(place, declared)

    @classmethod
    def from_keys(cls, place: SpecValue, declared: Declarations, **given: Any) -> Self:
        """The object with the `given` fields, and with all others read from their keys."""
        return cls(**cls.read_fields(place, declared, but=given), **given)

    @classmethod
    def read_fields(
        cls, place: SpecValue, declared: Declarations, *, but: Collection[str] = ()
    ) -> dict[str, Any]:
        values = {}
        for field, declaration in cls._declarations().items():
            if field in but:
                continue
            if isinstance(declaration, _InlineField):
                values[field] = declaration.type.read(place, declared)
            else:
                values[field] = declaration.key.read(place, declaration.name or field, declared)
        return values

    @classmethod
    @cache
    def field_keys(cls) -> Mapping[str, Key]:
        """The `Key` of each field that is declared with `spec_key`, by the field's name."""
        fields = cls._declarations().items()
        return {field: each.key for field, each in fields if isinstance(each, _KeyField)}

    @classmethod
    @cache
    def all_keys(cls) -> Mapping[str, Key]:
        """Every key that a spec may write in this mapping, by the name that it writes."""
        keys = dict(cls.other_keys())
        groups: dict[Group, dict[str, Key]] = {}
        for field, declaration in cls._declarations().items():
            if isinstance(declaration, _InlineField):
                for name, key in declaration.type.keys().items():
                    keys[name] = replace(key, on_edit=declaration.on_edit or key.on_edit)
            elif group := declaration.key.group:
                groups.setdefault(group, {})[declaration.name or field] = declaration.key
                keys[group.name] = _key_of_group(group, groups[group])
            else:
                keys[declaration.name or field] = declaration.key
        return keys

    @classmethod
    @cache
    def _declarations(cls) -> Mapping[str, _KeyField | _InlineField]:
        """The fields that declare keys, by the field's name."""
        fields = dataclasses.fields(cls)
        return {field.name: field.metadata[Key] for field in fields if field.metadata}

    def normalized(self) -> Self:
        """For `diff`: a copy without the order and the spellings that mean nothing."""
        values = {}
        for field, declaration in self._declarations().items():
            value = getattr(self, field)
            if isinstance(declaration, _KeyField):
                values[field] = declaration.key.type.normalize(value)
            elif isinstance(value, SpecObject):
                values[field] = value.normalized()
        return replace(self, **values)

    def widenings(self) -> Iterator[Assessment]:
        """For `diff`, where the object is new: how its own keys widen access over the defaults."""
        for field, key in self.field_keys().items():
            value = getattr(self, field)
            if key.is_required or value == key.default:
                continue
            assessment = key.assess(Edit(field, key.default, value, self, self))
            if assessment and assessment.effect is Effect.WIDENED:
                yield assessment._replace(grant=assessment.grant or field)


@dataclass(frozen=True, kw_only=True)
class Part(SpecObject):
    """A `SpecObject` that knows where it is written."""

    at: Location = dataclasses.field(compare=False, repr=False)

    @classmethod
    def from_keys(cls, place: SpecValue, declared: Declarations, **given: Any) -> Self:
        return super().from_keys(place, declared, at=place.at, **given)


def _key_of_group(group: Group, members: dict[str, Key]) -> Key:
    mapping = ValueType({"type": "object", "additionalProperties": False}, keys=members.copy)
    is_required = any(key.is_required for key in members.values())
    return Key(mapping, group.description, default=REQUIRED if is_required else {})
