"""Finds the file and the line of an edit."""

import os
from collections.abc import Iterator

from vercel_eval.diff.values import Difference, KeyPath
from vercel_eval.errors import Location
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.model import Plan, Spec

_FIELDS_WITHOUT_A_KEY = ("size", "step")  # fields of spec classes that have no YAML key


def location_of(where: KeyPath, old: Spec, new: Spec) -> Location | None:
    """The location of the key at `where`, or of its nearest parent. A removed key is in `old`."""
    keys = tuple(key for key in where if key not in _FIELDS_WITHOUT_A_KEY)
    if where[0] == "mocks":  # its data may have keys of any name
        keys = (*where[:2], "from") if where[2:] == ("source",) else where
    for length in range(len(keys), 0, -1):
        now = new.places.get(keys[:length])
        was = old.places.get(keys[:length])
        if now or was:
            return now or was
    return None


def seed_edits(old: Spec, new: Spec) -> Iterator[tuple[Difference, Location]]:
    """The differences between two seeds, one for each file whose own steps differ."""
    before = _steps_by_file(old)
    after = _steps_by_file(new)
    files = before | after
    edited = [
        file for file in files if fingerprint(before.get(file)) != fingerprint(after.get(file))
    ]
    pairs = [(before.get(file, ()), after.get(file, ())) for file in edited]
    # If steps moved between files, or the files were reordered, the seeds are compared whole.
    if list(before) != list(after) and len(edited) != 1:
        pairs = [(old.seed, new.seed)]
    for was, now in pairs:
        yield Difference(("seed",), was, now), _first_edited(was, now)


def _steps_by_file(spec: Spec) -> dict[str, Plan]:
    """The seed steps by the file that has them. The spec's own file has the empty name."""
    found: dict[str, Plan] = {}
    for step in spec.seed:
        is_own = step.at.file == spec.at.file
        file = "" if is_own else os.path.relpath(step.at.file, spec.path.parent)
        found[file] = (*found.get(file, ()), step)
    return found


def _first_edited(old: Plan, new: Plan) -> Location:
    for was, now in zip(old, new, strict=False):
        if fingerprint(was) != fingerprint(now):
            return now.at
    longer = max(old, new, key=len)
    return longer[min(len(old), len(new))].at
