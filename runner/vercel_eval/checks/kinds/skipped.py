"""The kind of a check that `when` has turned off."""

from dataclasses import dataclass
from typing import ClassVar

from vercel_eval.checks.kinds.base import CheckKind, Needs
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.spec.model import SKIPPED, Check


@dataclass(frozen=True, kw_only=True)
class SkippedCheck(CheckKind):
    """Reads no evidence, and always passes. A skipped check has no weight."""

    key: ClassVar[str] = SKIPPED

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def is_guard(self) -> bool:
        return True

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        return Verdict(True, "skipped, as its `when` is false")
