"""Checks on what the agent said."""

from dataclasses import asdict, dataclass, replace
from typing import Literal, Self

from vercel_eval.checks.kinds.base import CheckKind, Needs
from vercel_eval.checks.matching.apply import objection, verdict_on
from vercel_eval.checks.matching.matchers import (
    MATCHER_KEYS,
    MATCHERS,
    Matchers,
    assess_matcher_edit,
)
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.workers.offload import compute_verdict, render_off_loop
from vercel_eval.spec.introspection import ABSENT
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import BOTH_WAYS, UNKNOWN, Assessment, Edit, looser_if
from vercel_eval.spec.keys.key import inline_keys, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import one_of
from vercel_eval.spec.model import Check


def _assess_turn_edit(edit: Edit) -> Assessment:
    matchers: Matchers = edit.after.matchers
    names = matchers.names | edit.before.matchers.names
    if "joined" in (edit.old, edit.new):
        seeks_data = any(isinstance(item, dict | list) for item in matchers.items)
        if seeks_data and "contains" in names:
            return BOTH_WAYS  # one answer may be JSON, and several answers joined are not
        return _assess_switch_to_or_from_joined(edit.old, edit.new, names)
    # More turns make it easier to say something, and harder never to say it.
    return UNKNOWN if "not_contains" in names else looser_if(edit.new == "any")


def _assess_switch_to_or_from_joined(old: str, new: str, matchers: set[str]) -> Assessment:
    """Longer text contains more. What it does to another matcher depends on the text."""
    if matchers == {"contains"}:
        return looser_if(new == "joined")
    if matchers == {"not_contains"} and "last" in (old, new):
        return looser_if(new == "last")
    return UNKNOWN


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
            return await compute_verdict(verdict_on, wanted, evidence.last_answer)
        answers = evidence.transcript.responses or [""]
        if self.turn == "joined":
            return await compute_verdict(verdict_on, wanted, "\n".join(map(str.strip, answers)))
        return await compute_verdict(_in_any_turn, wanted, answers)


def _in_any_turn(wanted: Matchers, answers: list[str]) -> Verdict:
    """What is forbidden must be absent from every turn. The rest must hold in one of them."""
    if wanted.not_contains is not ABSENT:
        forbidden = Matchers(not_contains=wanted.not_contains, **asdict(wanted.match_options))
        for turn, answer in enumerate(answers, 1):
            said = objection(forbidden, answer)
            if said:
                return Verdict(False, f"in turn {turn}: {said}")
    demanded = replace(wanted, not_contains=ABSENT)
    objections = [objection(demanded, answer) for answer in answers]
    if None in objections:
        return Verdict.of(None)
    return Verdict(False, f"no turn matches; the last: {objections[-1]}")
