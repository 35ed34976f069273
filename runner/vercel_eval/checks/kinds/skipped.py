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

    # The state of a metric that is off, which `Task.required_states` must still know of.
    state: str | None = None

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def named_state(self) -> str | None:
        return self.state

    @property
    def is_guard(self) -> bool:
        return True

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        return Verdict(True, "skipped, as its `when` is false")
