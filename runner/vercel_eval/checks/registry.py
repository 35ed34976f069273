"""Checks by kind, and the score that they add up to."""

from collections.abc import Sequence
from fractions import Fraction

from vercel_eval.checks.protocol import Checker, Evidence
from vercel_eval.errors import Fault, explain, first_cause
from vercel_eval.plugins import find
from vercel_eval.records.results import CheckResult
from vercel_eval.spec.model import Check

CHECKS = {
    "response": "vercel_eval.checks.response:response",
    "state": "vercel_eval.checks.state:state",
    "calls": "vercel_eval.checks.calls:calls",
    "command": "vercel_eval.checks.command:command",
    "judge": "vercel_eval.checks.judge:judge",
}


def find_checker(check: Check) -> Checker:
    checker: Checker = (
        find("check", check.options["use"], {}) if check.kind == "custom" else find("check", check.kind, CHECKS)
    )
    return checker


async def evaluate(check: Check, evidence: Evidence, phase: str) -> tuple[CheckResult, str]:
    """The result, and the check's log. Raises `Fault` where there is no verdict."""
    try:
        verdict = await find_checker(check)(check, evidence)
    except Exception as error:
        cause = first_cause(error)
        raise Fault(f"check `{check.name}`: {explain(cause)}", at=check.at, raw=getattr(cause, "raw", "")) from error
    score = float(verdict.passed) if verdict.score is None else verdict.score
    if not 0 <= score <= 1:
        raise Fault(f"check `{check.name}` gave a score of {score}, which is not from 0 to 1", at=check.at)
    return CheckResult(
        check.name, check.kind, phase, verdict.passed, score, check.weight, verdict.detail, check.at
    ), verdict.log


def weighted_mean(results: Sequence[CheckResult]) -> float:
    """In exact decimals, so that weights of 0.1 and 0.7 reach a `pass_at` of 0.8."""
    weights = [Fraction(str(result.weight)) for result in results]
    earned = sum(weight * Fraction(str(result.score)) for weight, result in zip(weights, results, strict=True))
    return float(earned / sum(weights))
