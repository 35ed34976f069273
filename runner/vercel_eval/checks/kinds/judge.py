"""Checks that ask a model whether the agent met a rubric."""

from dataclasses import dataclass
from typing import Literal, Self

from vercel_eval.checks.kinds.base import CheckKind, Needs, NewAccess
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.workers.offload import render_off_loop
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import UNKNOWN, Assessment, Effect
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Check, Model
from vercel_eval.spec.read_model import read_model
from vercel_eval.spec.templates.rendering import render_text

JUDGE_TIMEOUT = 300.0


@dataclass(frozen=True, kw_only=True)
class JudgeCheck(CheckKind):
    """The code that calls models is slow to import, so its methods import it when they need it."""

    key = "judge"

    rubric: str
    model: Model
    sees: Literal["response", "transcript"]
    timeout: float

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        return cls(
            rubric=declared.prose(place["rubric"]),
            model=read_model(place["model"], declared),
            sees=place["sees"].get("response"),
            timeout=place["timeout"].seconds() or JUDGE_TIMEOUT,
        )

    @property
    def needs(self) -> Needs:
        return Needs(
            prompt=True,
            responses="last",
            transcript=self.sees == "transcript",
            model=self.model,
            seconds=self.timeout,
        )

    def check_usable(self) -> None:
        from vercel_eval.models.client import check_access

        check_access(self.model)

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        from vercel_eval.checks.judging import ask_judge

        return await ask_judge(
            self.model,
            await render_off_loop(render_text, self.rubric, evidence.scope),
            evidence,
            whole_conversation=self.sees == "transcript",
            timeout=self.timeout,
        )

    def assess_edit(self, earlier: Self, option: str) -> Assessment | None:
        return UNKNOWN

    def new_access(self, earlier: CheckKind | None) -> NewAccess | None:
        if isinstance(earlier, JudgeCheck):
            return None
        return NewAccess("has a judge", Assessment(Effect.COSTLIER, "a model is now called"))
