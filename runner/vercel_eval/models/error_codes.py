"""Reads the codes in a provider's error, in the shapes of OpenAI, Anthropic and Google."""

import math
import re
from contextlib import suppress

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.replies import lenient

_BAD_GATEWAY = 502
# For an error that arrives under the status 200: the status that it has otherwise.
_STATUS_BY_CODE = {
    **dict.fromkeys(("rate_limit_exceeded", "rate_limit_error", "too_many_requests"), 429),
    **dict.fromkeys(("invalid_request_error", "invalid_prompt", "context_length_exceeded"), 400),
    **dict.fromkeys(("bio_policy", "cyber_policy"), 400),
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
}
# The account cannot be served, whether the status is 400 or 429.
_NO_ACCESS_CODES = frozenset(
    {
        # OpenAI
        "insufficient_quota",
        "billing_hard_limit_reached",
        "billing_not_active",
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
        "project_spend_limit_exceeded",
        "usage_limit_reached",
        # Anthropic
        "enforced_spend_limit_reached",
        "contract_spend_limit_reached",
        # Google
        "API_KEY_INVALID",
        "FAILED_PRECONDITION",
    }
)
# Anthropic's errors for a spent balance or limit have no code, and the status 400 of a bad request.
_NO_ACCESS_OPENINGS = ("Your credit balance is too low", "You have reached your specified")


def status_of(body: Json) -> int:
    """Return the HTTP status that an error stands for."""
    for code in codes_of(body):
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
        if code in _STATUS_BY_CODE:
            return _STATUS_BY_CODE[code]
    return _BAD_GATEWAY


def codes_of(body: Json) -> list[str]:
    """Return an error's codes, the most specific first."""
    error = _error_in(body)
    codes = [each.get(name) for each in _details(error) for name in ("error_code", "reason")]
    codes += [error.get(name) for name in ("code", "status", "type")]
    return [str(code) for code in codes if code]


def denies_access(body: Json) -> bool:
    """Tell whether an error says that the key is bad or that its quota is spent."""
    error = _error_in(body)
    quotas = [
        lenient.string(violation.get("quotaId"))
        for detail in _details(error)
        for violation in lenient.mappings(detail.get("violations"))
    ]
    return (
        not _NO_ACCESS_CODES.isdisjoint(codes_of(body))
        or any("PerDay" in quota for quota in quotas)
        or lenient.string(error.get("message")).startswith(_NO_ACCESS_OPENINGS)
    )


def retry_delay(body: Json) -> float | None:
    """Return the seconds in Google's `RetryInfo`, which stands in for `Retry-After`."""
    for detail in _details(_error_in(body)):
        with suppress(ValueError):
            seconds = float(lenient.string(detail.get("retryDelay")).removesuffix("s"))
            if 0 <= seconds < math.inf:
                return seconds
    return None


def _error_in(body: Json) -> JsonObject:
    """The error itself. Some SDKs take it out of the body, and others do not."""
    return lenient.mapping(lenient.mapping(body).get("error")) or lenient.mapping(body)


def _details(error: JsonObject) -> list[JsonObject]:
    details = error.get("details")
    return [details] if isinstance(details, dict) else lenient.mappings(details)
