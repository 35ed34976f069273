"""Compares two versions of one check or metric.

Each kind of check assesses the edits to its own options, assuming that the agent gains when the
check holds. Under `better: lower` or `{not: NAME}` the agent loses, so the assessment is reversed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from vercel_eval.checks.kinds.combined import Item
from vercel_eval.diff.changes import Change
from vercel_eval.diff.compare.access import assess_exposure
from vercel_eval.diff.describe import MAX_LINE_LENGTH, describe_change, format_value
from vercel_eval.diff.values import differences, rewritten
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.edits import UNKNOWN, Assessment, Edit, Effect, unproven
from vercel_eval.spec.model import Check, Spec
from vercel_eval.text import clip

OFFSETS_A_FAILURE = Assessment(
    Effect.WEAKENED, "with pass_at below 1, its points can make up for a check that fails"
)
ALTERS_THE_SANDBOX = unproven("a grader can alter what a later check finds")

_COMPARED_SEPARATELY = ("name", "weight", "test")
_OTHER_TRIALS = unproven("it may now be measured in other trials")
_OTHER_SCALE = Assessment(Effect.WEAKENED, "a number becomes a share from 0 to 1")
_REVERSED = {
    Effect.TIGHTENED: Assessment(Effect.WEAKENED, "it holds less often, which favours the agent"),
    Effect.WEAKENED: Assessment(Effect.TIGHTENED, "it holds more often, which harms the agent"),
}


def check_subject(check: Check) -> str:
    """What the output calls `check`."""
    return f"{'metric' if check.is_metric else 'check'} {format_value(check.name)}"


def fingerprint_of_test(check: Check) -> str:
    return fingerprint([check.kind, check.test.comparable_options()])


def added_lines(check: Check) -> tuple[str, ...]:
    return (clip(f"+ {check.kind}: {format_value(check.test.notable_options())}", MAX_LINE_LENGTH),)


def with_items_renamed(check: Check, names: Mapping[str, str]) -> Check:
    """`check`, whose `all` or `any` has the new `names` of the checks that it combines."""

    def renamed(part: object) -> object:
        return (
            part._replace(name=names.get(part.name, part.name)) if isinstance(part, Item) else part
        )

    return replace(check, test=rewritten(check.test, renamed)) if check.test.combined else check


def check_edits(phase: str, old: Check, new: Check, spec: Spec) -> Iterator[Change]:
    """The edits to a check of `spec`, but for its name and weight, which depend on the others."""
    subject = check_subject(new)
    if old.kind != new.kind:
        known = new.test.assess_replacing(old.test)
        gone = Assessment(Effect.WEAKENED, "the old test is gone")
        assessment = _in_context(known, new, spec) if known else gone
        details = describe_change(old.options, new.options).details
        yield Change(phase, subject, f"{old.kind} → {new.kind}", assessment, details)
        if not known:
            return
    else:
        yield from _option_edits(phase, old, new, spec)
        yield from _criterion_edits(phase, old, new, spec)
    for difference in differences(old, new):
        field = difference.where[0]
        has_moved = field == "better" and old.is_metric != new.is_metric
        if field not in _COMPARED_SEPARATELY and not has_moved:
            what = describe_change(difference.old, difference.new).what
            assessment = _assess_field(field, old, new, spec.pass_at)
            yield Change(phase, f"{subject} {difference.dotted}", what, assessment)


def _in_context(assessment: Assessment, check: Check, spec: Spec) -> Assessment:
    """`assessment` of an edit to `check`, adjusted for how the check counts in `spec`."""
    if assessment.effect not in _REVERSED:
        return assessment
    if check.scale == "number":
        return unproven("the same work may get another value")
    credited = _credited_outcomes(check, spec)
    if credited == {True, False}:
        return unproven("that it holds counts both for the agent and against it")
    return assessment if True in credited else _REVERSED[assessment.effect]


def _credited_outcomes(check: Check, spec: Spec) -> set[bool]:
    """The outcomes of `check` that favour the agent, directly or through `all` and `any`."""
    found: set[bool] = set()
    pending = [(check, True)]  # a check, and whether it rises with `check`
    seen = {(check.name, True)}
    while pending:
        each, rises = pending.pop()
        if each.weight or each.is_metric or each.stop_below or each in spec.verify:
            found.add(rises == (each.better != "lower"))
        for user in spec.checks_and_metrics:
            for name, is_negated in user.test.combined:
                if name == each.name and (user.name, rises != is_negated) not in seen:
                    seen.add((user.name, rises != is_negated))
                    pending.append((user, rises != is_negated))
    return found or {True}


def _assess_field(field: str, old: Check, new: Check, pass_at: float) -> Assessment:
    if field == "when":
        return _assess_condition(old, new, pass_at)
    if field == "better":
        return Assessment(Effect.WEAKENED, "what was a regression now counts as an improvement")
    edit = Edit(field, getattr(old, field), getattr(new, field), old, new)
    key = new.field_keys().get(field)
    return (key and key.assess(edit)) or UNKNOWN


def _assess_condition(old: Check, new: Check, pass_at: float) -> Assessment:
    if old.when is None:
        return Assessment(Effect.WEAKENED, "it may now be skipped where it was not")
    if new.when is not None:
        return unproven("it may now be skipped where it was not")
    if new.is_metric:
        return _OTHER_TRIALS
    if new.test.needs.live_sandboxes:
        return ALTERS_THE_SANDBOX
    if new.weight and pass_at < 1:
        return OFFSETS_A_FAILURE
    return Assessment(Effect.TIGHTENED, "it is never skipped now")


def _option_edits(phase: str, old: Check, new: Check, spec: Spec) -> Iterator[Change]:
    before = old.test.comparable_options()
    after = new.test.comparable_options()
    for option in {**before, **after}:
        was = before.get(option, ABSENT)
        now = after.get(option, ABSENT)
        found = list(differences(was, now, (option,)))
        assessment = new.test.assess_edit(old.test, option) if found else None
        if assessment is None:
            continue
        assessment = _in_context(assessment, new, spec)
        if assessment.effect is Effect.TIGHTENED and _skippable(old, spec) != _skippable(new, spec):
            assessment = _OTHER_TRIALS
        if new.is_metric and (old.scale, new.scale) == ("number", "fraction"):
            assessment = _OTHER_SCALE
        for difference in found:
            what, details = describe_change(difference.old, difference.new)
            yield Change(
                phase, f"{check_subject(new)} {difference.dotted}", what, assessment, details
            )


def _skippable(check: Check, spec: Spec) -> set[str]:
    """The items that can be off while the metric `check` is on. It is then skipped too."""
    items = spec.with_items(check.test.needs.results) if check.is_metric else set()
    conditional = (it for it in spec.checks_and_metrics if it.is_off or it.when)
    return items & {each.name for each in conditional}


def _criterion_edits(phase: str, old: Check, new: Check, spec: Spec) -> Iterator[Change]:
    before, after = old.test.criteria, new.test.criteria
    if not (before and after):
        return
    for difference in differences(before, after):
        if difference.new is ABSENT:
            assessment = Assessment(Effect.WEAKENED, "it is no longer judged")
        elif difference.old is ABSENT:
            assessment = _assess_new_criterion(new, spec)
        else:
            assessment = unproven("the judge may accept more or less")
        subject = f"{check_subject(new)} criterion {format_value(difference.where[0])}"
        what, details = describe_change(difference.old, difference.new)
        yield Change(phase, subject, what, assessment, details)


def _assess_new_criterion(check: Check, spec: Spec) -> Assessment:
    """The check holds less often, but its score is a mean, which the criterion may raise."""
    if check.is_metric:
        return unproven("the value is now the mean of other criteria")
    if (check.weight and spec.pass_at < 1) or 0 < (check.stop_below or 0) < 1:
        return Assessment(Effect.WEAKENED, "its points can make up for a criterion that fails")
    return _in_context(Assessment(Effect.TIGHTENED, "one more thing must hold"), check, spec)


def access_gained(phase: str, old: Check | None, new: Check) -> Iterator[Change]:
    """The access or cost that the check `new` has beyond `old`, the old check of the same name."""
    exposed = assess_exposure(old, new)
    if exposed:
        yield Change(phase, check_subject(new), "has new access", exposed)
    gained = new.test.new_access(old.test if old else None)
    if gained:
        yield Change(phase, check_subject(new), gained.what, gained.assessment)
