"""The metric that the runner adds for an agent with `skills`. No spec can write it."""

from dataclasses import dataclass
from typing import ClassVar

from vercel_eval.checks.kinds.base import CheckKind, Needs
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.records.skill_use import skills_used
from vercel_eval.spec.host.skills import Skill
from vercel_eval.spec.model import Check


@dataclass(frozen=True, kw_only=True)
class UsedASkill(CheckKind):
    key: ClassVar[str] = "skills"
    name: ClassVar[str] = "used a skill"

    skills: tuple[Skill, ...]

    @property
    def needs(self) -> Needs:
        return Needs(transcript=True)

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        if used := skills_used(self.skills, evidence.transcript):
            return Verdict(True, f"the model was sent the instructions of {', '.join(used)}")
        return Verdict(False, "the model was sent no skill's instructions")
