"""Checks on what the agent said."""

from dataclasses import asdict, dataclass, replace
from typing import Literal, Self

from vercel_eval.checks.kinds.base import CheckKind, CheckOptions, Needs
from vercel_eval.checks.matching.apply import objection, verdict_on
from vercel_eval.checks.matching.matchers import MATCHERS, Matchers
from vercel_eval.checks.matching.read_matchers import read_matchers, require_one_of
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.workers.offload import compute_verdict, render_off_loop
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import BOTH_WAYS, UNKNOWN, Assessment, looser_if
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Check
from vercel_eval.spec.parts import ABSENT


@dataclass(frozen=True, kw_only=True)
class ResponseCheck(CheckKind):
    key = "response"

    turn: Literal["last", "any", "joined"]
    matchers: Matchers

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        require_one_of(place, MATCHERS)
        return cls(turn=place["turn"].get("last"), matchers=read_matchers(place, declared))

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

    def comparable_options(self) -> CheckOptions:
        return replace(self, matchers=self.matchers.comparable()).options()

    def assess_edit(self, earlier: Self, option: str) -> Assessment | None:
        if option != "turn":
            return self.matchers.assess_edit(earlier.matchers, option)
        names = self.matchers.names | earlier.matchers.names
        if "joined" in (self.turn, earlier.turn):
            seeks_data = any(isinstance(item, dict | list) for item in self.matchers.items)
            if seeks_data and "contains" in names:
                return BOTH_WAYS  # one answer may be JSON, and several together are not
            return _assess_joining(earlier.turn, self.turn, names)
        # More turns make it easier to say something, and harder never to say it.
        if "not_contains" in names:
            return UNKNOWN
        return looser_if(self.turn == "any")


def _assess_joining(old: str, new: str, matchers: set[str]) -> Assessment:
    """Longer text contains more. What it does to another matcher depends on the text."""
    if matchers == {"contains"}:
        return looser_if(new == "joined")
    if matchers == {"not_contains"} and "last" in (old, new):
        return looser_if(new == "last")
    return UNKNOWN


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
