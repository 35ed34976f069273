"""Compares two versions of one check. What an edit to an option means is for its kind to say."""

from collections.abc import Iterator

from vercel_eval.diff.access import exposure
from vercel_eval.diff.changes import UNASSESSED, Change
from vercel_eval.diff.describe import describe, show
from vercel_eval.diff.values import differences
from vercel_eval.spec.keys.edits import Assessment, Edit, Effect
from vercel_eval.spec.model import Check
from vercel_eval.spec.parts import ABSENT

_COMPARED_APART = ("name", "weight", "test")
MAKES_UP = Assessment(
    Effect.WEAKENED, "with pass_at below 1, its points can make up for a check that fails"
)


def subject_of(check: Check) -> str:
    return f"check {show(check.name)}"


def check_edits(phase: str, old: Check, new: Check, pass_at: float) -> Iterator[Change]:
    """All that differs but the name and the weight, whose meaning depends on the other checks."""
    subject = subject_of(new)
    if old.kind != new.kind:
        assessment = Assessment(Effect.WEAKENED, "the old test is gone")
        details = describe(old.options, new.options).details
        yield Change(phase, subject, f"{old.kind} → {new.kind}", assessment, details)
        return
    yield from _option_edits(phase, old, new)
    for difference in differences(old, new):
        if difference.where[0] not in _COMPARED_APART:
            what = describe(difference.old, difference.new).what
            assessment = _assess_field(difference.where[0], old, new, pass_at)
            yield Change(phase, f"{subject} {difference.dotted}", what, assessment)


def _assess_field(field: str, old: Check, new: Check, pass_at: float) -> Assessment:
    if field == "when":
        return _assess_condition(new, pass_at)
    edit = Edit(field, getattr(old, field), getattr(new, field), old, new)
    key = new.field_keys().get(field)
    return (key and key.assess(edit)) or UNASSESSED


def _assess_condition(new: Check, pass_at: float) -> Assessment:
    if new.when is not None:
        return Assessment(Effect.WEAKENED, "it may now be skipped where it was not")
    if new.weight and pass_at < 1:
        return MAKES_UP
    return Assessment(Effect.TIGHTENED, "it is never skipped now")


def _option_edits(phase: str, old: Check, new: Check) -> Iterator[Change]:
    before = old.test.comparable_options()
    after = new.test.comparable_options()
    for option in {**before, **after}:
        was = before.get(option, ABSENT)
        now = after.get(option, ABSENT)
        found = list(differences(was, now, (option,)))
        assessment = new.test.assess_edit(old.test, option) if found else None
        if assessment is None:
            continue
        for difference in found:
            what, details = describe(difference.old, difference.new)
            yield Change(phase, f"{subject_of(new)} {difference.dotted}", what, assessment, details)


def access_gained(phase: str, old: Check | None, new: Check) -> Iterator[Change]:
    """What `new` may reach or spend that `old`, the check that had its name, could not."""
    exposed = exposure(old, new)
    if exposed:
        yield Change(phase, subject_of(new), "has new access", exposed)
    gained = new.test.new_access(old.test if old else None)
    if gained:
        yield Change(phase, subject_of(new), gained.what, gained.assessment)
