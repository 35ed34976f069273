"""Compares two versions of a spec's scoring: the pass mark, the checks and their weights.

Metrics are compared with the checks, since a check can become one, and `compare` gates on both.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import Literal, NamedTuple, get_args

from vercel_eval.checks.evaluation import in_running_order
from vercel_eval.diff.changes import Change
from vercel_eval.diff.compare.cases import NO_LONGER_TESTED
from vercel_eval.diff.compare.check_edits import (
    ALTERS_THE_SANDBOX,
    OFFSETS_A_FAILURE,
    access_gained,
    added_lines,
    check_edits,
    check_subject,
    fingerprint_of_test,
    with_items_renamed,
)
from vercel_eval.diff.compare.locations import location_of
from vercel_eval.diff.describe import describe_change, format_value
from vercel_eval.records.types.trials import CheckPhase
from vercel_eval.spec.keys.edits import Assessment, Effect, unproven
from vercel_eval.spec.model import Check, Spec

_List = Literal["scoring", "verify", "metrics"]
_NO_LONGER_GATED = Assessment(Effect.WEAKENED, "`compare` can no longer see it get worse")


class _ListedCheck(NamedTuple):
    """A check or a metric, with the list that has it."""

    place: _List
    check: Check

    @property
    def phase(self) -> CheckPhase:
        return "grade" if self.place == "scoring" else "verify"


class _Pair(NamedTuple):
    """Two versions of one check."""

    old: _ListedCheck
    new: _ListedCheck

    def stays_in(self, place: _List) -> bool:
        return self.old.place == self.new.place == place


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
    turned_off = {check.name: check for check in new.checks_and_metrics if check.is_off}
    for name, listed in before.items():
        if name in turned_off:
            change = Change(listed.phase, check_subject(listed.check), "turned off", _loss(listed))
            yield _located_at(turned_off[name], change)
        elif name not in after:
            yield _located_at(listed.check, _renamed_or_removed(listed, successors.get(name)))
    names = {name: each.check.name for name, each in successors.items()}
    pairs = [
        _Pair(before[name]._replace(check=with_items_renamed(before[name].check, names)), successor)
        for name, successor in successors.items()
    ]
    for pair in pairs:
        for change in _pair_edits(pair, pairs, new):
            yield _located_at(pair.new.check, change)
    paired = {pair.new.check.name for pair in pairs}
    for name, listed in after.items():
        if name not in paired:
            yield _located_at(listed.check, _added(listed, paired, new))
    for each in get_args(_List):
        yield from _reordered_graders(each, pairs, new)
    for name, listed in after.items():
        previous = before[name].check if name in before else None
        for change in access_gained(listed.phase, previous, listed.check):
            yield _located_at(listed.check, change)


def _located_at(check: Check, change: Change) -> Change:
    return replace(change, at=check.at)


def _pair_edits(pair: _Pair, pairs: Sequence[_Pair], spec: Spec) -> Iterator[Change]:
    if pair.old.place != pair.new.place:
        yield _move(pair, {each.new.check.name for each in pairs}, spec)
    elif pair.old.check.weight != pair.new.check.weight:
        yield _weight_change(pair, pairs)
    yield from check_edits(pair.new.phase, pair.old.check, pair.new.check, spec)


def _checks_by_name(spec: Spec) -> dict[str, _ListedCheck]:
    """The checks and metrics that are not turned off, by name."""
    listed = [_ListedCheck("scoring", check) for check in spec.checks]
    listed += [_ListedCheck("verify", check) for check in spec.verify]
    listed += [_ListedCheck("metrics", check) for check in spec.metrics]
    return {each.check.name: each for each in listed if not each.check.is_off}


def _successors(
    before: dict[str, _ListedCheck], after: dict[str, _ListedCheck]
) -> dict[str, _ListedCheck]:
    """The new version of each old check, by its old name.

    The new version is the check of the same name, or else an added check with the same test.
    """
    added_by_test = {
        fingerprint_of_test(each.check): each for name, each in after.items() if name not in before
    }
    found = {}
    for name, listed in before.items():
        successor = after.get(name) or added_by_test.pop(fingerprint_of_test(listed.check), None)
        if successor:
            found[name] = successor
    return found


def new_check_names(old: Spec, new: Spec) -> dict[str, str]:
    """By its old name, the new name of each check that both versions have."""
    successors = _successors(_checks_by_name(old), _checks_by_name(new))
    return {name: each.check.name for name, each in successors.items()}


def _pass_mark_change(old: float, new: float) -> Change:
    if new < old:
        assessment = Assessment(Effect.WEAKENED, "a lower score passes")
    else:
        assessment = Assessment(Effect.TIGHTENED, "passing takes a higher score")
    return Change("grade", "pass_at", f"{old:g} → {new:g}", assessment)


def _loss(old: _ListedCheck) -> Assessment:
    return _NO_LONGER_GATED if old.check.is_metric else NO_LONGER_TESTED


def _renamed_or_removed(old: _ListedCheck, successor: _ListedCheck | None) -> Change:
    subject = check_subject(old.check)
    if successor is None:
        return Change(old.phase, subject, "removed", _loss(old))
    what = f"renamed to {format_value(successor.check.name)}"
    if old.check.is_metric:
        assessment = Assessment(Effect.WEAKENED, "`compare` pairs it with no earlier value")
        return Change(successor.phase, subject, what, assessment)
    return Change(successor.phase, subject, what, comparable=True)


def _move(pair: _Pair, kept: Collection[str], spec: Spec) -> Change:
    old, new = pair
    if new.place == "metrics":
        assessment = Assessment(Effect.WEAKENED, "it no longer decides pass or fail")
    elif old.check.better == "lower":
        assessment = Assessment(Effect.WEAKENED, "what counted against the agent is now required")
    elif old.place == "metrics":
        assessment = _assess_addition(new, kept, spec)
    elif new.place == "scoring":
        assessment = Assessment(Effect.WEAKENED, "failing it now only costs score")
    else:
        assessment = unproven("it must pass, but earns no score, and is applied later")
    if old.place == "metrics" and assessment.effect is Effect.CHANGED:
        assessment = _NO_LONGER_GATED
    subject = check_subject(replace(old.check, name=new.check.name))
    return Change(new.phase, subject, f"moved from {old.place} to {new.place}", assessment)


def _weight_change(pair: _Pair, pairs: Sequence[_Pair]) -> Change:
    """Only shares of the score count, so raising one weight lowers the other checks' shares."""
    old = pair.old.check
    new = pair.new.check
    shares = _shares([each for each in pairs if each.stays_in("scoring")])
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


def _added(new: _ListedCheck, kept: Collection[str], spec: Spec) -> Change:
    assessment = _assess_addition(new, kept, spec)
    return Change(new.phase, check_subject(new.check), "added", assessment, added_lines(new.check))


def _assess_addition(new: _ListedCheck, kept: Collection[str], spec: Spec) -> Assessment:
    """`kept` names the checks and metrics of `spec` that the old version has too."""
    check = new.check
    if check.weight and spec.pass_at < 1:
        return OFFSETS_A_FAILURE
    if any(each.name in kept for each in _checks_exposed_to(check, spec)):
        return ALTERS_THE_SANDBOX
    if new.place == "metrics":
        return Assessment(Effect.CHANGED, "it is measured, and decides no verdict")
    if new.place == "scoring" and not check.weight:
        return Assessment(Effect.CHANGED, "it has no weight")
    return Assessment(Effect.TIGHTENED, "one more thing must hold")


def _checks_exposed_to(check: Check, spec: Spec) -> list[Check]:
    """The checks that look at the sandboxes after `check` may have altered them."""
    if not check.test.needs.live_sandboxes:
        return []
    by_turn = sorted(in_running_order(spec.checks), key=lambda each: each.after_turn or math.inf)
    in_order = [*by_turn, *in_running_order(spec.verify), *in_running_order(spec.metrics)]
    later = list(dropwhile(lambda each: each is not check, in_order))[1:]
    needs = ((each, each.test.needs) for each in later)
    if check.is_metric:  # states and work are read before any metric is measured
        return [each for each, need in needs if need.live_sandboxes]
    return [each for each, need in needs if need.live_sandboxes or need.state or need.work]


def _reordered_graders(place: _List, pairs: Sequence[_Pair], new: Spec) -> Iterator[Change]:
    stayed = [pair.new for pair in pairs if pair.stays_in(place)]
    old_order = [each.check.name for each in stayed if each.check.test.needs.live_sandboxes]
    new_order = [check.name for check in new.checks_and_metrics if check.name in old_order]
    if old_order != new_order:
        what, details = describe_change(old_order, new_order)
        yield Change(stayed[0].phase, "order of graders", what, ALTERS_THE_SANDBOX, details)
