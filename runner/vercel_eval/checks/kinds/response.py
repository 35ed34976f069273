"""Checks on what the agent said."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from vercel_eval.checks.costly_values import compute_verdict
from vercel_eval.checks.kinds.base import CheckKind, Needs
from vercel_eval.checks.matching.apply import objection, verdict_on
from vercel_eval.checks.matching.matchers import (
    MATCHER_KEYS,
    MATCHERS,
    Matchers,
    assess_matcher_edit,
)
from vercel_eval.checks.protocol import Evidence, NoEvidence, Verdict
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import UNKNOWN, Assessment, Edit, looser_if
from vercel_eval.spec.keys.key import inline_keys, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import one_of
from vercel_eval.spec.model import Check
from vercel_eval.workers.offload import render_off_loop


def _assess_turn_edit(edit: Edit) -> Assessment:
    names = edit.after.matchers.names | edit.before.matchers.names
    # More turns make it easier to say something, and harder never to say it. Joined answers are
    # another text, in which a matcher may find more or less.
    if "not_contains" in names or "joined" in (edit.old, edit.new):
        return UNKNOWN
    return looser_if(edit.new == "any")


@dataclass(frozen=True, kw_only=True)
class ResponseCheck(CheckKind):
    key = "response"
    description = "Match the agent's answer."

    turn: Literal["last", "any", "joined"] = spec_key(
        one_of("last", "any", "joined"),
        "Which answers count: the last, any one of them, or all of them joined into one text.",
        default="last",
        always_stored=True,
        on_edit=_assess_turn_edit,
    )
    matchers: Matchers = inline_keys(MATCHER_KEYS, on_edit=assess_matcher_edit)

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        place.require_a_test(MATCHERS)
        return cls.from_keys(place, declared)

    @property
    def needs(self) -> Needs:
        return Needs(responses="last" if self.turn == "last" else "all")

    @property
    def is_guard(self) -> bool:
        return not self.matchers.demand_something

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        wanted = await render_off_loop(Matchers.rendered, self.matchers, evidence.scope)
        if self.turn == "last":
            return await compute_verdict(verdict_on, wanted, evidence.last_answer, is_prose=True)
        answers = evidence.transcript.responses or [""]
        if self.turn == "joined":
            joined = "\n".join(map(str.strip, answers))
            return await compute_verdict(verdict_on, wanted, joined, is_prose=True)
        return await compute_verdict(_in_any_turn, wanted, answers)


def _in_any_turn(wanted: Matchers, answers: list[str]) -> Verdict:
    """What is forbidden must be absent from every turn. The rest must hold in one of them."""
    forbidden, demanded = wanted.split()
    if forbidden:
        for turn, answer in enumerate(answers, 1):
            said = objection(forbidden, answer, is_prose=True)
            if said:
                return replace(Verdict.of(said), detail=f"in turn {turn}: {said}")
    objections = [objection(demanded, answer, is_prose=True) for answer in answers]
    if None in objections:
        return Verdict.of(None)
    no_evidence = any(isinstance(each, NoEvidence) for each in objections)
    return Verdict(False, f"no turn matches; the last: {objections[-1]}", no_evidence=no_evidence)
