"""What the forms of output share: the totals, and which changes are worth the room."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vercel_eval.diff.changes import Change, SpecDiff
from vercel_eval.diff.sections import sections
from vercel_eval.spec.keys.edits import Effect
from vercel_eval.text import plural

# The effects that a reviewer must look at.
ALERTS = {
    Effect.WEAKENED: "scoring weakened",
    Effect.WIDENED: "access widened",
    Effect.COSTLIER: "cost raised",
}
INCOMPARABLE = "old results no longer comparable"
MAX_CHANGES = 60  # for each spec


class ShownChanges(NamedTuple):
    changes: list[Change]
    remark: str  # how many are left out, or empty if none is


def count_effects(diffs: Sequence[SpecDiff]) -> Counter[Effect]:
    """An edit to a file that several specs share counts once."""
    return Counter(change.effect for section in sections(diffs) for change in section.changes)


def alerts(diffs: Sequence[SpecDiff]) -> list[str]:
    counts = count_effects(diffs)
    found = [f"{words} ({counts[effect]})" for effect, words in ALERTS.items() if counts[effect]]
    if not all(diff.comparable for diff in diffs):
        found.append(INCOMPARABLE)
    return found


def tally(diffs: Sequence[SpecDiff]) -> str:
    """A sentence that counts the specs by what happened to them."""
    if not diffs:
        return "No specs were found."
    specs = plural(len(diffs), "spec")
    counts = Counter(diff.status for diff in diffs)
    if counts.keys() == {"unchanged"}:
        return f"No change in meaning in {specs}."
    by_status = ", ".join(f"{counts[status]} {status}" for status in sorted(counts))
    return f"{specs}: {by_status}."


def shown_changes(changes: list[Change]) -> ShownChanges:
    """The changes to show, in their order. If there are too many, the most urgent stay."""
    if len(changes) <= MAX_CHANGES:
        return ShownChanges(changes, "")
    by_urgency = sorted(range(len(changes)), key=lambda index: _rank(changes[index].effect))
    kept = [changes[index] for index in sorted(by_urgency[:MAX_CHANGES])]
    return ShownChanges(kept, f"… and {len(changes) - MAX_CHANGES} more; JSON has all.")


def _rank(effect: Effect) -> int:
    """Lower is more urgent."""
    if effect in (Effect.WEAKENED, Effect.WIDENED):
        return 0
    return 1 if effect is Effect.COSTLIER else 2
