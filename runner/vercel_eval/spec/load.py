"""Loads a spec: YAML and its bases, then the schema, then cases, references, templates and files.

Reading goes on after a mistake, so that every problem is reported at once.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.cases.reading import DraftCase, read_cases
from vercel_eval.spec.cases.tasks import CaseTasks
from vercel_eval.spec.extends import read_extended
from vercel_eval.spec.host.files import BeforeReading, HostFiles
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import LoadNotes, SpecValue
from vercel_eval.spec.model import Case, Spec, Task
from vercel_eval.spec.model.acceptances import accepted_by_case
from vercel_eval.spec.presets import with_presets
from vercel_eval.spec.templates.names import TemplateNames
from vercel_eval.spec.validate.conflicts import refuse_unusable_references
from vercel_eval.spec.validate.schema import SchemaValidator
from vercel_eval.spec.yaml.nodes import LocatedNode, MergedDocument
from vercel_eval.text import closest

MAX_IMAGES = 5_000  # distinct images across a spec's cases, each of which a run must build
_LOCATION_DEPTH = 6  # as deep as sandboxes.NAME.services.NAME.env.NAME


@dataclass(frozen=True)
class LoadStages:
    """A loaded spec with the intermediate forms that `expand` needs."""

    spec: Spec
    written: LocatedNode  # the YAML of the spec, merged with its bases and presets
    drafts: Sequence[DraftCase]
    case_tasks: CaseTasks


def load(
    path: Path,
    overrides: Mapping[str, Json] | None = None,
    *,
    dry_render: bool = True,
    before_reading: BeforeReading | None = None,
) -> Spec:
    """The spec in the file `path`. Raises `SpecError`.

    `overrides` replace vars, and an override for an unknown var is ignored. `dry_render` renders
    each template with each case's vars, to find errors before a run. Without `dry_render`, only the
    simple expressions that are filled in while loading are rendered, as suits an untrusted spec.
    """
    return load_with_stages(path, overrides or {}, HostFiles(path, before_reading), dry_render).spec


def load_with_stages(
    path: Path, overrides: Mapping[str, Json], host: HostFiles, dry_render: bool
) -> LoadStages:
    """As `load`, but also returns the spec's intermediate forms."""
    notes = LoadNotes(host)
    written, bases = read_extended(path, host, notes.problems)
    written, presets = with_presets(written, host, notes.problems)
    document = MergedDocument(written.without("solutions"))  # `CaseTasks` validates those
    validator = SchemaValidator(document, before_cases=True)
    notes.problems += validator.problems
    root = SpecValue(document.data, (), document, validator.invalid_paths, notes)
    if "secrets" in root["vars"]:
        root["vars"]["secrets"].error("`secrets` is reserved", "give the var another name")
    drafts = read_cases(root, written, overrides)

    # What a case's `checks` and `id` mean depends on the names that templates use. Only reading
    # the task shows those names, so the task is read again if they change a draft.
    problems_so_far = list(notes.problems)
    case_tasks = CaseTasks(written, root, drafts)
    task, cases = case_tasks.read(is_validated=validator.is_complete, dry_render=dry_render)
    revised = [_revised_draft(draft, notes) for draft in drafts] if "cases" in root else drafts
    if revised != drafts:
        notes.problems = problems_so_far
        case_tasks = CaseTasks(written, root, revised)
        task, cases = case_tasks.read(is_validated=validator.is_complete, dry_render=dry_render)
    task_fields = {field.name: getattr(task, field.name) for field in fields(Task)}
    # The keys outside the task hold no templates, and refer to nothing in the task.
    nothing_declared = Declarations(TemplateNames({}, ()), (), ())
    other_fields = Spec.read_fields(root, nothing_declared, but=(*task_fields, "cases"))
    cases = [_with_acceptances(case, root) for case in cases]
    # A glob is judged by all the cases, and a problem may have kept some of them from being read.
    if problems := notes.problems or notes.exclusions.problems():
        raise SpecError(*problems)

    spec = Spec(
        **task_fields,
        **other_fields,
        path=path,
        cases=tuple(_finished_case(*pair, root) for pair in zip(cases, revised, strict=True)),
        bases=(*bases, *presets),
        is_shaped_by_cases=case_tasks.can_differ,
        places=_key_locations(written, MergedDocument(written)),
        sources=host.sources,
    )
    spec = replace(spec, cases=tuple(_with_stored_stand_in(case, spec) for case in spec.cases))
    _refuse_too_many_images(spec, root)
    refuse_unusable_references(spec)
    warnings = {*notes.warnings, *_unused_images(spec), *_unused_case_vars(spec, notes.used)}
    return LoadStages(replace(spec, warnings=tuple(sorted(warnings))), written, revised, case_tasks)


def _revised_draft(draft: DraftCase, notes: LoadNotes) -> DraftCase:
    """`draft` with `checks`, `solutions` and `id` as ordinary vars, if a template uses them."""
    if draft.solutions and "solutions" in notes.used:
        draft = replace(draft, solutions=None)
    if draft.checks and "checks" in notes.used:
        draft = replace(draft, checks=None)
    if "id" in notes.undefined:
        case = draft.case
        draft = replace(draft, case=replace(case, vars={"id": case.id, **case.vars}))
    return draft


def _with_acceptances(case: Case, root: SpecValue) -> Case:
    """`case` with its `accept` taken out of its vars, unless the spec uses `accept` as a var."""
    if "accept" in root["vars"] or "accept" in root.notes.used:
        return case
    value = case.vars.get("accept")
    accept = accepted_by_case(value, case.at, root.notes.problems)
    if not accept:
        return case
    others = {key: each for key, each in case.vars.items() if key != "accept"}
    return replace(case, accept=accept, vars=others)


def _finished_case(case: Case, draft: DraftCase, root: SpecValue) -> Case:
    """`case` without checks and solutions among its vars, and with tags unless `tags` is a var."""
    for name, is_no_var in (("checks", draft.checks), ("solutions", draft.solutions)):
        if is_no_var:
            case = replace(case, vars={key: it for key, it in case.vars.items() if key != name})
    if "tags" in root["vars"] or "tags" in root.notes.used:
        return case
    return replace(case, tags=_parse_tags(case.vars.get("tags")))


def _with_stored_stand_in(case: Case, spec: Spec) -> Case:
    """A solution that stands in for the plan of `same_as` decides verdicts, so it is stored."""
    stand_in = spec.stand_in_of(case)
    if stand_in and spec.for_case(case).checks_against_plan:
        return replace(case, plan=stand_in.plan)
    return case


def _parse_tags(value: Json) -> tuple[str, ...]:
    """The tags in a list, or in text that separates them by commas or semicolons, or is JSON."""
    if isinstance(value, str):
        value = re.split(r'[,;"\[\]]', value)
    if not isinstance(value, list):
        return ()
    words = {str(each).strip() for each in value if not isinstance(each, dict | list)}
    return tuple(sorted(words - {""}))


def _key_locations(
    written: LocatedNode, document: MergedDocument
) -> dict[tuple[str, ...], Location]:
    """The location of each key outside lists. Below `vars`, only the vars' names are included."""
    paths = [*written.without("vars").key_paths(_LOCATION_DEPTH), *written.key_paths(2)]
    return {tuple(map(str, where)): document.locate(where) for where in paths}


def _refuse_too_many_images(spec: Spec, root: SpecValue) -> None:
    if len(spec.cases) * len(spec.images) <= MAX_IMAGES:
        return
    distinct = {fingerprint(image) for each in spec.split_by_task() for image in each.used_images}
    if len(distinct) > MAX_IMAGES:
        message = f"the cases give {len(distinct):,} images, past the limit of {MAX_IMAGES:,}"
        hint = "put what differs into `seed`, or split the cases over several specs"
        raise SpecError(Problem(root["images"].at, message, hint))


def _unused_images(spec: Spec) -> Iterator[Problem]:
    """Warn of unused images, except in a base, whose images may serve other specs."""
    used = {image.name for each in spec.split_by_task() for image in each.used_images}
    for name, image in spec.images.items():
        if name not in used and image.at.file == spec.at.file:
            hint = f"add `image: {name}` to one under `sandboxes`"
            yield Problem(image.at, f"no sandbox uses image `{name}`", hint)


def _unused_case_vars(spec: Spec, used: set[str]) -> Iterator[Problem]:
    given = set().union(*(case.vars for case in spec.cases))
    has_tags = any(case.tags for case in spec.cases)
    has_checks = any("checks" in case.own for case in spec.cases)
    for name in given - {*spec.vars, *used, "id"}:
        if (name == "tags" and has_tags) or (name == "checks" and has_checks):
            continue
        if name == "solutions" and any(case.solutions for case in spec.cases):
            continue
        if name == "accept" and any(case.accept for case in spec.cases):  # some cells were empty
            continue
        meant = closest(name, spec.vars)
        hint = f"did you mean `{meant}`?" if meant else ""
        yield Problem(spec.cases[0].at, f"nothing uses the cases' `{name}`", hint)
