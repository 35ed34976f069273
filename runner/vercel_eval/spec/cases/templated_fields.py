"""The keys into which a case's vars are filled while the spec loads, and not in the trial."""

import os
import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from vercel_eval.errors import Problem, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.keys.key import FilledAs, ValueType
from vercel_eval.spec.model.spec import CASE_PLAN, SPEC
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import TemplateError, render
from vercel_eval.spec.yaml.document import DocumentPath
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import as_text, brief, is_number, suggest

ANY = "*"  # stands for every key of a mapping, and for every item of a list

# A tree with the shape of a spec, which has only the branches that lead to a templated key.
TemplatedFields = FilledAs | Mapping[str, "TemplatedFields"]


@cache
def spec_fields() -> Mapping[str, TemplatedFields]:
    return templated_fields(SPEC)


@cache
def plan_fields() -> TemplatedFields:
    """For a mapping of `plan` to a case's own plan."""
    return {"plan": templated_fields(CASE_PLAN.type)}


def templated_fields(type: ValueType) -> dict[str, TemplatedFields]:
    found = {name: key.filled or templated_fields(key.type) for name, key in type.keys().items()}
    if entry := type.items or type.values:
        found[ANY] = templated_fields(entry)
    return {name: fields for name, fields in found.items() if fields}


def fields_below(fields: TemplatedFields | None, key: str | int) -> TemplatedFields | None:
    """The branch of `fields` for the value under `key`."""
    if fields is None or isinstance(fields, FilledAs):
        return fields
    return fields.get(ANY) or fields.get(str(key))


def is_templated(where: DocumentPath) -> bool:
    fields: TemplatedFields | None = spec_fields()
    for key in where:
        fields = fields_below(fields, key)
    return isinstance(fields, FilledAs)


MAX_LENGTH = 4096  # characters that one slot may be filled with
_BRACES = re.compile(r"(\{\{.*?\}\})", re.DOTALL)
_LISTS = (FilledAs.TEXTS, FilledAs.SANDBOX_PATHS)


def has_templates(piece: LocatedNode, fields: TemplatedFields | None) -> bool:
    """Whether `VarFiller` might change anything in `piece`."""
    if fields is None:
        return False
    if fields is FilledAs.CONDITION:
        return True
    if isinstance(fields, FilledAs):
        return "{{" in str(piece.plain())
    parts: list[tuple[str | int, LocatedNode]] = [*piece.entries.items(), *enumerate(piece.items)]
    return any(has_templates(each, fields_below(fields, key)) for key, each in parts)


@dataclass(frozen=True)
class VarFiller:
    scope: Mapping[str, Json]  # this case's vars
    vars: Collection[str]  # the names that any case has
    used: set[str]  # gains the vars that are filled in

    def fill(self, piece: LocatedNode, fields: TemplatedFields | None) -> LocatedNode:
        """Raises `SpecError` for a value that cannot be rendered, or does not fit its slot."""
        if fields is None:
            return piece
        if isinstance(piece.value, dict):
            return self._mapping(piece, fields)
        if isinstance(piece.value, list):
            return self._list(piece, fields)
        if not isinstance(fields, FilledAs) or not isinstance(piece.value, str):
            return piece
        try:
            return piece.with_plain_value(self._value(piece, fields))
        except TemplateError as error:
            raise SpecError(Problem(piece.at, str(error))) from None

    def _mapping(self, piece: LocatedNode, fields: TemplatedFields) -> LocatedNode:
        entries = {}
        when = piece.find("when")
        if when and fields_below(fields, "when") is FilledAs.CONDITION:
            decided = self.fill(when, FilledAs.CONDITION)
            # The rest is not filled in, as it may need the very values that this case lacks.
            if decided.value is False:
                self._note_names(piece)
                named = {key: each for key, each in piece.entries.items() if key == "name"}
                return piece.with_value(named | {"when": decided})
        for key, each in piece.entries.items():
            if fields is FilledAs.FILES:
                target = self.fill(each.with_value(key), FilledAs.SANDBOX_PATH).value
                entries[target] = self.fill(each, FilledAs.HOST_PATH)
                continue
            filled = self.fill(each, fields_below(fields, key))
            is_left_unset = filled.value is None and each.value is not None
            # Unlike an empty `changed_only`, an empty `ignore` means the same as none.
            ignores_nothing = key == "ignore" and filled.value == [] and each.value != []
            if not (is_left_unset or ignores_nothing):
                entries[key] = filled
        return piece.with_value(entries)

    def _list(self, piece: LocatedNode, fields: TemplatedFields) -> LocatedNode:
        items = []
        for index, each in enumerate(piece.items):
            filled = self.fill(each, fields_below(fields, index))
            gives_a_list = isinstance(each.value, str) and isinstance(filled.value, list)
            if gives_a_list:
                items += filled.items
            else:
                items.append(filled)
        return piece.with_value(items)

    def _value(self, piece: LocatedNode, filled_as: FilledAs) -> Json:
        text: str = piece.value
        if filled_as is FilledAs.CONDITION:
            return self._condition(text)
        parts = [part for part in _BRACES.split(text) if part]
        if not any(map(self._names_a_var, parts)):
            return text
        if len(parts) == 1:
            value = self._render(text)
        else:
            value = "".join(_as_word(self._render(part), part) for part in parts)
        if len(as_text(value)) > MAX_LENGTH:
            raise TemplateError(f"this gives more than the limit of {MAX_LENGTH:,} characters")
        if filled_as is FilledAs.VALUE:
            return _typed(value)
        if filled_as in _LISTS:
            listed = value if isinstance(value, list) else [value]
            return [_fitted(each, piece, filled_as) for each in listed if each != ""]
        return _fitted(value, piece, filled_as)

    def _condition(self, text: str) -> bool | str:
        """True or false. Otherwise `text`, which the trial decides or reading objects to."""
        from vercel_eval.spec.templates.jinja import is_allowed_while_loading, is_one_expression

        names = _names_in(text)
        if names is None or not names <= set(self.vars):
            return text
        if not is_one_expression(text) or not is_allowed_while_loading(text):
            return text
        self.used.update(names)
        return condition_holds(text, self.scope)

    def _names_a_var(self, part: str) -> bool:
        names = _names_in(part) if _BRACES.fullmatch(part) else None
        return any(name in self.vars for name in names or ())

    def _render(self, part: str) -> Json:
        """The value of a pair of braces that names a var. Any other part stays as it is."""
        if not self._names_a_var(part):
            return part
        from vercel_eval.spec.templates.jinja import is_allowed_while_loading

        names = _names_in(part) or frozenset()
        self.used.update(names)
        if not is_allowed_while_loading(part):
            raise TemplateError(
                f"{brief(part, 60)} is too complex for this field, which is filled in as the spec "
                "loads: put the value in the case"
            )
        try:
            return render(part, self.scope)
        except TemplateError as error:
            unknown = sorted(names.difference(self.vars))
            if not unknown:
                raise
            hint = suggest(unknown[0], self.vars)
            raise TemplateError(f"{error}; only vars are known here: {hint}") from None

    def _note_names(self, piece: LocatedNode) -> None:
        """A var counts as used even if every case turns off the part that has it."""
        self.used.update(set(re.findall(r"\w+", str(piece.plain()))).intersection(self.vars))


def _names_in(template: str) -> frozenset[str] | None:
    """None for text that is no valid template."""
    from jinja2 import TemplateError as InvalidTemplate

    from vercel_eval.spec.templates.jinja import references

    try:
        return references(template).names
    except (InvalidTemplate, RecursionError):
        return None


def _typed(value: Json) -> Json:
    """A spreadsheet's cell is text, even where it holds a number."""
    if isinstance(value, str) and is_number(scalar(value.strip())):
        return scalar(value.strip())
    return value


def _as_word(value: Json, template: str) -> str:
    if isinstance(value, str) or is_number(value):
        return as_text(value)
    raise TemplateError(f"{template} gives {brief(value, 60)}, where text is wanted")


def _fitted(value: Json, piece: LocatedNode, filled_as: FilledAs) -> str:
    """`value` as text. A path must stay in the folder that stands before the first braces."""
    text = _as_word(value, piece.value)
    if filled_as in (FilledAs.TEXT, FilledAs.TEXTS):
        return text
    before, slash, _ = piece.value.partition("{{")[0].rpartition("/")
    folder = before + slash or "."
    if filled_as is FilledAs.HOST_PATH:
        stays = _stays_on_host(text, folder, piece.document.defining_file(piece.where).parent)
    else:
        stays = _stays_in_sandbox(text, folder)
    if not stays:
        raise TemplateError(
            f"{brief(text, 100)} is not below `{folder}`, and a case's values cannot lead out of it"
        )
    return text


def _stays_on_host(path: str, folder: str, start: Path) -> bool:
    """The folder itself does not count: with an empty value, it would hand over every case."""
    if "\0" in path:
        return False
    return Path(os.path.realpath(start / folder)) in Path(os.path.realpath(start / path)).parents


def _stays_in_sandbox(path: str, folder: str) -> bool:
    normal = PurePosixPath(posixpath.normpath(path))
    root = PurePosixPath(posixpath.normpath(folder))
    if normal.is_absolute() != root.is_absolute() or not normal.is_relative_to(root):
        return False
    return ".." not in normal.relative_to(root).parts
