"""Works out each case's own version of a spec, and reads every distinct version once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from vercel_eval.errors import Problem, SpecError
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.cases.reading import DraftCase
from vercel_eval.spec.cases.templated_fields import (
    VarFiller,
    has_templates,
    plan_fields,
    spec_fields,
    templated_fields,
)
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.key import Key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.merging import merge
from vercel_eval.spec.model import Case, Task
from vercel_eval.spec.model.agents import read_plan
from vercel_eval.spec.model.task import read_task
from vercel_eval.spec.templates.names import TemplateNames
from vercel_eval.spec.validate.conflicts import find_conflicts
from vercel_eval.spec.validate.schema import SchemaValidator, inlined_schema
from vercel_eval.spec.yaml.nodes import LocatedNode, MergedDocument

_MAX_BROKEN = 100  # versions with problems, after which the rest is not read
_CHECK_KEYS = ("scoring", "verify")


@dataclass
class _Version:
    """The spec as some of its cases have it."""

    spec: LocatedNode
    varied: Mapping[str, str]  # by top-level key, a fingerprint of each part that cases can vary
    drafts: list[DraftCase] = field(default_factory=list)


class CaseTasks:
    """`root` is `spec` as the schema has passed it, apart from what is up to the cases."""

    def __init__(self, spec: LocatedNode, root: SpecValue, drafts: Sequence[DraftCase]) -> None:
        self._spec = spec.without("cases")
        self._root = root
        self._notes = root.notes
        self._drafts = drafts
        self._vars = set().union(*(draft.case.vars for draft in drafts))
        if "cases" in root:
            self._vars.add("id")
        self._varying_keys = [
            key
            for key, each in self._spec.entries.items()
            if has_templates(each, spec_fields().get(key))
        ]
        if any(draft.checks for draft in drafts):
            self._varying_keys += _CHECK_KEYS

    @property
    def vary(self) -> bool:
        """Whether a case can have a task of its own."""
        return bool(self._varying_keys)

    def spec_of(self, draft: DraftCase) -> LocatedNode:
        """The spec with the case's checks and vars in it. Raises `SpecError`."""
        spec = self._spec
        if draft.checks:
            scoring = draft.checks.with_value({"checks": draft.checks})
            joined = merge(self._only(_CHECK_KEYS), spec.with_value({"scoring": scoring}), [])
            spec = spec.with_value(spec.entries | joined.entries)
        filler = self._filler(draft.case)
        filled = {
            key: filler.fill(each, spec_fields()[key])
            for key, each in spec.entries.items()
            if key in self._varying_keys
        }
        return spec.with_value(spec.entries | filled)

    def plan_of(self, draft: DraftCase) -> LocatedNode | None:
        """A mapping of `plan` to the case's own plan, with its vars in it. Raises `SpecError`."""
        if draft.plan is None:
            return None
        return self._filler(draft.case).fill(
            draft.plan.with_value({"plan": draft.plan}), plan_fields()
        )

    def read(self, *, is_checked: bool, dry_render: bool) -> tuple[Task, list[Case]]:
        """The first case's task, and every case with what it has of its own.

        Raises `SpecError` if no case gives a task. Other problems are added to the notes.
        """
        versions = self._versions()
        needs_check = self.vary or not is_checked
        problems_by_case: dict[str, list[Problem]] = {}
        tasks: list[Task] = []
        cases: dict[str, Case] = {}
        for version in versions:
            with self._problems_apart() as problems:
                root = self._checked(version.spec) if needs_check else self._root
                task, declared = self._read_task(root, version, dry_render)
            problems_by_case[version.drafts[0].case.id] = problems
            tasks.append(task)
            own = _own_fields(task, version, versions[0])
            for draft in version.drafts:
                cases[draft.case.id] = replace(self._with_plan(draft, task, declared), own=own)
            if sum(map(bool, problems_by_case.values())) >= _MAX_BROKEN:
                break
        self._notes.problems += self._attributed(problems_by_case)
        return tasks[0], [cases[each.case.id] for each in self._drafts if each.case.id in cases]

    def _only(self, keys: Sequence[str]) -> LocatedNode:
        entries = self._spec.entries
        return self._spec.with_value({key: entries[key] for key in keys if key in entries})

    def _filler(self, case: Case) -> VarFiller:
        scope: JsonObject = {"id": case.id, **case.vars}
        return VarFiller(scope, self._vars, self._notes.used)

    def _versions(self) -> list[_Version]:
        if not self.vary:
            return [_Version(self._spec, {}, list(self._drafts))]
        if self._notes.unknown_vars:  # with nothing to fill in, all else would be a false alarm
            raise SpecError(*self._notes.problems)
        versions: dict[tuple[str, ...], _Version] = {}
        for draft in self._drafts:
            try:
                spec = self.spec_of(draft)
            except SpecError as error:
                self._notes.problems += self._in_case(error.problems, draft.case.id)
                continue
            varied = {key: _fingerprint(spec.find(key)) for key in self._varying_keys}
            if draft.checks:  # the same text can name other files, and stands on another line
                varied["scoring"] += str(draft.checks.at)
            version = versions.setdefault(tuple(varied.values()), _Version(spec, varied))
            version.drafts.append(draft)
        if not versions:
            raise SpecError(*self._notes.problems)
        return list(versions.values())

    def _checked(self, piece: LocatedNode, *, plan_only: bool = False) -> SpecValue:
        document = MergedDocument(piece)
        shape = SchemaValidator(
            document, inlined_schema()["properties"]["agent"] if plan_only else None
        )
        self._notes.problems += shape.problems
        return SpecValue(document.data, (), document, shape.invalid_paths, self._notes)

    def _read_task(
        self, root: SpecValue, version: _Version, dry_render: bool
    ) -> tuple[Task, Declarations]:
        case_vars = {draft.case.id: draft.case.vars for draft in version.drafts}
        has_several_cases = len(self._drafts) > 1
        rows = {draft.case.id: draft.row for draft in version.drafts if draft.row}
        secrets = root["secrets"].texts()
        names = TemplateNames(
            case_vars,
            secrets,
            dry_render=dry_render,
            has_several_cases=has_several_cases,
            rows=rows,
        )
        have_plans = all(draft.plan for draft in self._drafts)
        task, declared = read_task(root, names, cases_have_plans=have_plans)
        self._notes.problems += find_conflicts(task)
        return task, declared

    def _with_plan(self, draft: DraftCase, task: Task, declared: Declarations) -> Case:
        """The case with its own plan, whose templates are tried with this case's vars alone."""
        case = draft.case
        try:
            plan = self.plan_of(draft)
        except SpecError as error:
            self._notes.problems += self._in_case(error.problems, case.id)
            return case
        if plan is None:
            return case
        place = self._checked(plan, plan_only=True)["plan"]
        names = replace(declared.names, cases={case.id: case.vars}, has_several_cases=False)
        declared = replace(declared, names=names)
        return replace(case, plan=read_plan(place, declared, task.agent))

    @contextmanager
    def _problems_apart(self) -> Iterator[list[Problem]]:
        """Collect the problems that are reported meanwhile in a list of their own."""
        earlier = self._notes.problems
        self._notes.problems = []
        try:
            yield self._notes.problems
        finally:
            self._notes.problems = earlier

    def _attributed(self, by_case: Mapping[str, list[Problem]]) -> list[Problem]:
        """The problems, of which those that not every version has name the first case that does."""
        common = set.intersection(*map(set, by_case.values()))
        found = {problem: problem for problem in common}
        for case, problems in by_case.items():
            for problem, named in zip(problems, self._in_case(problems, case), strict=True):
                found.setdefault(problem, named)
        return list(found.values())

    def _in_case(self, problems: Sequence[Problem], case: str) -> list[Problem]:
        if len(self._drafts) == 1:
            return list(problems)
        return [
            problem
            if " in case `" in problem.message
            else replace(problem, message=f"{problem.message} in case `{case}`")
            for problem in problems
        ]


def _fingerprint(piece: LocatedNode | None) -> str:
    return fingerprint(piece.plain()) if piece else ""


def _own_fields(task: Task, version: _Version, first: _Version) -> dict[str, Any]:
    keys = [key for key, each in version.varied.items() if each != first.varied[key]]
    names = [name for name, key in Task.field_keys().items() if _varies_with(name, key, keys)]
    return {name: getattr(task, name) for name in names}


def _varies_with(name: str, key: Key, top_level_keys: Collection[str]) -> bool:
    """Whether the task's field `name` can differ between cases that differ in `top_level_keys`."""
    if key.group is None:
        return name in top_level_keys
    return key.group.name in top_level_keys and bool(key.filled or templated_fields(key.type))
