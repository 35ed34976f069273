"""What `diff` finds."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

from vercel_eval.errors import Location
from vercel_eval.spec.keys.edits import Assessment, Effect

SpecStatus = Literal["added", "removed", "renamed", "changed", "unchanged", "not comparable"]

# For a change about which there is nothing to say but that it is there.
UNASSESSED = Assessment(Effect.CHANGED)


@dataclass(frozen=True)
class Change:
    phase: str  # a trial's phase, or else `spec` or `cases`
    subject: str
    what: str
    assessment: Assessment = UNASSESSED
    details: tuple[str, ...] = ()  # the lines that go under it
    comparable: bool = False  # results from before it can be compared with those from after it
    at: Location | None = None  # where the edit is, or was if it removes something
    cases: tuple[str, ...] = ()  # those that it touches, if it does not touch them all

    @property
    def effect(self) -> Effect:
        return self.assessment.effect

    @property
    def why(self) -> str:
        return self.assessment.why

    @property
    def edit(self) -> Hashable:
        """Equal for one edit, whichever spec or case it is seen through."""
        place = (self.at.file, self.at.line) if self.at else None
        return self.phase, self.subject, self.what, self.effect, self.details, place


@dataclass(frozen=True)
class SpecDiff:
    """What happened to one spec."""

    status: SpecStatus
    old: str | None  # its path on each side that has it
    new: str | None
    changes: list[Change] = field(default_factory=list)

    @property
    def comparable(self) -> bool:
        return all(change.comparable for change in self.changes)

    def fails(self, condition: str) -> bool:
        """Whether it meets a condition of `--fail-on`, which is an effect or `any`."""
        if condition == "any":
            return self.status != "unchanged"
        if self.status == "not comparable":
            return True
        return any(change.effect == condition for change in self.changes)
