"""For `expand`: writes a spec as a single file, with its bases and presets merged in.

The file means the same as the spec if it is saved in the spec's folder.
"""

import glob
import os
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.solutions import DraftSolution
from vercel_eval.spec.cases.templated_fields import (
    ANY,
    TemplatedFields,
    fields_below,
    plan_fields,
    spec_fields,
    templated_fields,
)
from vercel_eval.spec.host.files import HostFiles
from vercel_eval.spec.keys.key import FilledAs
from vercel_eval.spec.load import LoadStages, load_with_stages
from vercel_eval.spec.model import Task
from vercel_eval.spec.model.solutions import SOLUTION_IN_FOLDER
from vercel_eval.spec.validate.schema import inlined_schema
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.spec.yaml.writing import to_yaml
from vercel_eval.text import suggest

_PATHS_OF_CASES = {"from": FilledAs.HOST_PATH, "folders": FilledAs.HOST_PATH}


def _solution_paths() -> TemplatedFields:
    return {ANY: {**templated_fields(SOLUTION_IN_FOLDER), "folders": FilledAs.HOST_PATH}}


def expanded_yaml(path: Path, case: str | None) -> str:
    """The spec in `path` as YAML, narrowed to `case` if one is given. Raises `Refusal`."""
    loaded = load_with_stages(path, {}, HostFiles(path), dry_render=True)
    data = _whole_spec(loaded, path) if case is None else _spec_of_case(loaded, case, path)
    usual_order = [key for key in inlined_schema()["properties"] if key in data]
    return to_yaml({key: data[key] for key in usual_order})


def _whole_spec(loaded: LoadStages, spec: Path) -> JsonObject:
    written, drafts = loaded.written, loaded.drafts
    paths = {**spec_fields(), "solutions": _solution_paths()}
    data: JsonObject = _with_rebased_paths(written, paths, spec)
    cases = written.find("cases")
    for index, case in enumerate(cases.items if cases else ()):
        own = case.find("solutions")
        if own and drafts[index].solutions:
            data["cases"][index]["solutions"] = _with_rebased_paths(own, _solution_paths(), spec)
    if cases and not cases.items:
        fields: TemplatedFields = _PATHS_OF_CASES if cases.entries else FilledAs.HOST_PATH
        data["cases"] = _with_rebased_paths(cases, fields, spec)
    return data


def _spec_of_case(loaded: LoadStages, id: str, spec: Path) -> JsonObject:
    drafts = {draft.case.id: draft for draft in loaded.drafts}
    if id not in drafts:
        raise Refusal(f"--case {id}: there is no such case; {suggest(id, drafts)}")
    data: JsonObject = _with_rebased_paths(
        loaded.case_tasks.spec_of(drafts[id]), spec_fields(), spec
    )
    (case,) = (case for case in loaded.spec.cases if case.id == id)
    if loaded.written.find("cases"):
        plan = loaded.case_tasks.plan_of(drafts[id])
        own_plan = _with_rebased_paths(plan, plan_fields(), spec) if plan else {}
        data["cases"] = [{"id": id, **case.vars, **own_plan}]
    task = loaded.spec.for_case(case)
    if solutions := loaded.case_tasks.solutions_of(drafts[id], task):
        data["solutions"] = [_solution_entry(each, task, spec) for each in solutions]
    return data


def _solution_entry(solution: DraftSolution, task: Task, spec: Path) -> JsonObject:
    """A solution in a folder stays there, unless its `expect` names checks of other cases."""
    expect = solution.expectation_in(task)
    if solution.folder and expect == solution.place["expect"].value:
        return {"folders": glob.escape(os.path.relpath(solution.folder, spec.parent))}
    plan = _with_rebased_paths(solution.plan, fields_below(plan_fields(), "plan"), spec)
    return {"name": solution.name, "expect": expect, "plan": plan}


def _with_rebased_paths(node: LocatedNode, fields: TemplatedFields | None, spec: Path) -> Json:
    """`node` as plain data, with every host path relative to the folder of the file `spec`."""
    if isinstance(node.value, dict):
        return {
            key: _with_rebased_paths(each, fields_below(fields, key), spec)
            for key, each in node.entries.items()
        }
    if isinstance(node.value, list):
        return [_with_rebased_paths(each, fields_below(fields, 0), spec) for each in node.items]
    folder = node.document.defining_file(node.where).parent
    if fields not in (FilledAs.HOST_PATH, FilledAs.FILES) or folder == spec.parent:
        return node.value
    return os.path.join(os.path.relpath(folder, spec.parent), node.value)
