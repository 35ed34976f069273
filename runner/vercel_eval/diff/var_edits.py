"""Finds the edits to a var that weaken a check, without rendering anything."""

import re
from collections.abc import Iterable

from vercel_eval.diff.access import expressions
from vercel_eval.diff.describe import show
from vercel_eval.diff.known_values import matchers_of
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.keys.edits import LOOSER, STRICTER, Assessment, Effect
from vercel_eval.spec.model import Check
from vercel_eval.spec.parts import fingerprint


def names_var(part: object, var: str) -> bool:
    """Whether a template within `part` has `var` in it."""
    return bool(re.search(rf"(?<![\w.]){re.escape(var)}\b", expressions(part)))


def direction(
    checks: Iterable[Check], var: str, old: JsonObject, new: JsonObject
) -> Assessment | None:
    """What the edit to `var` among those vars does to `checks`. None if that is not known."""
    edited = {**old, var: new.get(var)}
    found: list[Assessment | None] = []
    for check in checks:
        # Loading has settled every other `when`, and those are compared as checks.
        if names_var(check.when, var):
            why = f"check {show(check.name)} may now be skipped where it was not"
            return Assessment(Effect.WEAKENED, why)
        for name, value in check.options.items():
            if names_var(value, var):
                found.append(edit_in_values(name, check, old, check, edited))
    for each in found:
        if each and each.effect is Effect.WEAKENED:
            return each
    return found[0] if found and all(found) else None


def edit_in_values(
    option: str, old: Check, old_vars: JsonObject, new: Check, new_vars: JsonObject
) -> Assessment | None:
    """For one matcher, with the vars filled in. None unless it plainly accepts more or less."""
    before, after = matchers_of(old, old_vars), matchers_of(new, new_vars)
    if option not in before.names & after.names:
        return None
    if fingerprint(getattr(before.normalized(), option)) == fingerprint(
        getattr(after.normalized(), option)
    ):
        return None
    # An item that gives way to another is a new expected value, whose direction is unknown.
    assessment = after.assess_edit(before, option)
    if assessment not in (LOOSER, STRICTER):
        return None
    how = "more" if assessment == LOOSER else "less"
    return Assessment(assessment.effect, f"`{option}` of {show(new.name)} accepts {how}")
