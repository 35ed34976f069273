"""Collects the solutions of a spec or of a case, from their lists and from their folders."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.cases.rows import matching_folders
from vercel_eval.spec.host.solution_folders import SOLUTION_FILE
from vercel_eval.spec.keys.json_schema import json_schema
from vercel_eval.spec.keys.value import LoadNotes, SpecValue
from vercel_eval.spec.model import Check, Plan, Solution, Task
from vercel_eval.spec.model.solutions import SOLUTION_IN_FOLDER, SOLUTIONS, Expectations
from vercel_eval.spec.validate.schema import SchemaValidator
from vercel_eval.spec.yaml.document import Document, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode, MergedDocument
from vercel_eval.text import suggest

MAX_SOLUTIONS = 10_000  # of one pattern; each is read and validated whenever the spec is loaded


@dataclass(frozen=True, eq=False)
class DraftSolution:
    """A solution whose plan is still YAML, since reading that needs the task of a case."""

    place: SpecValue
    name: str
    plan: LocatedNode
    listed_in: str  # the file whose `solutions` has it, or has the pattern for its folder
    folder: Path | None

    @property
    def case(self) -> str | None:
        return self.place["case"].text()

    def expectation_in(self, task: Task) -> str | Expectations:
        """`expect` without the checks and criteria that `task` lacks or turns off. May be empty."""
        expect = self.place["expect"].value
        if isinstance(expect, str):
            return expect
        found = {}
        for check in task.checks_and_metrics:
            expected = None if check.is_off else expect.get(check.name)
            if isinstance(expected, dict):
                criteria = check.test.criteria
                expected = {name: it for name, it in expected.items() if name in criteria} or None
            if expected is not None:
                found[check.name] = expected
        return {name: found[name] for name in expect if name in found}

    def finished(self, task: Task, plan: Plan | None) -> Solution:
        expect = self.expectation_in(task)
        return Solution(at=self.place.at, name=self.name, expect=expect, plan=plan or ())

    def report_unknown_checks(self, tasks: Collection[Task]) -> None:
        """Report each part of `expect` that fits none of `tasks`, which are those of its cases."""
        checks = [check for task in tasks for check in task.checks_and_metrics]
        applied = [check for check in checks if not check.is_off]
        for name, place in self.place["expect"].items():
            at = place.document.locate(place.where, key=True)
            named = [check for check in applied if check.name == name]
            if any(name in task.checks_needing_a_model for task in tasks):
                message = f"{named[0].label} reads what a model was sent, and a solution has none"
                place.notes.problems.append(Problem(at, message, "remove it from `expect`"))
            elif named:
                _report_misfit(place, named)
            elif off := next((check for check in checks if check.name == name), None):
                message = f"{off.label} is off in each case of this solution"
                place.notes.problems.append(Problem(at, message))
            else:
                where = f" in case `{self.case}`" if self.case else ""
                hint = suggest(name, {check.name for check in applied})
                place.notes.problems.append(Problem(at, f"there is no check `{name}`{where}", hint))


def _report_misfit(place: SpecValue, named: Sequence[Check]) -> None:
    """Report an expectation that its check cannot meet. `named` has that check from each task."""
    label = named[0].label
    if isinstance(place.value, dict):
        criteria = {name for check in named for name in check.test.criteria}
        for name, each in place.items():
            if name not in criteria:
                at = each.document.locate(each.where, key=True)
                hint = suggest(name, criteria) if criteria else "write pass or fail for all of it"
                place.notes.problems.append(Problem(at, f"{label} has no criterion `{name}`", hint))
    elif isinstance(place.value, str):
        if any(check.scale == "number" for check in named):
            place.error(f"{label} is a number, which neither passes nor fails", "write its value")
    elif not all(check.is_metric for check in named):
        place.error(f"{label} passes or fails", "only a metric can have a number here")
    elif not 0 <= place.value <= 1 and any(check.scale == "fraction" for check in named):
        place.error(f"{label} is from 0 to 1")


class CaseSolutions:
    """Says which solutions each case has. Problems are added to `notes`.

    `own` has the value of each case's own `solutions` key, by the case's id.
    """

    def __init__(
        self, spec: LocatedNode, own: Mapping[str, LocatedNode | None], notes: LoadNotes
    ) -> None:
        self._tasks: dict[DraftSolution, dict[int, Task]] = {}
        self._by_case: dict[str, list[DraftSolution]] = {}
        seen: set[str] = set()
        shared = _read_list(spec.find("solutions"), notes, seen)
        for case, listed in own.items():
            self._by_case[case] = _read_list(listed, notes, set(seen)) if listed else []
            for solution in self._by_case[case]:
                if solution.case not in (None, case):
                    message = f"this solution belongs to case `{case}`"
                    solution.place["case"].error(message, "remove `case`")
        for solution in shared:
            if solution.case is None or solution.case in own:
                for case in [solution.case] if solution.case else own:
                    self._by_case[case].append(solution)
            elif not notes.cases_are_unreadable:
                _report_unknown_case(solution, spec, own)
        for solutions in self._by_case.values():
            _report_repeated_names(solutions)

    def of(self, case: str, task: Task) -> list[DraftSolution]:
        """The solutions of `case` that expect something of `task`, which is the case's task."""
        for solution in self._by_case[case]:
            self._tasks.setdefault(solution, {})[id(task)] = task
        return [solution for solution in self._by_case[case] if solution.expectation_in(task)]

    def report_unknown_checks(self) -> None:
        """Report expectations that fit no task. Call this after `of` has seen every case."""
        for solution, tasks in self._tasks.items():
            solution.report_unknown_checks(tasks.values())


def _report_unknown_case(solution: DraftSolution, spec: LocatedNode, ids: Collection[str]) -> None:
    """A spec that replaces the cases of its base has no way to remove the base's solutions."""
    cases = spec.find("cases")
    is_inherited = solution.listed_in != spec.document.file
    if is_inherited and cases and cases.document.file != solution.listed_in:
        message = f"there is no case `{solution.case}`, so this inherited solution is left out"
        solution.place["case"].warn(message)
    else:
        solution.place["case"].refers("case", ids, solution.case)


def _report_repeated_names(solutions: list[DraftSolution]) -> None:
    first: dict[str, DraftSolution] = {}
    for solution in solutions:
        if first.setdefault(solution.name, solution) is not solution:
            at = first[solution.name].place.at
            message = f"the solution at {at.file}:{at.line} is named `{solution.name}` too"
            solution.place["name"].error(message, "names must differ")


def _read_list(listed: LocatedNode | None, notes: LoadNotes, seen: set[str]) -> list[DraftSolution]:
    """The solutions under a `solutions` key. `seen` has the folders that have been read already."""
    if listed is None:
        return []
    found = []
    root = _validated(listed.with_value({"solutions": listed}), _list_schema(), notes)
    for place in root["solutions"]:
        entry = listed.items[int(place.where[-1])]
        if "folders" not in place:
            found.append(_draft(place, entry, entry.document.file, folder=None))
            continue
        for folder in _folders(place):
            if os.path.realpath(folder) not in seen:
                seen.add(os.path.realpath(folder))
                found.append(_draft_in_folder(folder, entry.document.file, notes))
    return [draft for draft in found if draft]


def folder_patterns(listed: LocatedNode | None) -> Iterator[tuple[Path, str]]:
    """Each pattern under `folders`, as a pair of its defining file and the pattern."""
    for entry in listed.items if listed else ():
        pattern = entry.find("folders")
        if pattern and isinstance(pattern.value, str):
            yield pattern.document.defining_file(pattern.where), pattern.value


@cache
def _list_schema() -> JsonObject:
    listed = json_schema(SOLUTIONS.type)
    listed["items"] = _without_steps(listed["items"])
    return {"type": "object", "properties": {"solutions": listed}}


@cache
def _file_schema() -> JsonObject:
    return _without_steps(json_schema(SOLUTION_IN_FOLDER))


def _without_steps(schema: JsonObject) -> JsonObject:
    """The steps of a solution are validated later, once a case's vars are filled in."""
    del schema["properties"]["plan"]["items"]
    return schema


def _validated(node: LocatedNode, schema: JsonObject, notes: LoadNotes) -> SpecValue:
    document = MergedDocument(node)
    validator = SchemaValidator(document, schema)
    notes.problems += validator.problems
    return SpecValue(document.data, (), document, validator.invalid_paths, notes)


def _draft(
    place: SpecValue, node: LocatedNode, listed_in: str, folder: Path | None
) -> DraftSolution | None:
    required = ("expect", "plan") if folder else ("name", "expect", "plan")
    missing = [key for key in required if key not in place]
    for key in missing:
        place.report_missing(f"`{key}` is missing", SOLUTION_IN_FOLDER.keys()[key].description)
    plan = node.find("plan")
    if missing or plan is None:
        return None
    name = place["name"].text() or (folder.name if folder else "")
    return DraftSolution(place, name, plan, listed_in, folder)


def _folders(place: SpecValue) -> list[Path]:
    for key in place.names:
        if key != "folders":
            place[key].error(f"`{key}` does not go with `folders`", f"put it in {SOLUTION_FILE}")
    try:
        folders = matching_folders(place["folders"])
    except SpecError as error:
        place.notes.problems += error.problems
        return []
    if len(folders) > MAX_SOLUTIONS:
        place["folders"].error(f"past the limit of {MAX_SOLUTIONS:,} solutions")
        return []
    return folders


def _draft_in_folder(folder: Path, listed_in: str, notes: LoadNotes) -> DraftSolution | None:
    try:
        document = _document_in(folder, notes)
    except SpecError as error:
        notes.problems += error.problems
        return None
    node = LocatedNode.of(document)
    return _draft(_validated(node, _file_schema(), notes), node, listed_in, folder)


def _document_in(folder: Path, notes: LoadNotes) -> Document:
    path = notes.host.announce_read(folder / SOLUTION_FILE)
    if not os.path.lexists(path):
        hint = "add one, or narrow the pattern under `folders`"
        raise SpecError(Problem(Location(str(folder)), f"this folder has no {SOLUTION_FILE}", hint))
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise SpecError(
            Problem(Location(str(path)), "this link leads out of the solution's folder")
        )
    notes.host.add_solution(path)
    document = Document(str(path), read_text(path), allows_binary=True)
    if document.problems:
        raise SpecError(*document.problems)
    if not isinstance(document.data, dict):
        message = "a solution must be a mapping with `expect` and `plan`"
        raise SpecError(Problem(document.locate(()), message))
    return document
