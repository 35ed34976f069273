"""Loads the versions of specs that `check --base` plays against."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from vercel_eval.diff.pairing import compare_sides
from vercel_eval.diff.sides import from_revision
from vercel_eval.json_types import Json
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Spec


@contextmanager
def specs_at(
    revision: str, paths: Sequence[Path], specs: Sequence[Spec], overrides: Mapping[str, Json]
) -> Iterator[dict[str, Spec]]:
    """By today's name, each changed spec as it was. Its files last until the block ends."""
    names = {spec.path.resolve(): spec.name for spec in specs}
    with tempfile.TemporaryDirectory(prefix="vercel-eval-diff-") as folder:
        sides = from_revision(revision, paths, Path(folder))
        found = {}
        for diff in compare_sides(sides):
            if not (diff.old and diff.new and diff.changes):
                continue
            name = names.get(sides.new.specs[diff.new].resolve())
            if name and diff.status != "not comparable":
                earlier = load(sides.old.specs[diff.old], overrides, before_reading=sides.old.fetch)
                found[name] = replace(earlier, name=name)
        yield found
