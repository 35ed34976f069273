"""Loads the specs of two trees without showing what lies outside them, and pairs them."""

import dataclasses
import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.review.changes import COSTLIER, WEAKENED, WIDENED, Change, SpecDiff, Withheld, WithheldSource, key
from vercel_eval.review.diff_access import grants
from vercel_eval.review.diff_specs import compare
from vercel_eval.spec.document import Document, read_text
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec
from vercel_eval.spec.sources import Source
from vercel_eval.text import plural


@dataclass(frozen=True)
class Tree:
    root: Path  # resolved
    specs: Mapping[str, Path]  # by the name that is shown
    tracked: Collection[str] | None = None  # a checkout may hold credentials beside its own files

    def holds(self, path: Path) -> bool:
        if "\0" in str(path) or not (path := Path(os.path.realpath(path))).is_relative_to(self.root):
            return False
        within = path.relative_to(self.root)
        if any(part == ".git" or part.startswith(".env") for part in within.parts):
            return False
        known = self.tracked is None or str(within) in self.tracked or str(within) in self.specs
        return known or not os.path.isfile(path)


def named_paths(spec: Path) -> set[str]:
    """Every host path that a spec may name, valid or not; some may be mere data."""

    def below(value: Any) -> Iterator[Any]:
        for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            yield from below(each)
        if isinstance(value, dict):
            yield from (value.get(name) for name in ("from", "cases", "dockerfile", "context"))
            for name in ("copy", "files"):
                yield from value[name].values() if isinstance(value.get(name), dict) else ()
            if isinstance(dockerfile := value.get("dockerfile"), str):
                yield f"{dockerfile}.dockerignore"
                yield value.get("context") or posixpath.dirname(dockerfile) or "."

    try:
        return {each for each in below(Document(str(spec), read_text(spec)).data) if isinstance(each, str)}
    except SpecError:
        return set()


def _withhold(value: Any, texts: Collection[str], tree: Tree) -> Any:
    if isinstance(value, Source):
        return value if tree.holds(value.path) else WithheldSource(value.written, value.path, value.files)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [each.name for each in dataclasses.fields(value) if each.compare]
        return replace(value, **{name: _withhold(getattr(value, name), texts, tree) for name in names})
    if isinstance(value, dict):
        return {name: _withhold(each, texts, tree) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_withhold(each, texts, tree) for each in value)
    return Withheld(value) if isinstance(value, str) and value in texts else value


def _load(path: Path, tree: Tree) -> Spec:
    if not tree.holds(path):
        raise SpecError(Problem(Location(str(path)), "this spec lies outside the compared trees"))
    try:
        spec = load(path, rehearse=False)
    except SpecError as error:
        named = [path.parent / each for each in named_paths(path)]
        named += [Path(problem.at.file.partition(" (the plan on line ")[0]) for problem in error.problems]
        if all(tree.holds(each) or not os.path.exists(each) for each in named):
            raise
        message = "this spec is invalid, and the reasons might quote a file outside the compared trees"
        raise SpecError(Problem(Location(str(path)), message, "if you trust it, run `vercel-eval validate`")) from None
    if not (outside := [source.path for source in spec.sources if not tree.holds(source.path)]):
        return spec
    texts = set()
    for file in outside:
        with suppress(SpecError):  # what cannot be read as text is in no prompt
            texts.add(read_text(file))
    spec = cast(Spec, _withhold(spec, texts - {""}, tree))
    if not tree.holds(Path(spec.cases[0].at.file)):
        spec = replace(spec, cases=tuple(replace(case, id=Withheld(case.id)) for case in spec.cases))
    return spec


def _added(name: str, spec: Spec) -> SpecDiff:
    trials = plural(len(spec.cases) * spec.trials, "more trial")
    changes = [Change("spec", "spec", "added", COSTLIER, trials, comparable=True)]
    changes += [Change("spec", "access", grant, WIDENED, comparable=True) for grant in grants(spec)]
    return SpecDiff("added", None, name, changes)


def compare_trees(old: Tree, new: Tree, *, one_pair: bool = False) -> list[SpecDiff]:
    """Raises SpecError if a spec of `new` is invalid."""
    before: dict[str, Spec | str] = {}
    after: dict[str, Spec] = {}
    problems: list[Problem] = []
    for name, path in new.specs.items():
        try:
            after[name] = _load(path, new)
        except SpecError as error:
            problems += error.problems
    if problems:
        raise SpecError(*problems)
    for name, path in old.specs.items():
        try:
            before[name] = _load(path, old)
        except SpecError as error:
            before[name] = error.problems[0].message

    origins = dict(zip(after, before, strict=True)) if one_pair else {name: name for name in after if name in before}
    likenesses: list[Callable[[Spec], str]] = [key, lambda spec: spec.name, lambda spec: key(replace(spec, name=""))]
    for likeness in likenesses:
        taken = set(origins.values())
        gone = {likeness(spec): name for name, spec in before.items() if name not in taken and isinstance(spec, Spec)}
        for name, spec in after.items():
            if gone and name not in origins and (origin := gone.pop(likeness(spec), None)):
                origins[name] = origin

    found = []
    for name, spec in after.items():
        if (origin := origins.get(name)) is None:
            found.append(_added(name, spec))
        elif isinstance(earlier := before[origin], str):
            change = Change("spec", "old version", "is invalid", why="anything may have changed", details=(earlier,))
            found.append(SpecDiff("not comparable", origin, name, [change]))
        else:
            changes = compare(earlier, spec)
            status = "renamed" if origin != name and not one_pair else "changed" if changes else "unchanged"
            found.append(SpecDiff(status, origin, name, changes))
    removal = Change("spec", "spec", "removed", WEAKENED, "nothing in it is tested any more", comparable=True)
    found += [SpecDiff("removed", name, None, [removal]) for name in before.keys() - origins.values()]
    return sorted(found, key=lambda each: each.new or each.old or "")
