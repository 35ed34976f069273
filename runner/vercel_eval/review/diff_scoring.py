"""Compares checks, and says in which direction each moved where that can be known."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from vercel_eval.review.changes import (
    ABSENT,
    CHANGED,
    TIGHTENED,
    WEAKENED,
    Change,
    Verdict,
    amount,
    describe,
    differences,
    key,
    show,
)
from vercel_eval.spec.model import MATCHERS, Check, Spec
from vercel_eval.text import clip, is_number

_DEMANDS = (*MATCHERS, "unchanged", "changed_only", "at_most")
_EXCUSING = set(MATCHERS) - {"not_contains"}
_LISTS = ("contains", "not_contains", "includes", "excludes", "changed_only")
_LOOSER: Verdict = WEAKENED, "the check accepts more"
_STRICTER: Verdict = TIGHTENED, "the check accepts less"
_UNKNOWN: Verdict = CHANGED, "the check may accept more or less"


def _options(check: Check) -> dict[str, Any]:
    """Without the order and the spellings that mean nothing."""
    options = dict(check.options)
    for name, value in check.options.items():
        if name in ("min", "max", "at_most"):
            options[name] = ABSENT if value is None else amount(value)
        elif name == "take":
            options[name] = {sandbox: sorted(set(paths)) for sandbox, paths in value.items()}
        elif name == "includes":
            options[name] = value if options.get("ordered") else sorted(value, key=key)
        elif name in _LISTS and isinstance(value, list):
            options[name] = sorted({key(each): each for each in value}.values(), key=key)
    return options


def _direction(name: str, old: Any, new: Any, before: Check, after: Check) -> Verdict:
    def looser(condition: bool) -> Verdict:
        return _LOOSER if condition else _STRICTER

    if after.kind == "custom":
        return _UNKNOWN
    if name in _DEMANDS and (old is ABSENT or new is ABSENT):
        if after.kind == "command" and name in _EXCUSING and not before.options.keys() & _EXCUSING:
            return CHANGED, "stdout must now match, but a match excuses an exit code from 1 to 125"
        return looser(new is ABSENT)
    if name in ("min", "max", "at_most") and is_number(old) and is_number(new):
        return looser((new < old) == (name == "min"))
    if name in _LISTS and isinstance(old, list) and isinstance(new, list):
        was, now = Counter(map(key, old)), Counter(map(key, new))
        lost, gained = (now - was, was - now) if name == "changed_only" else (was - now, now - was)
        if lost and gained:
            return WEAKENED, "a condition is gone, and what replaces it may not cover it"
        return looser(bool(lost)) if lost or gained else _UNKNOWN
    if name in ("unordered", "ordered"):
        return looser((new is True) == (name == "unordered"))
    if name == "turn" and not any("not_contains" in check.options for check in (before, after)):
        return looser(new == "any")
    if name == "score":  # the exit code must be 0 either way
        return _STRICTER if new else (WEAKENED, "exit code 0 now earns full marks, whatever score is printed")
    return _UNKNOWN


def _edits(phase: str, old: Check, new: Check) -> Iterator[Change]:
    subject = f"check {show(new.name)}"
    if old.kind != new.kind:
        details = describe(old.options, new.options)[1]
        yield Change(phase, subject, f"{old.kind} → {new.kind}", WEAKENED, "the old test is gone", details)
        return
    before, after = _options(old), _options(new)
    for name in {**before, **after}:
        was, now = before.get(name, ABSENT), after.get(name, ABSENT)
        if name == "equals" and after.get("unordered") and key(was, unordered=True) == key(now, unordered=True):
            continue
        for where, *values in differences(was, now, (name,)):
            what, details = describe(*values)
            yield Change(phase, f"{subject} {'.'.join(where)}", what, *_direction(name, was, now, old, new), details)
    for where, *values in differences(old, new):
        if where[0] not in ("name", "weight", "options"):
            yield Change(phase, f"{subject} {'.'.join(where)}", describe(*values)[0])


def _reweighed(old: Check, new: Check, pairs: list[tuple[Check, Check]]) -> Change:
    """Only shares count, so a weight that rises takes from the other checks."""
    totals = [sum(pair[side].weight for pair in pairs) or 1 for side in (0, 1)]
    shares = {after.name: (before.weight / totals[0], after.weight / totals[1]) for before, after in pairs}
    losers = [name for name, (was, now) in shares.items() if now < was and not math.isclose(now, was)]
    verdict = CHANGED, "the checks' shares of the score stay in proportion"
    if losers:
        name = new.name if new.name in losers else losers[0]
        whose = "its share" if name == new.name else f"the share of {show(name)}"
        verdict = WEAKENED, f"{whose} falls from {shares[name][0]:.0%} to {shares[name][1]:.0%}"
    elif new.weight < old.weight and not new.weight:
        verdict = WEAKENED, "it no longer counts"
    return Change("grade", f"check {show(new.name)} weight", f"{old.weight:g} → {new.weight:g}", *verdict)


def scoring_changes(old: Spec, new: Spec) -> Iterator[Change]:
    if old.pass_at != new.pass_at:
        lower = new.pass_at < old.pass_at
        verdict = (WEAKENED, "a lower score passes") if lower else (TIGHTENED, "passing takes a higher score")
        yield Change("grade", "pass_at", f"{old.pass_at:g} → {new.pass_at:g}", *verdict)
    before, after = ({check.name: check for check in (*spec.checks, *spec.verify)} for spec in (old, new))
    was_in, now_in = (
        {check.name: "grade" for check in spec.checks} | {check.name: "verify" for check in spec.verify}
        for spec in (old, new)
    )
    added = {name: check for name, check in after.items() if name not in before}
    tests = {key([check.kind, _options(check)]): name for name, check in added.items()}
    pairs = []
    for name, check in before.items():
        if name in after:
            pairs.append((check, after[name]))
        elif twin := tests.pop(key([check.kind, _options(check)]), None):
            pairs.append((check, added.pop(twin)))
            yield Change(now_in[twin], f"check {show(name)}", f"renamed to {show(twin)}", comparable=True)
        else:
            yield Change(was_in[name], f"check {show(name)}", "removed", WEAKENED, "it is no longer tested")
    scored = [pair for pair in pairs if was_in[pair[0].name] == now_in[pair[1].name] == "grade"]
    for first, second in pairs:
        phase, subject = now_in[second.name], f"check {show(second.name)}"
        if was_in[first.name] != phase == "grade":
            yield Change(phase, subject, "moved from verify to scoring", WEAKENED, "failing it now only costs score")
        elif was_in[first.name] != phase:
            yield Change(phase, subject, "moved from scoring to verify", CHANGED, "it must pass, and earns no score")
        elif first.weight != second.weight:
            yield _reweighed(first, second, scored)
        yield from _edits(phase, first, second)
    for name, check in added.items():
        verdict = TIGHTENED, "one more thing must hold"
        if now_in[name] == "grade" and not check.weight:
            verdict = CHANGED, "it has no weight"
        elif now_in[name] == "grade" and new.pass_at < 1:
            verdict = WEAKENED, "with pass_at below 1, its points can make up for a check that fails"
        shown = {option: value for option, value in check.options.items() if value or option in MATCHERS}
        line = clip(f"+ {check.kind}: {show(shown)}", 200)
        yield Change(now_in[name], f"check {show(name)}", "added", *verdict, (line,))
    for phase in ("grade", "verify"):
        graders = [
            each.name for first, each in pairs if each.kind == "command" and was_in[first.name] == now_in[each.name]
        ]
        graders = [name for name in graders if now_in[name] == phase]
        if graders != (order := [name for name in after if name in graders]):
            what, details = describe(graders, order)
            yield Change(phase, "order of graders", what, CHANGED, "a grader can alter the sandbox", details)
