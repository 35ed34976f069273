"""Turns the rows of a spec's cases into drafts: each case's id, vars, plan and checks."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vercel_eval.errors import Problem, SpecError
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.conversion import (
    convert_like,
    converted_overrides,
    is_ambiguous,
    read_cell,
)
from vercel_eval.spec.cases.rows import Row, read_folders, read_rows
from vercel_eval.spec.cases.sheets import normalized_name
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Case
from vercel_eval.spec.model.checks import looks_like_checks
from vercel_eval.spec.templates.names import names_used
from vercel_eval.spec.yaml.document import Document, Excerpt, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import as_text, brief, suggest

_STARTS_LIKE_CHECKS = re.compile(r"\s*(\[\s*)?(\{|- )")
_SOLUTION_KEY = re.compile(r"""\b(expect|folders)["']?:""")
_KEYS_THAT_SUGGEST_CHECKS = ("check", "checks", "scoring", "verify", "metrics")
_RESERVED_COLUMNS = ("id", "plan", "checks")
_KEYS_WITH_TEXT_FILES = ("prompt", "system", "rubric")


@dataclass(frozen=True)
class DraftCase:
    """A case whose plan, checks and solutions are still YAML, since reading them needs the task."""

    case: Case
    plan: LocatedNode | None = None
    checks: LocatedNode | None = None
    solutions: LocatedNode | None = None
    row: str = ""  # for messages, such as "row 3 of cases.csv"


def read_cases(
    root: SpecValue, spec: LocatedNode, overrides: Mapping[str, Json]
) -> list[DraftCase]:
    """The spec's cases. A spec that lists none has the single case `default`.

    `spec` is the YAML as written, and `root` is the same YAML without the values that are invalid.
    """
    place = root["cases"]
    is_in_a_file = isinstance(place.value, str) or "from" in place
    template_names = set(_names_in_templates(root)) if is_in_a_file else set()
    try:
        rows = _rows(root, spec, template_names)
    except SpecError as error:
        root.notes.problems += error.problems
        rows = []
    if rows:
        root.notes.problems += _ambiguous_cells(rows, root, template_names)
        return _drafts(rows, root, overrides)
    root.notes.cases_are_unreadable = place.value is not None or place.where in root.invalid_paths
    defaults = root["vars"].get({})
    values = defaults | converted_overrides(defaults, overrides)
    return [DraftCase(Case(at=root.at, id="default", vars=values))]


def _rows(root: SpecValue, spec: LocatedNode, template_names: set[str]) -> list[Row]:
    place = root["cases"]
    if isinstance(place.value, list):
        listed = spec.find("cases")
        nodes = dict(enumerate(listed.items if listed else ()))
        return [Row(each.value, each.at, node=nodes.get(int(each.where[-1]))) for each in place]
    if isinstance(place.value, str):
        return _rows_in_file(place, root, template_names)
    kind = place.kind("`cases`", ("from", "folders")) if place.value is not None else ""
    if kind == "from":
        return _with_ids(_rows_in_file(place["from"], root, template_names), place["id"])
    if kind == "folders" and "id" in place:
        place["id"].error("`id` goes with `from`", "a folder's name is its case's id")
    return _require_mappings(read_folders(place["folders"])) if kind == "folders" else []


def _rows_in_file(place: SpecValue, root: SpecValue, template_names: set[str]) -> list[Row]:
    if not place.source().files:
        return []
    names = {*_RESERVED_COLUMNS, *root["vars"].get({}), *template_names}
    if root["cases"]["id"].value:
        names.add(root["cases"]["id"].value)
    return _require_mappings(read_rows(place.defining_file.parent / place.value, names))


def _names_in_templates(place: SpecValue) -> Iterator[str]:
    """The names in the templates at or below `place`, and in files such as a prompt's."""
    if isinstance(place.value, str):
        yield from names_used(place.value)
    for entry in place:
        yield from _names_in_templates(entry)
    for key, entry in place.items():
        yield from _names_in_templates(entry)
        if key in _KEYS_WITH_TEXT_FILES and isinstance(entry["from"].value, str):
            file = entry["from"].defining_file.parent / entry["from"].value
            with suppress(SpecError):  # the path may be a template, which names no file yet
                yield from names_used(read_text(file))


def _require_mappings(rows: list[Row]) -> list[Row]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row.values, dict):
            message = f"case {row.id or number} must be a mapping, not {brief(row.values, 60)}"
            raise SpecError(Problem(row.at, message))
    return rows


def _with_ids(rows: list[Row], place: SpecValue) -> list[Row]:
    """`rows` with their ids from the column that `cases.id`, at `place`, names."""
    column = place.value
    if column is None:
        return rows
    if rows and rows[0].separator and not column.isidentifier():
        column = normalized_name(column)
    place.notes.used.add(column)
    for row in rows:
        if row.values.get(column) is None:
            message = f"this case has no `{column}` to take its id from"
            raise SpecError(Problem(row.at, message, suggest(column, row.values)))
    return [replace(row, id=as_text(row.values[column])) for row in rows]


def _drafts(rows: list[Row], root: SpecValue, overrides: Mapping[str, Json]) -> list[DraftCase]:
    defaults = root["vars"].get({})
    problems = root.notes.problems
    in_the_spec = isinstance(root["cases"].value, list)
    source = root["cases"]["from"] if "from" in root["cases"] else root["cases"]
    defining_file = source.defining_file
    drafts: dict[str, DraftCase] = {}
    for number, row in enumerate(rows, 1):
        id = as_text(row.values.get("id", number) if row.id is None else row.id).strip()
        if not id:
            problems.append(Problem(row.at, "this case has an empty id"))
        elif id in drafts:
            problems.append(Problem(row.at, f"a second case has the id `{id}`"))
        problems += _misplaced_checks(row, id, defaults)
        values = defaults | _row_vars(row, id, root, converts_numbers=not in_the_spec)
        if row.id is not None:
            values["id"] = id
        # An override takes the type of the spec's default, or else that of the case's value.
        values |= converted_overrides(values | defaults, overrides)
        draft = DraftCase(Case(at=row.at, id=id, vars=values), row=row.label)
        try:
            checks = (
                _yaml_in_row(row, "checks", defining_file) if _has_checks(row, defaults) else None
            )
            plan = _yaml_in_row(row, "plan", defining_file)
            solutions = _solutions(row, defaults, defining_file)
            if solutions and os.path.isfile(row.at.file):
                root.notes.host.exclude_from_copies(Path(row.at.file))
            drafts[id] = replace(draft, plan=plan, checks=checks, solutions=solutions)
        except SpecError as error:
            problems += error.problems
            drafts[id] = draft
    return list(drafts.values())


def _ambiguous_cells(
    rows: list[Row], root: SpecValue, template_names: set[str]
) -> Iterator[Problem]:
    """Report cells such as 1.234, which a file with semicolons may mean as 1234 or as 1.234.

    Ids, unused columns and vars whose default is text are never read as numbers, and are exempt.
    """
    if rows[0].separator != ";":
        return
    defaults = root["vars"].get({})
    used = template_names | names_used([row.values for row in rows])
    used -= {"id", root["cases"]["id"].value}
    for row in rows:
        for column, (name, cell) in enumerate(row.values.items(), 1):
            is_wanted = name in used or name in defaults
            if is_wanted and not isinstance(defaults.get(name), str) and is_ambiguous(cell):
                message = (
                    f"row {row.at.line}, column {column} (`{name}`): "
                    f"{brief(cell, 60)} is ambiguous in a file with semicolons"
                )
                hint = 'write numbers as in 1234.5, or give the var the default "" if it is text'
                yield Problem(replace(row.at, column=column), message, hint)


def _has_checks(row: Row, defaults: JsonObject) -> bool:
    """Whether the row's `checks` holds checks. With any other content it is an ordinary var."""
    checks = row.values.get("checks")
    if "checks" in defaults:
        return False
    if isinstance(checks, str):
        return bool(_STARTS_LIKE_CHECKS.match(checks))
    if isinstance(checks, list):
        return any(isinstance(each, dict) for each in checks)
    return isinstance(checks, dict) and "name" in checks


def _solutions(row: Row, defaults: JsonObject, defining_file: Path) -> LocatedNode | None:
    """The row's solutions. With any other content, as in many data sets, `solutions` is a var."""
    value = row.values.get("solutions")
    if "solutions" in defaults:
        return None
    if isinstance(value, str):
        has_solutions = bool(_STARTS_LIKE_CHECKS.match(value) and _SOLUTION_KEY.search(value))
    else:
        entries = value if isinstance(value, list) else [value]
        mappings = [each for each in entries if isinstance(each, dict)]
        has_solutions = any(each.keys() & {"expect", "folders"} for each in mappings)
    return _yaml_in_row(row, "solutions", defining_file) if has_solutions else None


def _misplaced_checks(row: Row, id: str, defaults: JsonObject) -> list[Problem]:
    """Report checks under another key than `checks`. They would become a var, and never run."""
    problems = []
    for key, value in row.values.items():
        if key in defaults or key.lower() not in _KEYS_THAT_SUGGEST_CHECKS:
            continue
        if looks_like_checks(value) and not (key == "checks" and _has_checks(row, defaults)):
            message = f"case `{id}` has checks under `{key}` that would never run"
            hint = f"list them under `checks`, or declare `{key}` in `vars` if it is data"
            problems.append(Problem(row.at, message, hint))
    return problems


def _yaml_in_row(row: Row, key: str, defining_file: Path) -> LocatedNode | None:
    """The row's plan, checks or solutions, whose host paths start from `defining_file`'s folder."""
    value = row.values.get(key)
    if value is None:
        return None
    if row.node:
        return row.node.find(key)
    if isinstance(value, str) and (row.separator or key != "plan"):
        value = Document(f"{row.at.file} (the {key} on line {row.at.line})", value).data
    return None if value is None else LocatedNode.of(Excerpt(value, row.at, defining_file))


def _row_vars(row: Row, id: str, root: SpecValue, *, converts_numbers: bool) -> JsonObject:
    """The vars that the row sets."""
    defaults = root["vars"].get({})
    problems = root.notes.problems
    known_in_lower_case = {name.lower(): name for name in (*defaults, "id", "plan")}
    values = {}
    for column, (name, value) in enumerate(row.values.items(), 1):
        meant = known_in_lower_case.get(name.strip().lower(), name)
        names_the_id = name == root["cases"]["id"].value
        if name not in defaults and meant != name and not names_the_id:
            problems.append(
                Problem(row.at, f"there is no var `{name}`", f"did you mean `{meant}`?")
            )
        elif not name.isidentifier() or name == "secrets":
            problems.append(Problem(row.at, f"{brief(name, 60)} cannot name a var"))
        elif name != "plan":
            try:
                values[name] = _typed_value(value, defaults.get(name), row, converts_numbers)
            except ValueError as error:
                where = f"row {row.at.line}, column {column} (`{name}`) of case `{id}`"
                problems.append(Problem(replace(row.at, column=column), f"{where}: {error}"))
    return values


def _typed_value(value: Json, default: Json, row: Row, converts_numbers: bool) -> Json:
    """`value` with the type of its var's `default`. Raises ValueError.

    `converts_numbers` is for JSON and YAML files of cases, which often have numbers in quotes.
    """
    if row.separator and default is None:
        return read_cell(value)
    is_quoted_number = isinstance(value, str) and isinstance(default, int | float)
    if row.separator or (is_quoted_number and converts_numbers):
        return convert_like(value, default)
    return value
