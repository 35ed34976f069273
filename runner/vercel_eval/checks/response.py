"""Checks on what the agent said."""

from vercel_eval.checks.matchers import expectations, objection
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.spec.model import Check


async def response(check: Check, evidence: Evidence) -> Verdict:
    wanted = expectations(check.options, evidence.scope)
    answers = evidence.transcript.responses or [""]
    if check.options["turn"] == "last":
        return Verdict.of(objection(wanted, answers[-1]))
    # Something must be said in some turn; what must not be said, in none.
    if "not_contains" in wanted:
        forbidden = {"not_contains": wanted.pop("not_contains")}
        for turn, answer in enumerate(answers, 1):
            if found := objection(forbidden, answer):
                return Verdict(False, f"in turn {turn}: {found}")
    objections = [objection(wanted, answer) for answer in answers]
    return Verdict.of(None if None in objections else f"no turn matches; the last: {objections[-1]}")
