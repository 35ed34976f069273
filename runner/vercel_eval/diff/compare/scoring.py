"""Compares two versions of a spec's scoring: the pass mark, the checks and their weights.

Each kind of check assesses the edits to its own options.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import NamedTuple

from vercel_eval.checks.evaluation import in_running_order
from vercel_eval.diff.changes import Change
from vercel_eval.diff.compare.access import assess_exposure
from vercel_eval.diff.compare.cases import NO_LONGER_TESTED
from vercel_eval.diff.compare.locations import location_of
from vercel_eval.diff.describe import MAX_LINE_LENGTH, describe_change, format_value
from vercel_eval.diff.values import differences
from vercel_eval.records.types.trials import CheckPhase
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.edits import UNKNOWN, Assessment, Edit, Effect, unproven
from vercel_eval.spec.model import Check, Spec
from vercel_eval.text import clip

_COMPARED_SEPARATELY = ("name", "weight", "test")
_OFFSETS_A_FAILURE = Assessment(
    Effect.WEAKENED, "with pass_at below 1, its points can make up for a check that fails"
)
_ALTERS_THE_SANDBOX = unproven("a grader can alter what a later check finds")


class _PhasedCheck(NamedTuple):
    """A check with its phase: `grade` for a check under `scoring`, or else `verify`."""

    phase: CheckPhase
    check: Check


class _Pair(NamedTuple):
    """Two versions of one check."""

    old: _PhasedCheck
    new: _PhasedCheck

    def stays_in(self, phase: CheckPhase) -> bool:
        return self.old.phase == self.new.phase == phase


@dataclass(frozen=True)
class _Share:
    """A check's share of the score, from 0 to 1, before and after the edit."""

    before: float
    after: float

    @property
    def falls(self) -> bool:
        return self.after < self.before and not math.isclose(self.after, self.before)


def scoring_changes(old: Spec, new: Spec) -> Iterator[Change]:
    if old.pass_at != new.pass_at:
        at = location_of(("scoring", "pass_at"), old, new)
        yield replace(_pass_mark_change(old.pass_at, new.pass_at), at=at)
    before = _checks_by_name(old)
    after = _checks_by_name(new)
    successors = _successors(before, after)
    turned_off = {check.name: check for check in new.all_checks if check.is_off}
    for name, phased in before.items():
        if name in turned_off:
            change = Change(
                phased.phase, check_subject(phased.check), "turned off", NO_LONGER_TESTED
            )
            yield _located_at(turned_off[name], change)
        elif name not in after:
            yield _located_at(phased.check, _renamed_or_removed(phased, successors.get(name)))
    pairs = [_Pair(before[name], successor) for name, successor in successors.items()]
    for pair in pairs:
        for change in _pair_edits(pair, pairs, new.pass_at):
            yield _located_at(pair.new.check, change)
    paired = {pair.new.check.name for pair in pairs}
    for name, phased in after.items():
        if name not in paired:
            yield _located_at(phased.check, _added(phased, paired, new))
    yield from _reordered_graders("grade", pairs, new)
    yield from _reordered_graders("verify", pairs, new)
    for name, phased in after.items():
        previous = before[name].check if name in before else None
        for change in access_gained(phased.phase, previous, phased.check):
            yield _located_at(phased.check, change)


def _located_at(check: Check, change: Change) -> Change:
    return replace(change, at=check.at)


def _pair_edits(pair: _Pair, pairs: Sequence[_Pair], pass_at: float) -> Iterator[Change]:
    if pair.old.phase != pair.new.phase:
        yield _phase_change(pair.new)
    elif pair.old.check.weight != pair.new.check.weight:
        yield _weight_change(pair, pairs)
    yield from _check_edits(pair.new.phase, pair.old.check, pair.new.check, pass_at)


def _checks_by_name(spec: Spec) -> dict[str, _PhasedCheck]:
    """The checks that are not turned off, by name."""
    scored = {check.name: _PhasedCheck("grade", check) for check in spec.checks}
    verified = {check.name: _PhasedCheck("verify", check) for check in spec.verify}
    return {name: each for name, each in (scored | verified).items() if not each.check.is_off}


def _successors(
    before: dict[str, _PhasedCheck], after: dict[str, _PhasedCheck]
) -> dict[str, _PhasedCheck]:
    """The new version of each old check, by its old name.

    The new version is the check of the same name, or else an added check with the same test.
    """
    added_by_test = {
        _test_fingerprint(each.check): each for name, each in after.items() if name not in before
    }
    found = {}
    for name, phased in before.items():
        successor = after.get(name) or added_by_test.pop(_test_fingerprint(phased.check), None)
        if successor:
            found[name] = successor
    return found


def new_check_names(old: Spec, new: Spec) -> dict[str, str]:
    """By its old name, the new name of each check that both versions have."""
    successors = _successors(_checks_by_name(old), _checks_by_name(new))
    return {name: each.check.name for name, each in successors.items()}


def _test_fingerprint(check: Check) -> str:
    return fingerprint([check.kind, check.test.comparable_options()])


def _pass_mark_change(old: float, new: float) -> Change:
    if new < old:
        assessment = Assessment(Effect.WEAKENED, "a lower score passes")
    else:
        assessment = Assessment(Effect.TIGHTENED, "passing takes a higher score")
    return Change("grade", "pass_at", f"{old:g} → {new:g}", assessment)


def _renamed_or_removed(old: _PhasedCheck, successor: _PhasedCheck | None) -> Change:
    subject = check_subject(old.check)
    if successor is None:
        return Change(old.phase, subject, "removed", NO_LONGER_TESTED)
    what = f"renamed to {format_value(successor.check.name)}"
    return Change(successor.phase, subject, what, comparable=True)


def _phase_change(new: _PhasedCheck) -> Change:
    if new.phase == "grade":
        what = "moved from verify to scoring"
        assessment = Assessment(Effect.WEAKENED, "failing it now only costs score")
    else:
        what = "moved from scoring to verify"
        assessment = unproven("it must pass, but earns no score, and is applied later")
    return Change(new.phase, check_subject(new.check), what, assessment)


def _weight_change(pair: _Pair, pairs: Sequence[_Pair]) -> Change:
    """Only shares of the score count, so raising one weight lowers the other checks' shares."""
    old = pair.old.check
    new = pair.new.check
    shares = _shares([each for each in pairs if each.stays_in("grade")])
    falling = [name for name, share in shares.items() if share.falls]
    if new.name in falling:
        assessment = _share_falls("its share", shares[new.name])
    elif falling:
        assessment = _share_falls(f"the share of {format_value(falling[0])}", shares[falling[0]])
    elif new.weight == 0:
        assessment = Assessment(Effect.WEAKENED, "it no longer counts")
    else:
        why = "the checks' shares of the score stay in proportion"
        assessment = Assessment(Effect.CHANGED, why)
    what = f"{old.weight:g} → {new.weight:g}"
    return Change("grade", f"{check_subject(new)} weight", what, assessment)


def _shares(pairs: Sequence[_Pair]) -> dict[str, _Share]:
    """By new name, each check's share among `pairs`."""
    old_total = sum(pair.old.check.weight for pair in pairs) or 1
    new_total = sum(pair.new.check.weight for pair in pairs) or 1
    return {
        new.check.name: _Share(old.check.weight / old_total, new.check.weight / new_total)
        for old, new in pairs
    }


def _share_falls(whose: str, share: _Share) -> Assessment:
    why = f"{whose} falls from {share.before:.0%} to {share.after:.0%}"
    return Assessment(Effect.WEAKENED, why)


def _added(new: _PhasedCheck, kept: Collection[str], spec: Spec) -> Change:
    """`kept` names the checks of `spec` that the old version has too."""
    phase, check = new
    if phase == "grade" and check.weight and spec.pass_at < 1:
        assessment = _OFFSETS_A_FAILURE
    elif any(each.name in kept for each in _checks_exposed_to(check, spec)):
        assessment = _ALTERS_THE_SANDBOX
    elif phase == "grade" and not check.weight:
        assessment = Assessment(Effect.CHANGED, "it has no weight")
    else:
        assessment = Assessment(Effect.TIGHTENED, "one more thing must hold")
    line = clip(f"+ {check.kind}: {format_value(check.test.notable_options())}", MAX_LINE_LENGTH)
    return Change(phase, check_subject(check), "added", assessment, (line,))


def _checks_exposed_to(check: Check, spec: Spec) -> list[Check]:
    """The checks that look at the sandboxes after `check` may have altered them."""
    if not check.test.needs.live_sandboxes:
        return []
    by_turn = sorted(in_running_order(spec.checks), key=lambda each: each.after_turn or math.inf)
    in_order = [*by_turn, *in_running_order(spec.verify)]
    later = list(dropwhile(lambda each: each is not check, in_order))[1:]
    needs = ((each, each.test.needs) for each in later)
    return [each for each, need in needs if need.live_sandboxes or need.state or need.work]


def _reordered_graders(phase: CheckPhase, pairs: Sequence[_Pair], new: Spec) -> Iterator[Change]:
    stayed = [pair.new.check for pair in pairs if pair.stays_in(phase)]
    old_order = [check.name for check in stayed if check.test.needs.live_sandboxes]
    new_order = [check.name for check in new.all_checks if check.name in old_order]
    if old_order != new_order:
        what, details = describe_change(old_order, new_order)
        yield Change(phase, "order of graders", what, _ALTERS_THE_SANDBOX, details)


def check_subject(check: Check) -> str:
    """What the output calls `check`."""
    return f"check {format_value(check.name)}"


def _check_edits(phase: str, old: Check, new: Check, pass_at: float) -> Iterator[Change]:
    """The edits to one check, except to its name and weight, which depend on the other checks."""
    subject = check_subject(new)
    if old.kind != new.kind:
        assessment = Assessment(Effect.WEAKENED, "the old test is gone")
        details = describe_change(old.options, new.options).details
        yield Change(phase, subject, f"{old.kind} → {new.kind}", assessment, details)
        return
    yield from _option_edits(phase, old, new)
    for difference in differences(old, new):
        if difference.where[0] not in _COMPARED_SEPARATELY:
            what = describe_change(difference.old, difference.new).what
            assessment = _assess_field(difference.where[0], old, new, pass_at)
            yield Change(phase, f"{subject} {difference.dotted}", what, assessment)


def _assess_field(field: str, old: Check, new: Check, pass_at: float) -> Assessment:
    if field == "when":
        return _assess_condition(old, new, pass_at)
    edit = Edit(field, getattr(old, field), getattr(new, field), old, new)
    key = new.field_keys().get(field)
    return (key and key.assess(edit)) or UNKNOWN


def _assess_condition(old: Check, new: Check, pass_at: float) -> Assessment:
    if old.when is None:
        return Assessment(Effect.WEAKENED, "it may now be skipped where it was not")
    if new.when is not None:
        return unproven("it may now be skipped where it was not")
    if new.test.needs.live_sandboxes:
        return _ALTERS_THE_SANDBOX
    if new.weight and pass_at < 1:
        return _OFFSETS_A_FAILURE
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
            what, details = describe_change(difference.old, difference.new)
            yield Change(
                phase, f"{check_subject(new)} {difference.dotted}", what, assessment, details
            )


def access_gained(phase: str, old: Check | None, new: Check) -> Iterator[Change]:
    """The access or cost that the check `new` has beyond `old`, the old check of the same name."""
    exposed = assess_exposure(old, new)
    if exposed:
        yield Change(phase, check_subject(new), "has new access", exposed)
    gained = new.test.new_access(old.test if old else None)
    if gained:
        yield Change(phase, check_subject(new), gained.what, gained.assessment)
