"""A spec's cases, and the values that its vars take in each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vercel_eval.errors import Problem, Refusal, SpecError
from vercel_eval.spec.case_files import Row, read_rows
from vercel_eval.spec.document import Document, Excerpt, scalar
from vercel_eval.spec.field import Field
from vercel_eval.spec.model import Case
from vercel_eval.spec.schema import Shape
from vercel_eval.text import as_text, brief, is_number, parse_json


def convert(text: str, default: Any) -> Any:
    """`text` as the type of `default`. Raises ValueError."""
    if default is None or isinstance(default, str):
        return text
    if isinstance(default, bool):
        value, wanted = scalar(text.strip().lower()), "true or false"
        good = isinstance(value, bool)
    elif isinstance(default, int | float):
        value, wanted = scalar(text.strip()), "a number, such as 1234.5"
        good = is_number(value)
    else:
        wanted = "a list in JSON" if isinstance(default, list) else "a mapping in JSON"
        try:
            value = parse_json(text)
        except ValueError:
            value = None
        good = isinstance(value, type(default))
    if not good:
        raise ValueError(f"{brief(text, 60)} is not {wanted}, as its default in `vars` is")
    return value


def _overridden(known: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The `--var` values that this spec has vars for, converted."""
    values = {}
    for name, value in overrides.items():
        try:
            if name in known:
                values[name] = convert(value, known[name]) if isinstance(value, str) else value
        except ValueError as error:
            raise Refusal(f"--var {name}: {error}") from None
    return values


def _values(row: Row, id: str, spec: str, defaults: Mapping[str, Any], problems: list[Problem]) -> dict[str, Any]:
    values = {}
    spellings = {name.lower(): name for name in (*defaults, "id", "plan")}
    for column, (name, value) in enumerate(row.values.items(), 1):
        if name not in defaults and (meant := spellings.get(name.strip().lower(), name)) != name:
            problems.append(Problem(row.at, f"there is no var `{name}`", f"did you mean `{meant}`?"))
        elif not name.isidentifier() or name == "secrets":
            problems.append(Problem(row.at, f"{brief(name, 60)} cannot name a var"))
        elif name != "plan":
            try:
                quoted = isinstance(value, str) and isinstance(defaults.get(name), int | float) and row.at.file != spec
                values[name] = convert(value, defaults.get(name)) if row.is_text or quoted else value
            except ValueError as error:
                where = f"row {row.at.line}, column {column} (`{name}`) of case `{id}`"
                problems.append(Problem(replace(row.at, column=column), f"{where}: {error}"))
    return values


def _plan_in_file(row: Row, root: Field) -> Field:
    plan = row.values.get("plan")
    if row.is_text and plan is not None:
        plan = Document(f"{row.at.file} (the plan on line {row.at.line})", plan).data
    document = Excerpt({} if plan is None else {"plan": plan}, row.at)
    shape = Shape(document, plan_only=True) if plan is not None else None
    root.findings.problems += shape.problems if shape else []
    return Field(document.data, (), document, shape.damaged if shape else set(), root.findings)["plan"]


def read_cases(root: Field, overrides: Mapping[str, Any]) -> list[tuple[Case, Field]]:
    """Each case, with the place of its own plan, which can be read only once the rest of the spec is known."""
    place, defaults, problems = root["cases"], root["vars"].get({}), root.findings.problems
    rows = [(Row(each.value, each.at), each["plan"]) for each in place]
    if isinstance(place.value, str) and place.source().files:
        try:
            for number, row in enumerate(read_rows(root.findings.path.parent / place.value), 1):
                if not isinstance(row.values, dict):
                    raise SpecError(Problem(row.at, f"case {number} must be a mapping, not {brief(row.values, 60)}"))
                rows.append((row, _plan_in_file(row, root)))
        except SpecError as error:
            problems += error.problems
            root.findings.unknown_vars = True
    cases: dict[str, tuple[Case, Field]] = {}
    for number, (row, plan) in enumerate(rows or [(Row({}, root.at), place["plan"])], 1):
        id = as_text(row.values.get("id", number if rows else "default")).strip()
        if not id or id in cases:
            problems.append(Problem(row.at, f"a second case has the id `{id}`" if id else "this case has an empty id"))
        values = defaults | _values(row, id, root.at.file, defaults, problems)
        cases[id] = Case(at=row.at, id=id, vars=values | _overridden(values | defaults, overrides)), plan
    return list(cases.values())
