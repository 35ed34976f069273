"""What the formats of a diff share: the sections, the totals, and which changes are shown.

An edit to a file that several specs extend is shown and counted once.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vercel_eval.diff.changes import MAY_WEAKEN, Change, SpecDiff
from vercel_eval.spec.keys.edits import Effect
from vercel_eval.text import plural

_MAX_LISTED = 20  # specs or cases named in one line; a suite may have thousands
# The effects that a reviewer must look at.
ALERTS = {
    Effect.WEAKENED: "scoring weakened",
    Effect.UNPROVEN: "scoring unproven",
    Effect.WIDENED: "access widened",
    Effect.COSTLIER: "cost raised",
}
URGENT = {*MAY_WEAKEN, Effect.WIDENED}  # the last to be left out of a long diff
INCOMPARABLE = "old results no longer comparable"
MAX_CHANGES = 60  # shown for one spec; more would not be read, and the JSON format has them all


@dataclass(frozen=True)
class Section:
    """The changes to one spec, or those to a shared file that touch the same specs."""

    title: str
    status: str
    changes: list[Change]
    specs: list[str] = field(default_factory=list)  # for a shared file: the specs that it affects
    own_file: str = ""  # the spec's file, whose changes are shown without a location

    @property
    def comparable(self) -> bool:
        return all(change.comparable for change in self.changes)

    def location_note(self, change: Change) -> str:
        """The change's file and line if that is another file, and its cases if it has any."""
        parts = []
        if change.at and not f"/{self.own_file}".endswith(f"/{change.at.file}"):
            parts.append(f"at {change.at.file}:{change.at.line}")
        if change.cases:
            parts.append(f"in {counted_list(change.cases, 'case')}")
        return ", ".join(parts)


def sections(diffs: Sequence[SpecDiff]) -> list[Section]:
    """The sections of the output: first the shared files, then each spec's own changes."""
    seen: dict[Hashable, dict[str, Change]] = {}
    for diff in diffs:
        for change in diff.changes:
            if change.at:
                seen.setdefault(change.identity, {})[_title(diff)] = change
    shared = {identity: by_spec for identity, by_spec in seen.items() if len(by_spec) > 1}
    found = _shared_sections(list(shared.values()))
    for diff in diffs:
        own = [change for change in diff.changes if change.identity not in shared]
        if own or diff.status not in ("unchanged", "changed"):
            found.append(Section(_title(diff), diff.status, own, own_file=diff.new or ""))
    return found


def counted_list(names: Sequence[str], noun: str) -> str:
    """Such as "2 cases: a, b"."""
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return f"{plural(len(names), noun)}: {', '.join(names[:_MAX_LISTED])}{more}"


def _shared_sections(edits: Sequence[dict[str, Change]]) -> list[Section]:
    """Group edits by file and affected specs. Each edit maps a spec's title to its change."""
    found: dict[tuple[str, ...], Section] = {}
    for by_spec in edits:
        change = next(iter(by_spec.values()))
        if any(each.cases != change.cases for each in by_spec.values()):
            change = replace(change, cases=())
        file = change.at.file if change.at else ""
        specs = [_with_cases(spec, each, change) for spec, each in by_spec.items()]
        section = found.setdefault((file, *specs), Section(file, "changed", [], specs))
        section.changes.append(change)
    return list(found.values())


def _with_cases(spec: str, seen: Change, shown: Change) -> str:
    """The spec's name, followed by its affected cases if those differ from spec to spec."""
    return spec if seen.cases == shown.cases else f"{spec} ({counted_list(seen.cases, 'case')})"


def _title(diff: SpecDiff) -> str:
    if diff.old and diff.new and diff.old != diff.new:
        return f"{diff.old} → {diff.new}"
    return diff.new or diff.old or ""


class ShownChanges(NamedTuple):
    changes: list[Change]
    remark: str  # says how many changes are left out; empty if all are shown


def count_effects(diffs: Sequence[SpecDiff]) -> Counter[Effect]:
    """The number of changes with each effect. An edit to a shared file counts once."""
    return Counter(change.effect for section in sections(diffs) for change in section.changes)


def alerts(diffs: Sequence[SpecDiff]) -> list[str]:
    """A phrase for each kind of change that a reviewer must look at."""
    counts = count_effects(diffs)
    found = [f"{words} ({counts[effect]})" for effect, words in ALERTS.items() if counts[effect]]
    if not all(diff.comparable for diff in diffs):
        found.append(INCOMPARABLE)
    return found


def status_summary(diffs: Sequence[SpecDiff]) -> str:
    """A sentence that counts the specs by status."""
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
    by_urgency = sorted(range(len(changes)), key=lambda index: _urgency_rank(changes[index].effect))
    kept = [changes[index] for index in sorted(by_urgency[:MAX_CHANGES])]
    return ShownChanges(kept, f"… and {len(changes) - MAX_CHANGES} more; JSON has all.")


def _urgency_rank(effect: Effect) -> int:
    """Lower is more urgent."""
    if effect in URGENT:
        return 0
    return 1 if effect is Effect.COSTLIER else 2
