"""Writes a spec out as one file, which means the same if it is saved beside the spec."""

import os
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.cases.templated_fields import (
    TemplatedFields,
    fields_below,
    plan_fields,
    spec_fields,
)
from vercel_eval.spec.host.files import HostFiles
from vercel_eval.spec.keys.key import FilledAs
from vercel_eval.spec.load import LoadStages, load_with_stages
from vercel_eval.spec.validate.schema import inlined_schema
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.spec.yaml.writing import to_yaml
from vercel_eval.text import suggest

_PATHS_OF_CASES = {"from": FilledAs.HOST_PATH, "folders": FilledAs.HOST_PATH}


def expanded_yaml(path: Path, case: str | None) -> str:
    """The spec in `path` as YAML: whole, or as one case has it. Raises `Refusal`."""
    loaded = load_with_stages(path, {}, HostFiles(path), dry_render=True)
    data = _whole(loaded.written, path) if case is None else _of_case(loaded, case, path)
    usual_order = [key for key in inlined_schema()["properties"] if key in data]
    return to_yaml({key: data[key] for key in usual_order})


def _whole(written: LocatedNode, spec: Path) -> JsonObject:
    data: JsonObject = _rebased(written, spec_fields(), spec)
    cases = written.find("cases")
    if cases and not cases.items:
        fields: TemplatedFields = _PATHS_OF_CASES if cases.entries else FilledAs.HOST_PATH
        data["cases"] = _rebased(cases, fields, spec)
    return data


def _of_case(loaded: LoadStages, id: str, spec: Path) -> JsonObject:
    drafts = {draft.case.id: draft for draft in loaded.drafts}
    if id not in drafts:
        raise Refusal(f"--case {id}: there is no such case; {suggest(id, drafts)}")
    data: JsonObject = _rebased(loaded.variants.spec_of(drafts[id]), spec_fields(), spec)
    if loaded.written.find("cases"):
        (values,) = (case.vars for case in loaded.spec.cases if case.id == id)
        plan = loaded.variants.plan_of(drafts[id])
        own_plan = _rebased(plan, plan_fields(), spec) if plan else {}
        data["cases"] = [{"id": id, **values, **own_plan}]
    return data


def _rebased(piece: LocatedNode, fields: TemplatedFields | None, spec: Path) -> Json:
    """The plain value, in which every host path starts from the folder of `spec`."""
    if isinstance(piece.value, dict):
        return {
            key: _rebased(each, fields_below(fields, key), spec)
            for key, each in piece.entries.items()
        }
    if isinstance(piece.value, list):
        return [_rebased(each, fields_below(fields, 0), spec) for each in piece.items]
    folder = piece.document.defining_file(piece.where).parent
    if fields not in (FilledAs.HOST_PATH, FilledAs.FILES) or folder == spec.parent:
        return piece.value
    return os.path.join(os.path.relpath(folder, spec.parent), piece.value)
