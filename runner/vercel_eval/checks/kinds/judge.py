"""Checks that ask a model whether the agent met a rubric."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from vercel_eval.checks.kinds.base import CheckKind, Needs, NewAccess
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.errors import Refusal
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import MODEL_IS_CALLED, Assessment, Effect
from vercel_eval.spec.keys.key import FilledAs, ValueType, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import DURATION, LONG_TEXT, one_of, text
from vercel_eval.spec.model import Check, Model
from vercel_eval.spec.model.models import MODEL
from vercel_eval.spec.templates.rendering import render_text
from vercel_eval.workers.offload import render_off_loop

_MAX_CRITERIA = 50  # their verdicts must fit in one reply


def _read_rubric(place: SpecValue, declared: Declarations) -> str | dict[str, str]:
    if len(place.names) > _MAX_CRITERIA:
        place.error(f"past the limit of {_MAX_CRITERIA} criteria", "divide them among checks")
    if "from" in place and len(place.names) > 1:
        hint = "write NAME: {from: FILE} for a criterion whose text is in a file"
        place["from"].error("`from` names a file with the whole rubric, so it stands alone", hint)
    if "from" in place or not place.names:
        rubric: str = LONG_TEXT.read(place, declared)
        return rubric
    return {name: LONG_TEXT.read(each, declared) for name, each in place.items()}


_RUBRIC = ValueType(
    {"type": ["string", "object"], "minLength": 1, "minProperties": 1},
    _read_rubric,
    keys=lambda: {"from": replace(LONG_TEXT.keys()["from"], default=None)},
    values=LONG_TEXT,
    names=text(minLength=1, maxLength=200),
)


@dataclass(frozen=True, kw_only=True)
class JudgeCheck(CheckKind):
    """The code that calls models is slow to import, so its methods import it when they need it."""

    key = "judge"
    description = "Ask a model whether the agent met a rubric."

    rubric: str | Mapping[str, str] = spec_key(
        _RUBRIC,
        "What a passing answer is like: text, {from: FILE}, or several criteria by name, each of "
        "which gets a verdict. Rendered.",
    )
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

    @property
    def criteria(self) -> Mapping[str, str]:
        return {} if isinstance(self.rubric, str) else self.rubric

    def assess_edit(self, earlier: Self, option: str) -> Assessment | None:
        if option == "rubric" and self.criteria and earlier.criteria:
            return None  # `diff` assesses each criterion, which depends on the rest of the scoring
        return super().assess_edit(earlier, option)

    def check_usable(self) -> None:
        from vercel_eval.models.client import check_access

        try:
            check_access(self.model)
        except Refusal as refusal:
            raise Refusal(f"{refusal} (--no-models skips judges)") from None

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        from vercel_eval.checks.judging import ask_judge

        async def rendered(template: str) -> str:
            return await render_off_loop(render_text, template, evidence.scope)

        rubric: str | dict[str, str]
        if isinstance(self.rubric, str):
            rubric = await rendered(self.rubric)
        else:
            rubric = {name: await rendered(each) for name, each in self.rubric.items()}
        return await ask_judge(
            self.model,
            rubric,
            evidence,
            sees=self.sees,
            timeout=self.timeout,
            is_metric=check.is_metric,
        )

    def new_access(self, earlier: CheckKind | None) -> NewAccess | None:
        if isinstance(earlier, JudgeCheck):
            return None
        return NewAccess("has a judge", MODEL_IS_CALLED)
