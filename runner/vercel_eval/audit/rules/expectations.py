"""Compares what a solution expects of a trial or of a part of it with what it got."""

from vercel_eval.audit.results import VariantResult
from vercel_eval.spec.model.solutions import WHOLE_TRIAL, Expected, Subject

UNDECIDED = "undecided"
NO_VALUE = "no value"


def outcome(result: VariantResult, subject: Subject, expected: Expected) -> Expected:
    """What `subject` got: its value if `expected` is a number, and otherwise its verdict."""
    if subject == WHOLE_TRIAL:
        return result.verdict
    if subject.name in result.skipped_checks:
        return UNDECIDED
    metric = result.metrics.get(subject.name)
    if metric and not metric.measured:
        return NO_VALUE if metric.no_evidence else UNDECIDED  # a metric that broke has its finding
    found = metric or result.checks.get(subject.name)
    if not isinstance(expected, str):
        return found.score if found else NO_VALUE
    if found is None:
        return "fail"
    # A judge that could not be shown the work has no verdicts but the check's own.
    by_criterion = {each.name: each.passed for each in found.criteria or ()}
    return "pass" if by_criterion.get(subject.criterion, found.passed) else "fail"


def is_as_expected(found: Expected, expected: Expected) -> bool:
    if isinstance(found, str) or isinstance(expected, str):
        return found == expected
    return found == expected or round(found, 3) == expected != 0  # 0.667 is two in three


def reason(result: VariantResult, subject: Subject) -> str:
    """Why `subject` got its outcome, in the words of the check or the judge."""
    found = result.metrics.get(subject.name) or result.checks.get(subject.name)
    if found is None:
        return result.failure_reason
    reasons = {each.name: each.reason for each in found.criteria or ()}
    return reasons.get(subject.criterion, found.detail)


def as_words(value: Expected | None) -> str:
    if value is None:
        return NO_VALUE
    return (
        value if isinstance(value, str) else f"{value:.10g}" if abs(value) >= 1 else f"{value:.3g}"
    )
