"""Finds the old and the new tree of specs that `diff` compares, and loads their specs."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from vercel_eval.diff.git import (
    Revision,
    relative_to_root,
    repository_root,
    tracked_files,
    unignored_files,
)
from vercel_eval.diff.withheld import withhold
from vercel_eval.errors import Location, Problem, Refusal, SpecError
from vercel_eval.spec.host.files import BeforeReading
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec
from vercel_eval.spec.suite import (
    has_name,
    is_hidden,
    looks_like_a_spec,
    specs_below,
    without_bases,
)


@dataclass(frozen=True)
class Tree:
    """A folder of specs in one version. Nothing that lies outside the folder is ever shown."""

    root: Path  # with links resolved
    specs: Mapping[str, Path]  # each spec's file, by the path that the output shows
    # In a checkout, the files that Git tracks. An untracked file may hold credentials.
    tracked: Collection[str] | None = None
    extract: BeforeReading | None = None  # for a Git revision: writes a file before it is read
    listing: Collection[str] | None = None  # for a revision or a checkout: the files in it

    def files(self) -> Collection[str]:
        """The path of each file from the tree's root."""
        if self.listing is not None:
            return self.listing
        return [
            os.path.relpath(os.path.join(folder, name), self.root)
            for folder, _, names in os.walk(self.root)
            for name in names
        ]

    def contains(self, path: Path) -> bool:
        """Whether `path` belongs to the tree, so that its content may be shown."""
        within = relative_to_root(path, self.root)
        if within is None:
            return False
        if any(part == ".git" or part.startswith(".env") for part in within.parts):
            return False
        if self.tracked is None or str(within) in self.tracked or str(within) in self.specs:
            return True
        return not os.path.isfile(self.root / within)

    def load(self, name: str) -> Spec:
        """The spec `name`. Raises `SpecError`, which quotes nothing from outside the tree."""
        path = self.specs[name]
        at = Location(str(path))
        if not self.contains(path):
            raise SpecError(Problem(at, "this spec lies outside the compared trees"))
        read: dict[Path, None] = {}

        def before_reading(file: Path) -> None:
            read[file] = None
            if self.extract:
                self.extract(file)

        try:
            spec = load(path, dry_render=False, before_reading=before_reading)
        except SpecError:
            if all(self.contains(file) or not os.path.exists(file) for file in read):
                raise
            message = (
                "this spec is invalid, "
                "and the reasons might quote a file outside the compared trees"
            )
            hint = "if you trust it, run `vercel-eval validate`"
            raise SpecError(Problem(at, message, hint)) from None
        return withhold(spec, read, self.contains)

    def name_of(self, file: str) -> str | None:
        """The path of `file` from the tree's root. None if the tree does not contain the file."""
        # The YAML in a cell of a sheet has a name such as "cases.csv (the plan on line 3)".
        path = Path(file.partition(" (the ")[0])
        return str(relative_to_root(path, self.root)) if self.contains(path) else None


class TreePair(NamedTuple):
    old: Tree
    new: Tree
    are_two_files: bool = False  # if so, the files are compared even if their names differ


def trees_from_paths(old: Path, new: Path) -> TreePair:
    """The trees for `diff OLD NEW`, which are two files or two folders."""
    for path in (old, new):
        if not path.exists():
            raise Refusal(f"there is no file or folder {path}")
    if old.is_dir() != new.is_dir():
        raise Refusal("OLD and NEW must be two files or two folders")
    if not old.is_dir():
        return TreePair(_tree_of_file(old), _tree_of_file(new), are_two_files=True)
    names = sorted(_specs_in(old) | _specs_in(new))
    if not names:
        raise Refusal(f"there is no spec in {old} or in {new}")
    return _without_bases(TreePair(_tree_of_folder(old, names), _tree_of_folder(new, names)))


def _specs_in(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in specs_below(folder)}


def _tree_of_file(path: Path) -> Tree:
    return Tree(path.parent.resolve(), {str(path): path})


def _tree_of_folder(folder: Path, names: Sequence[str]) -> Tree:
    specs = {name: folder / name for name in names if (folder / name).is_file()}
    return Tree(folder.resolve(), specs)


def trees_from_revision(revision: str, paths: Sequence[Path], folder: Path) -> TreePair:
    """The trees for `diff --base`: a revision and the working tree.

    The revision's files are extracted to `folder`, which must be empty.
    """
    root = repository_root()
    folder = folder.resolve()
    base = Revision(root, revision, folder)
    scopes = [_scope(path, root, revision, base.names) for path in paths] or ["."]
    tracked = tracked_files(root)
    old_files = yaml_files_within(base.names, scopes)
    unignored = unignored_files(root)
    new_files = yaml_files_within(unignored.union(scopes), scopes)
    base.extract(folder / name for name in old_files)
    # A file that is a spec in either tree counts in both, so that a broken spec is still reported.
    specs = {name for name in old_files if looks_like_a_spec(folder / name)}
    specs |= {name for name in new_files if looks_like_a_spec(root / name)}
    old = {name: folder / name for name in old_files if name in specs}
    remaining = [name for name in sorted(specs) if (root / name).is_file()]
    new = {name: Path(os.path.relpath(root / name)) for name in remaining}
    old_tree = Tree(folder, old, extract=lambda path: base.extract([path]), listing=base.names)
    return _without_bases(TreePair(old_tree, Tree(root, new, tracked, listing=unignored)))


def _without_bases(trees: TreePair) -> TreePair:
    """`trees` without unnamed base files, which are compared through the specs that extend them."""
    old, new = (without_bases(tree.specs.values()) for tree in (trees.old, trees.new))
    # A file that is a base in either tree is left out of both, even if nothing extends it there.
    bases = {name for name, path in trees.old.specs.items() if path not in old}
    bases |= {name for name, path in trees.new.specs.items() if path not in new}
    return TreePair(_without_specs(trees.old, bases), _without_specs(trees.new, bases))


def _without_specs(tree: Tree, bases: Collection[str]) -> Tree:
    specs = {name: path for name, path in tree.specs.items() if name not in bases or has_name(path)}
    return replace(tree, specs=specs)


def _scope(path: Path, root: Path, revision: str, names: Sequence[str]) -> str:
    """`path` from the repository's root. The path must exist now, or in the revision's `names`."""
    within = relative_to_root(path, root)
    if within is None:
        raise Refusal(f"{path} is outside the repository")
    scope = within.as_posix()
    exists = (root / within).exists()
    if not exists and not any(f"{name}/".startswith(f"{scope}/") for name in names):
        raise Refusal(f"{path} is neither in the working tree nor in {revision}")
    return scope


def yaml_files_within(names: Iterable[str], scopes: Collection[str]) -> list[str]:
    """The YAML files among `names` that equal a scope, or lie below a scope and are not hidden."""
    yaml_files = [name for name in names if name.endswith((".yaml", ".yml"))]
    return [name for name in yaml_files if any(_is_within(name, scope) for scope in scopes)]


def _is_within(name: str, scope: str) -> bool:
    if name == scope:
        return True
    prefix = "" if scope == "." else f"{scope}/"
    return name.startswith(prefix) and not is_hidden(name.removeprefix(prefix))
