"""Checks by kind, and the score that they add up to."""

from collections.abc import Sequence
from fractions import Fraction

from vercel_eval.checks.calls import calls
from vercel_eval.checks.command import command
from vercel_eval.checks.protocol import Checker, Evidence
from vercel_eval.checks.response import response
from vercel_eval.checks.state import state
from vercel_eval.errors import Fault, explain, first_cause
from vercel_eval.records.results import CheckResult
from vercel_eval.spec.model import Check

CHECKS: dict[str, Checker] = {"response": response, "state": state, "calls": calls, "command": command}


async def evaluate(check: Check, evidence: Evidence, phase: str) -> tuple[CheckResult, str]:
    """The result, and the check's log. Raises `Fault` where there is no verdict."""
    try:
        verdict = await CHECKS[check.kind](check, evidence)
    except Exception as error:
        cause = first_cause(error)
        raise Fault(f"check `{check.name}`: {explain(cause)}", at=check.at, logs=getattr(cause, "logs", ())) from error
    score = float(verdict.passed) if verdict.score is None else verdict.score
    return CheckResult(
        check.name, check.kind, phase, verdict.passed, score, check.weight, verdict.detail, check.at
    ), verdict.log


def weighted_mean(results: Sequence[CheckResult]) -> float:
    """In exact decimals, so that weights of 0.1 and 0.7 reach a `pass_at` of 0.8."""
    weights = [Fraction(str(result.weight)) for result in results]
    earned = sum(weight * Fraction(str(result.score)) for weight, result in zip(weights, results, strict=True))
    return float(earned / sum(weights))
