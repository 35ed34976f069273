"""Works out the task that each case has, and reads every distinct task once.

Cases have different tasks if they fill templated fields with different values, or bring checks.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from vercel_eval.errors import Problem, SpecError
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.cases.reading import DraftCase
from vercel_eval.spec.cases.solutions import CaseSolutions, DraftSolution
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
from vercel_eval.spec.model import Case, Plan, Solution, Task
from vercel_eval.spec.model.agents import read_plan
from vercel_eval.spec.model.task import read_task
from vercel_eval.spec.templates.names import TemplateNames
from vercel_eval.spec.validate.conflicts import find_conflicts
from vercel_eval.spec.validate.schema import SchemaValidator, inlined_schema
from vercel_eval.spec.yaml.nodes import LocatedNode, MergedDocument

_MAX_INVALID_TASKS = 100  # reading stops here, since more would only repeat the problems
_CHECK_KEYS = ("scoring", "verify", "metrics")


@dataclass
class _TaskGroup:
    """The cases that share one task, and the spec with their vars filled in."""

    spec: LocatedNode
    fingerprints: Mapping[str, str]  # of each top-level key that cases can change
    drafts: list[DraftCase] = field(default_factory=list)


class CaseTasks:
    """Builds the tasks of a spec's cases.

    `spec` is the YAML as written. `root` is the same YAML after the schema has validated all that
    does not depend on a case.
    """

    def __init__(self, spec: LocatedNode, root: SpecValue, drafts: Sequence[DraftCase]) -> None:
        self._spec = spec.without("cases").without("solutions")
        self._root = root
        self._notes = root.notes
        self._drafts = drafts
        own = {draft.case.id: draft.solutions for draft in drafts}
        self._solutions = CaseSolutions(spec, own, self._notes)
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
    def can_differ(self) -> bool:
        """Whether a case can have a task of its own."""
        return bool(self._varying_keys)

    def spec_of(self, draft: DraftCase) -> LocatedNode:
        """The spec with the case's checks merged in and its vars filled in. Raises `SpecError`."""
        spec = self._spec
        if draft.checks:
            scoring = draft.checks.with_value({"checks": draft.checks})
            joined = merge(
                self._with_only_keys(_CHECK_KEYS), spec.with_value({"scoring": scoring}), []
            )
            spec = spec.with_value(spec.entries | joined.entries)
        filler = self._filler(draft.case)
        filled = {
            key: filler.fill(each, spec_fields()[key])
            for key, each in spec.entries.items()
            if key in self._varying_keys
        }
        return spec.with_value(spec.entries | filled)

    def plan_of(self, draft: DraftCase) -> LocatedNode | None:
        """`{plan: …}` with the case's own plan, its vars filled in. Raises `SpecError`."""
        return draft.plan and self._filled_plan(draft.plan, draft.case)

    def solutions_of(self, draft: DraftCase, task: Task) -> list[DraftSolution]:
        return self._solutions.of(draft.case.id, task)

    def read(self, *, is_validated: bool, dry_render: bool) -> tuple[Task, list[Case]]:
        """The first case's task, and every case with the task fields in which it differs.

        `is_validated` says that the schema has already seen every value in `root`. Raises
        `SpecError` if no case gives a task. Other problems are added to the load's notes.
        """
        groups = self._groups()
        needs_validation = self.can_differ or not is_validated
        problems_by_case: dict[str, list[Problem]] = {}
        tasks: list[Task] = []
        cases: dict[str, Case] = {}
        for group in groups:
            with self._separate_problems() as problems:
                root = self._validated(group.spec) if needs_validation else self._root
                task, declared = self._read_task(root, group, dry_render)
            problems_by_case[group.drafts[0].case.id] = problems
            tasks.append(task)
            own = _own_fields(task, group, groups[0])
            solutions = self._read_solutions(group, task, declared)
            for draft in group.drafts:
                case = replace(draft.case, own=own, solutions=tuple(solutions[draft.case.id]))
                if draft.plan:
                    case = replace(case, plan=self._read_plan(draft.plan, [case], task, declared))
                cases[case.id] = case
            if sum(map(bool, problems_by_case.values())) >= _MAX_INVALID_TASKS:
                break
        else:
            self._solutions.report_unknown_checks()
        self._notes.problems += self._attributed_to_cases(problems_by_case)
        return tasks[0], [cases[each.case.id] for each in self._drafts if each.case.id in cases]

    def _with_only_keys(self, keys: Sequence[str]) -> LocatedNode:
        entries = self._spec.entries
        return self._spec.with_value({key: entries[key] for key in keys if key in entries})

    def _filler(self, case: Case) -> VarFiller:
        scope: JsonObject = {"id": case.id, **case.vars}
        return VarFiller(scope, self._vars, self._notes.used)

    def _groups(self) -> list[_TaskGroup]:
        if not self.can_differ:
            return [_TaskGroup(self._spec, {}, list(self._drafts))]
        if self._notes.cases_are_unreadable:  # every template would be reported as undefined
            raise SpecError(*self._notes.problems)
        groups: dict[tuple[str, ...], _TaskGroup] = {}
        for draft in self._drafts:
            try:
                spec = self.spec_of(draft)
            except SpecError as error:
                self._notes.problems += self._with_case_named(error.problems, draft.case.id)
                continue
            fingerprints = {key: _fingerprint(spec.find(key)) for key in self._varying_keys}
            if draft.checks:  # equal checks in two cases differ in their lines and host paths
                fingerprints["scoring"] += str(draft.checks.at)
            group = groups.setdefault(tuple(fingerprints.values()), _TaskGroup(spec, fingerprints))
            group.drafts.append(draft)
        if not groups:
            raise SpecError(*self._notes.problems)
        return list(groups.values())

    def _validated(self, node: LocatedNode, *, plan_only: bool = False) -> SpecValue:
        document = MergedDocument(node)
        validator = SchemaValidator(
            document, inlined_schema()["properties"]["agent"] if plan_only else None
        )
        self._notes.problems += validator.problems
        return SpecValue(document.data, (), document, validator.invalid_paths, self._notes)

    def _read_task(
        self, root: SpecValue, group: _TaskGroup, dry_render: bool
    ) -> tuple[Task, Declarations]:
        case_vars = {draft.case.id: draft.case.vars for draft in group.drafts}
        has_several_cases = len(self._drafts) > 1
        rows = {draft.case.id: draft.row for draft in group.drafts if draft.row}
        secrets = root["secrets"].texts()
        names = TemplateNames(
            case_vars,
            secrets,
            dry_render=dry_render,
            has_several_cases=has_several_cases,
            rows=rows,
        )
        task, declared = read_task(root, names)
        self._notes.problems += find_conflicts(task)
        return task, declared

    def _filled_plan(self, plan: LocatedNode, case: Case) -> LocatedNode:
        return self._filler(case).fill(plan.with_value({"plan": plan}), plan_fields())

    def _read_plan(
        self, plan: LocatedNode, cases: Sequence[Case], task: Task, declared: Declarations
    ) -> Plan | None:
        """A plan that is the same for all of `cases`, checked with only their vars."""
        try:
            filled = self._filled_plan(plan, cases[0])
        except SpecError as error:
            self._notes.problems += self._with_case_named(error.problems, cases[0].id)
            return None
        place = self._validated(filled, plan_only=True)["plan"]
        vars = {case.id: case.vars for case in cases}
        names = replace(declared.names, cases=vars, has_several_cases=len(cases) > 1)
        return read_plan(place, replace(declared, names=names), task.agent)

    def _read_solutions(
        self, group: _TaskGroup, task: Task, declared: Declarations
    ) -> dict[str, list[Solution]]:
        """The solutions of the group's cases, by the case's id."""
        drafts = {each.case.id: self._solutions.of(each.case.id, task) for each in group.drafts}
        cases_of: dict[DraftSolution, list[Case]] = {}
        for each in group.drafts:
            for solution in drafts[each.case.id]:
                cases_of.setdefault(solution, []).append(each.case)
        read: dict[tuple[DraftSolution, str], Solution] = {}
        for solution, cases in cases_of.items():
            plan = solution.plan
            varies = has_templates(plan.with_value({"plan": plan}), plan_fields())
            for alike in [[case] for case in cases] if varies else [cases]:
                finished = solution.finished(task, self._read_plan(plan, alike, task, declared))
                read |= {(solution, case.id): finished for case in alike}
        return {id: [read[solution, id] for solution in listed] for id, listed in drafts.items()}

    @contextmanager
    def _separate_problems(self) -> Iterator[list[Problem]]:
        """Collect the problems that the `with` block reports in a separate list."""
        earlier = self._notes.problems
        self._notes.problems = []
        try:
            yield self._notes.problems
        finally:
            self._notes.problems = earlier

    def _attributed_to_cases(self, by_case: Mapping[str, list[Problem]]) -> list[Problem]:
        """Each problem once. Unless every task has the problem, its message names a case."""
        common = set.intersection(*map(set, by_case.values()))
        found = {problem: problem for problem in common}
        for case, problems in by_case.items():
            for problem, named in zip(problems, self._with_case_named(problems, case), strict=True):
                found.setdefault(problem, named)
        return list(found.values())

    def _with_case_named(self, problems: Sequence[Problem], case: str) -> list[Problem]:
        if len(self._drafts) == 1:
            return list(problems)
        return [
            problem
            if " in case `" in problem.message
            else replace(problem, message=f"{problem.message} in case `{case}`")
            for problem in problems
        ]


def _fingerprint(node: LocatedNode | None) -> str:
    return fingerprint(node.plain()) if node else ""


def _own_fields(task: Task, group: _TaskGroup, first: _TaskGroup) -> dict[str, Any]:
    """For `Case.own`: the fields of `task` that may differ from the first group's task."""
    keys = [key for key, each in group.fingerprints.items() if each != first.fingerprints[key]]
    names = [name for name, key in Task.field_keys().items() if _varies_with(name, key, keys)]
    return {name: getattr(task, name) for name in names}


def _varies_with(name: str, key: Key, top_level_keys: Collection[str]) -> bool:
    """Whether the task's field `name` can differ between cases that differ in `top_level_keys`."""
    if key.group is None:
        return name in top_level_keys
    return key.group.name in top_level_keys and bool(key.filled or templated_fields(key.type))
