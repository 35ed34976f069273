"""Fills a case's vars into the fields of a spec that are needed before a trial starts.

A key is such a templated field if it is declared with `filled`. Other templates are rendered by the
trial. A step or check whose `when` is false for the case is turned off here too.
"""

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
from vercel_eval.spec.templates.rendering import TemplateError, escape_templates_in, render
from vercel_eval.spec.yaml.document import DocumentPath
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import as_text, brief, is_number, suggest

ANY = "*"  # stands for every key of a mapping, and for every item of a list

# A tree with the shape of a spec, which has only the branches that lead to a templated key.
TemplatedFields = FilledAs | Mapping[str, "TemplatedFields"]

MAX_FILLED_LENGTH = 4096  # characters; enough for a name or a path, which most such fields hold
MAX_LIST_LENGTH = 100_000  # characters of JSON, for a list that one expression stands for
_BRACES = re.compile(r"(\{\{.*?\}\})", re.DOTALL)
# An empty list that a case gives for one of these keys means the same as leaving the key out.
_UNSET_IF_EMPTY = ("ignore", "includes", "excludes")
_LIST_KINDS = (FilledAs.TEXTS, FilledAs.SANDBOX_PATHS)


@cache
def spec_fields() -> Mapping[str, TemplatedFields]:
    return templated_fields(SPEC)


@cache
def plan_fields() -> TemplatedFields:
    """The templated fields of `{plan: …}`, which holds a case's own plan."""
    return {"plan": templated_fields(CASE_PLAN.type)}


def templated_fields(type: ValueType) -> dict[str, TemplatedFields]:
    """The templated fields at any depth in a value of this type."""
    found = {name: key.filled or templated_fields(key.type) for name, key in type.keys().items()}
    if entry := type.items or type.values:
        found[ANY] = templated_fields(entry)
    return {name: fields for name, fields in found.items() if fields}


def fields_below(fields: TemplatedFields | None, key: str | int) -> TemplatedFields | None:
    """The branch of `fields` for the value under `key`."""
    if fields is FilledAs.LIST:
        return None
    if fields is None or isinstance(fields, FilledAs):
        return fields
    return fields.get(str(key)) or fields.get(ANY)


def is_templated(where: DocumentPath) -> bool:
    fields: TemplatedFields | None = spec_fields()
    for key in where:
        fields = fields_below(fields, key)
    return isinstance(fields, FilledAs)


def has_templates(node: LocatedNode, fields: TemplatedFields | None) -> bool:
    """Whether `VarFiller` might change anything in `node`."""
    if fields is None:
        return False
    if fields is FilledAs.CONDITION:
        return True
    if fields is FilledAs.LIST:
        return isinstance(node.value, str) and "{{" in node.value
    if isinstance(fields, FilledAs):
        return "{{" in str(node.plain())
    if _is_literal_step(node, fields):
        return "when" in node.entries
    parts: list[tuple[str | int, LocatedNode]] = [*node.entries.items(), *enumerate(node.items)]
    return any(has_templates(each, fields_below(fields, key)) for key, each in parts)


def _is_literal_step(node: LocatedNode, fields: TemplatedFields) -> bool:
    literal = node.find("literal")
    return not isinstance(fields, FilledAs) and literal is not None and literal.value is True


def _kept_when_off(node: LocatedNode) -> dict[str, LocatedNode]:
    kept = {key: each for key, each in node.entries.items() if key in ("name", "better")}
    # A state that only metrics read must be known as such in every case.
    if node.where[:1] == ("metrics",) and (state := node.find("state", "of")):
        kept["state"] = node.entries["state"].with_value({"of": state})
    return kept


@dataclass(frozen=True)
class VarFiller:
    """Fills one case's vars into templated fields."""

    scope: Mapping[str, Json]  # this case's vars
    vars: Collection[str]  # the names of the vars of all cases
    used: set[str]  # the name of each var that is filled in is added here

    def fill(self, node: LocatedNode, fields: TemplatedFields | None) -> LocatedNode:
        """Raises `SpecError` for a value that cannot be rendered, or does not fit its field."""
        if fields is None:
            return node
        if isinstance(node.value, dict):
            return self._fill_mapping(node, fields)
        if isinstance(node.value, list):
            return self._fill_list(node, fields)
        if not isinstance(fields, FilledAs) or not isinstance(node.value, str):
            return node
        try:
            return node.with_plain_value(self._fill_text(node, fields))
        except TemplateError as error:
            raise SpecError(Problem(node.at, str(error))) from None

    def _fill_mapping(self, node: LocatedNode, fields: TemplatedFields) -> LocatedNode:
        entries = {}
        when = node.find("when")
        if when and fields_below(fields, "when") is FilledAs.CONDITION:
            decided = self.fill(when, FilledAs.CONDITION)
            # A step or check that is off is not filled in: it may need vars that this case lacks.
            if decided.value is False:
                self._mark_vars_used(node)
                return node.with_value(_kept_when_off(node) | {"when": decided})
            if _is_literal_step(node, fields):
                return node.with_value(node.entries | {"when": decided})
        if _is_literal_step(node, fields):
            return node
        for key, each in node.entries.items():
            if fields is FilledAs.FILES:
                target = self.fill(each.with_value(key), FilledAs.SANDBOX_PATH).value
                entries[target] = self.fill(each, FilledAs.HOST_PATH)
                continue
            filled = self.fill(each, fields_below(fields, key))
            is_left_unset = filled.value is None and each.value is not None
            lists_nothing = key in _UNSET_IF_EMPTY and filled.value == [] and each.value != []
            if not (is_left_unset or lists_nothing):
                entries[key] = filled
        return node.with_value(entries)

    def _fill_list(self, node: LocatedNode, fields: TemplatedFields) -> LocatedNode:
        items = []
        for index, each in enumerate(node.items):
            filled = self.fill(each, fields_below(fields, index))
            gives_a_list = isinstance(each.value, str) and isinstance(filled.value, list)
            if gives_a_list:
                items += filled.items
            else:
                items.append(filled)
        return node.with_value(items)

    def _fill_text(self, node: LocatedNode, filled_as: FilledAs) -> Json:
        text: str = node.value
        if filled_as is FilledAs.CONDITION:
            return self._decide_condition(text)
        if filled_as is FilledAs.LIST:
            return self._list_for(text) if "{{" in text else text
        parts = [part for part in _BRACES.split(text) if part]
        if not any(map(self._names_a_var, parts)):
            return text
        if len(parts) == 1:
            value = self._render(text)
        else:
            value = "".join(_require_text(self._render(part), part) for part in parts)
        if len(as_text(value)) > MAX_FILLED_LENGTH:
            raise TemplateError(
                f"this gives more than the limit of {MAX_FILLED_LENGTH:,} characters"
            )
        if filled_as is FilledAs.VALUE:
            return _number_if_spelled(value)
        if filled_as in _LIST_KINDS:
            listed = value if isinstance(value, list) else [value]
            return [_checked_text(each, node, filled_as) for each in listed if each != ""]
        return _checked_text(value, node, filled_as)

    def _list_for(self, text: str) -> list[Json]:
        """The list that the expression `text` gives. What is in it is data, and no template."""
        from vercel_eval.spec.templates.jinja import is_one_expression

        text = text.strip()
        names = _names_in(text)
        if names is None or not is_one_expression(text):
            raise TemplateError('write a list here, or one expression such as "{{ name }}"')
        value = self._render_with_vars(text, names)
        if not isinstance(value, list):
            hint = (
                "; give its var a list as its default in `vars`" if isinstance(value, str) else ""
            )
            raise TemplateError(f"{text} gives {brief(value, 60)}, where a list is wanted{hint}")
        if len(as_text(value)) > MAX_LIST_LENGTH:
            raise TemplateError(f"this gives more than the limit of {MAX_LIST_LENGTH:,} characters")
        # An entry that is only text is a name, which no trial renders.
        return [each if isinstance(each, str) else escape_templates_in(each) for each in value]

    def _decide_condition(self, text: str) -> bool | str:
        """The value of a `when` that uses only vars and is allowed while loading.

        Any other `when` stays text, which the trial evaluates or `read_condition` rejects.
        """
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
        """Render `part` if it is one `{{ … }}` that names a var. Otherwise return `part`."""
        if not self._names_a_var(part):
            return part
        return self._render_with_vars(part, _names_in(part) or frozenset())

    def _render_with_vars(self, part: str, names: frozenset[str]) -> Json:
        from vercel_eval.spec.templates.jinja import is_allowed_while_loading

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

    def _mark_vars_used(self, node: LocatedNode) -> None:
        """A var counts as used even if every case turns off the step or check that uses it."""
        self.used.update(set(re.findall(r"\w+", str(node.plain()))).intersection(self.vars))


def _names_in(template: str) -> frozenset[str] | None:
    """The names that `template` uses. None if the template is invalid."""
    from jinja2 import TemplateError as InvalidTemplate

    from vercel_eval.spec.templates.jinja import references

    try:
        return references(template).names
    except (InvalidTemplate, RecursionError):
        return None


def _number_if_spelled(value: Json) -> Json:
    """`value` as a number if it is text that spells a number, as a spreadsheet's cell may be."""
    if isinstance(value, str) and is_number(scalar(value.strip())):
        return scalar(value.strip())
    return value


def _require_text(value: Json, template: str) -> str:
    if isinstance(value, str) or is_number(value):
        return as_text(value)
    raise TemplateError(f"{template} gives {brief(value, 60)}, where text is wanted")


def _checked_text(value: Json, node: LocatedNode, filled_as: FilledAs) -> str:
    """`value` as text. A path must stay below the folder that is written before the first `{{`."""
    text = _require_text(value, node.value)
    if filled_as in (FilledAs.TEXT, FilledAs.TEXTS):
        return text
    before, slash, _ = node.value.partition("{{")[0].rpartition("/")
    folder = before + slash or "."
    if filled_as is FilledAs.HOST_PATH:
        stays = _stays_on_host(text, folder, node.document.defining_file(node.where).parent)
    else:
        stays = _stays_in_sandbox(text, folder)
    if not stays:
        raise TemplateError(
            f"{brief(text, 100)} is not below `{folder}`, and a case's values cannot lead out of it"
        )
    return text


def _stays_on_host(path: str, folder: str, start: Path) -> bool:
    """Whether `path` is strictly below `folder`. The folder itself may hold every case's files."""
    if "\0" in path:
        return False
    return Path(os.path.realpath(start / folder)) in Path(os.path.realpath(start / path)).parents


def _stays_in_sandbox(path: str, folder: str) -> bool:
    normal = PurePosixPath(posixpath.normpath(path))
    root = PurePosixPath(posixpath.normpath(folder))
    if normal.is_absolute() != root.is_absolute() or not normal.is_relative_to(root):
        return False
    return ".." not in normal.relative_to(root).parts
