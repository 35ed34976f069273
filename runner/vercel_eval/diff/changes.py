"""The result of `diff`: for each spec, its status and its changes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

from vercel_eval.errors import Location
from vercel_eval.spec.keys.edits import Assessment, Effect

SpecStatus = Literal["added", "removed", "renamed", "changed", "unchanged", "not comparable"]

NEUTRAL = Assessment(Effect.CHANGED)  # for an edit that bears on no verdict, access or cost
MAY_WEAKEN = (Effect.WEAKENED, Effect.UNPROVEN)


@dataclass(frozen=True)
class Change:
    """One edit to a spec, with its effect on scoring, access or cost."""

    phase: str  # a trial's phase, or else `spec` or `cases`
    subject: str  # the part that was edited, such as `check "polite" weight`
    what: str  # one line, such as "1 → 2"
    assessment: Assessment = NEUTRAL
    details: tuple[str, ...] = ()  # lines shown under `what`, such as a patch
    comparable: bool = False  # whether results from before and after the edit can be compared
    at: Location | None = None  # for a removal, the location in the old version
    cases: tuple[str, ...] = ()  # the ids of the affected cases; empty if all are affected

    @property
    def effect(self) -> Effect:
        return self.assessment.effect

    @property
    def why(self) -> str:
        return self.assessment.why

    @property
    def identity(self) -> Hashable:
        """A key that is equal for the same edit, in every spec and case that the edit affects."""
        file_and_line = (self.at.file, self.at.line) if self.at else None
        return self.phase, self.subject, self.what, self.effect, self.details, file_and_line


@dataclass(frozen=True)
class SpecDiff:
    """What happened to one spec."""

    status: SpecStatus
    old: str | None  # the spec's path in the old tree; None if the spec was added
    new: str | None  # the spec's path in the new tree; None if the spec was removed
    changes: list[Change] = field(default_factory=list)

    @property
    def comparable(self) -> bool:
        return all(change.comparable for change in self.changes)

    def fails(self, condition: str) -> bool:
        """Whether the diff meets a condition of `--fail-on`, which is an effect or `any`."""
        if condition == "any":
            return self.status != "unchanged"
        if self.status == "not comparable":
            return True
        effects = MAY_WEAKEN if condition == Effect.WEAKENED else (condition,)
        return any(change.effect in effects for change in self.changes)
