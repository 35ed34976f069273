"""Finds the specs that `run --changed` leaves out."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from vercel_eval.diff.pairing import compare_sides
from vercel_eval.diff.sides import from_revision
from vercel_eval.diff.specs import compare
from vercel_eval.diff.trees import Tree
from vercel_eval.errors import Refusal, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec


def unchanged_since(
    revision: str, paths: Sequence[Path], specs: Sequence[Spec], overrides: Mapping[str, Json]
) -> list[str]:
    """The names of those of `specs`, found at `paths`, in which `diff` sees no change."""
    with tempfile.TemporaryDirectory(prefix="vercel-eval-diff-") as folder:
        try:
            sides = from_revision(revision, paths, Path(folder))
            diffs = compare_sides(sides)
        except SpecError:
            raise
        except Refusal as refusal:
            raise Refusal(str(refusal).replace("--base", "--changed")) from None
        old_names = {
            sides.new.specs[each.new].resolve(): each.old
            for each in diffs
            if each.old and each.new and not each.changes
        }
        unchanged = []
        for spec in specs:
            old_name = old_names.get(spec.path.resolve())
            if old_name and not _differs_with_vars(sides.old, old_name, spec, overrides):
                unchanged.append(spec.name)
        return unchanged


def _differs_with_vars(tree: Tree, name: str, spec: Spec, overrides: Mapping[str, Json]) -> bool:
    """A `--var` can choose files that the spec's own values never read."""
    if not overrides:
        return False
    try:
        earlier = load(tree.specs[name], overrides, rehearse=False, before_reading=tree.fetch)
    except SpecError:
        return True
    return bool(compare(earlier, spec))
