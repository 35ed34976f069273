"""Checks that ask a model whether the agent met a rubric."""

from dataclasses import dataclass
from typing import Literal

from vercel_eval.checks.kinds.base import CheckKind, Needs, NewAccess
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.workers.offload import render_off_loop
from vercel_eval.errors import Refusal
from vercel_eval.spec.keys.edits import MODEL_IS_CALLED, Assessment, Effect
from vercel_eval.spec.keys.key import FilledAs, spec_key
from vercel_eval.spec.keys.value_types import DURATION, LONG_TEXT, one_of
from vercel_eval.spec.model import Check, Model
from vercel_eval.spec.model.models import MODEL
from vercel_eval.spec.templates.rendering import render_text


@dataclass(frozen=True, kw_only=True)
class JudgeCheck(CheckKind):
    """The code that calls models is slow to import, so its methods import it when they need it."""

    key = "judge"
    description = "Ask a model whether the agent met a rubric."

    rubric: str = spec_key(LONG_TEXT, "What a passing answer is like. Rendered.")
    model: Model = spec_key(MODEL, "The judge.", filled=FilledAs.VALUE)
    sees: Literal["response", "transcript", "work"] = spec_key(
        one_of("response", "transcript", "work"),
        "What the judge is shown besides the prompt: the last answer, the whole conversation with "
        "its calls, or a patch of the files that the agent changed.",
        default="response",
        always_stored=True,
    )
    timeout: float = spec_key(
        DURATION,
        "A judge that takes longer is an error. Default: 5m.",
        default=300.0,
        always_stored=True,
        filled=FilledAs.VALUE,
        on_edit=lambda edit: Assessment(Effect.CHANGED, "a judge that is late gives no verdict"),
    )

    @property
    def needs(self) -> Needs:
        return Needs(
            prompt=True,
            responses="none" if self.sees == "work" else "last",
            transcript=self.sees == "transcript",
            work=self.sees == "work",
            model=self.model,
            seconds=self.timeout,
        )

    def check_usable(self) -> None:
        from vercel_eval.models.client import check_access

        try:
            check_access(self.model)
        except Refusal as refusal:
            raise Refusal(f"{refusal} (--no-models skips judges)") from None

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        from vercel_eval.checks.judging import ask_judge

        return await ask_judge(
            self.model,
            await render_off_loop(render_text, self.rubric, evidence.scope),
            evidence,
            sees=self.sees,
            timeout=self.timeout,
        )

    def new_access(self, earlier: CheckKind | None) -> NewAccess | None:
        if isinstance(earlier, JudgeCheck):
            return None
        return NewAccess("has a judge", MODEL_IS_CALLED)
