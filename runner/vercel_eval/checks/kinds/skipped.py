"""What stands in for a check that `when` has turned off."""

from dataclasses import dataclass
from typing import ClassVar, Self

from vercel_eval.checks.kinds.base import CheckKind, Needs
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import Assessment
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import SKIPPED, Check


@dataclass(frozen=True, kw_only=True)
class SkippedCheck(CheckKind):
    """It needs nothing and stands in nobody's way. The check that has it has no weight."""

    key: ClassVar[str] = SKIPPED

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        return cls()

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def is_guard(self) -> bool:
        return True

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        return Verdict(True, "skipped, as its `when` is false")

    def assess_edit(self, earlier: Self, option: str) -> Assessment | None:
        return None
