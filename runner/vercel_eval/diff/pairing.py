"""Matches the specs of an old tree with those of a new one, and compares each pair."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from vercel_eval.diff.changes import Change, SpecDiff
from vercel_eval.diff.compare.access import requested_access
from vercel_eval.diff.compare.specs import compare_specs
from vercel_eval.diff.plugin_code import PluginCode
from vercel_eval.diff.trees import Tree, TreePair, trees_from_revision
from vercel_eval.diff.values import normalized
from vercel_eval.diff.withheld import NOT_SHOWN, is_wholly_withheld
from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.edits import Assessment, Effect
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec
from vercel_eval.text import plural


def compare_spec_folders(trees: TreePair) -> list[SpecDiff]:
    """What happened to each spec, by path. Raises `SpecError` if a new spec is invalid."""
    old, new, are_two_files = trees
    after = _load_valid(new)
    before = {name: _load_or_problem(old, name) for name in old.specs}
    origins = dict(zip(after, before, strict=True)) if are_two_files else _origins(before, after)
    plugin_code = PluginCode(trees)
    found = []
    for name, spec in after.items():
        if name not in origins:
            found.append(_added(name, spec))
            continue
        origin = origins[name]
        earlier = before[origin]
        if isinstance(earlier, Problem):
            found.append(_not_comparable(origin, name, earlier))
            continue
        changes = [*compare_specs(earlier, spec), *plugin_code.changes(spec)]
        changes = _with_relative_locations(changes, trees)
        if origin != name and not are_two_files:
            found.append(SpecDiff("renamed", origin, name, changes))
        else:
            found.append(SpecDiff("changed" if changes else "unchanged", origin, name, changes))
    found += [_removed(name) for name in before.keys() - origins.values()]
    return sorted(found, key=lambda diff: diff.new or diff.old or "")


def _with_relative_locations(changes: list[Change], trees: TreePair) -> list[Change]:
    """`changes`, each with its file named from the root of the tree that holds it."""
    names: dict[str, str | None] = {}
    shown = []
    for change in changes:
        at = change.at
        if at and at.file not in names:
            names[at.file] = trees.new.name_of(at.file) or trees.old.name_of(at.file)
        name = names[at.file] if at else None
        shown.append(
            replace(change, at=Location(name, at.line, at.column) if at and name else None)
        )
    return shown


def _load_valid(tree: Tree) -> dict[str, Spec]:
    """Every spec of `tree`. Raises one `SpecError` with the problems of all that are invalid."""
    specs = {}
    problems: list[Problem] = []
    for name in tree.specs:
        try:
            specs[name] = tree.load(name)
        except SpecError as error:
            problems += error.problems
    if problems:
        raise SpecError(*problems)
    return specs


def _load_or_problem(tree: Tree, name: str) -> Spec | Problem:
    try:
        return tree.load(name)
    except SpecError as error:
        return error.problems[0]


def _origins(before: Mapping[str, Spec | Problem], after: Mapping[str, Spec]) -> dict[str, str]:
    """The old path of each spec that is not new, by its new path.

    A moved spec is matched with a removed spec by its whole content, or else by its name, or else
    by its content apart from the name.
    """
    origins = {name: name for name in after if name in before}
    for match_key in (_content, _name, _content_without_name):
        taken = set(origins.values())
        gone = {}
        for name, earlier in before.items():
            if name not in taken and isinstance(earlier, Spec):
                gone[match_key(earlier)] = name
        for name, spec in after.items():
            if gone and name not in origins:
                origin = gone.pop(match_key(spec), None)
                if origin:
                    origins[name] = origin
    return origins


def _content(spec: Spec) -> str:
    return fingerprint(normalized(spec))


def _name(spec: Spec) -> str:
    return spec.name


def _content_without_name(spec: Spec) -> str:
    return _content(replace(spec, name=""))


def _added(name: str, spec: Spec) -> SpecDiff:
    cost = Assessment(Effect.COSTLIER, plural(len(spec.cases) * spec.trials, "more trial"))
    changes = [Change("spec", "spec", "added", cost, comparable=True)]
    asked = dict.fromkeys(
        grant for each in spec.split_by_task() for grant in requested_access(each)
    )
    if asked and is_wholly_withheld(spec):
        asked = {NOT_SHOWN: None}
    for grant in asked:
        changes.append(Change("spec", "access", grant, Assessment(Effect.WIDENED), comparable=True))
    return SpecDiff("added", None, name, changes)


def _removed(name: str) -> SpecDiff:
    assessment = Assessment(Effect.WEAKENED, "nothing in it is tested any more")
    change = Change("spec", "spec", "removed", assessment, comparable=True)
    return SpecDiff("removed", name, None, [change])


def _not_comparable(origin: str, name: str, problem: Problem) -> SpecDiff:
    assessment = Assessment(Effect.UNPROVEN, "anything may have changed")
    change = Change("spec", "old version", "is invalid", assessment, (problem.message,))
    return SpecDiff("not comparable", origin, name, [change])


@contextmanager
def changed_specs_at(
    revision: str, paths: Sequence[Path], specs: Sequence[Spec], overrides: Mapping[str, Json]
) -> Iterator[dict[str, Spec | None]]:
    """For `check --base`: the version at `revision` of each changed spec, by its current name.

    An invalid version is None. The old versions' files are deleted when the `with` block ends.
    """
    names = {spec.path.resolve(): spec.name for spec in specs}
    with tempfile.TemporaryDirectory(prefix="vercel-eval-diff-") as folder:
        trees = trees_from_revision(revision, paths, Path(folder))
        found: dict[str, Spec | None] = {}
        for diff in compare_spec_folders(trees):
            if not (diff.old and diff.new and diff.changes):
                continue
            name = names.get(trees.new.specs[diff.new].resolve())
            if name and diff.status == "not comparable":
                found[name] = None
            elif name:
                earlier = load(
                    trees.old.specs[diff.old], overrides, before_reading=trees.old.extract
                )
                found[name] = replace(earlier, name=name)
        yield found
