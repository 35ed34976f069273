"""Checks on what the agent's model was sent."""

from dataclasses import dataclass
from typing import Self

from vercel_eval.checks.costly_values import compute_verdict
from vercel_eval.checks.kinds.base import CheckKind, Needs
from vercel_eval.checks.matching.apply import objection
from vercel_eval.checks.matching.matchers import (
    MATCHER_KEYS,
    MATCHERS,
    Matchers,
    assess_matcher_edit,
)
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.errors import Fault
from vercel_eval.records.types.sent import MAX_SENT
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.key import inline_keys
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Check
from vercel_eval.workers.offload import render_off_loop


@dataclass(frozen=True, kw_only=True)
class ShownCheck(CheckKind):
    key = "shown"
    description = "Match all that the agent's model was sent. It needs a bare model or the relay."

    matchers: Matchers = inline_keys(MATCHER_KEYS, on_edit=assess_matcher_edit)

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        place.require_a_test(MATCHERS)
        return cls.from_keys(place, declared)

    @property
    def needs(self) -> Needs:
        return Needs(sent=True)

    @property
    def is_guard(self) -> bool:
        return not self.matchers.demand_something

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        transcript = evidence.transcript
        if transcript.sent.completeness is None:
            raise Fault("what the agent's model was sent is not known")
        if transcript.sent.completeness == "incomplete":
            why = f"the model was sent more than the {MAX_SENT:,} characters that are kept"
            return Verdict.without_evidence(why)
        wanted = await render_off_loop(Matchers.rendered, self.matchers, evidence.scope)
        return await compute_verdict(_verdict, wanted, transcript.sent_texts)


def _verdict(wanted: Matchers, texts: list[str]) -> Verdict:
    """A result that was cut reached the model with its cut mark, so each text counts as whole."""
    forbidden, demanded = wanted.split()
    if forbidden:
        # Text by text, since only then is a word found that a result in JSON spells with escapes.
        for text in texts:
            if found := objection(forbidden, text, is_whole=True):
                return Verdict(False, found)
    return Verdict.of(objection(demanded, "\n\n".join(texts), is_whole=True, is_prose=True))
