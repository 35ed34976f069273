"""Sorts the errors of a model's provider into the kinds that call for different responses."""

import re
from enum import Enum, auto

from pydantic_ai import exceptions

from vercel_eval.errors import explain

MAX_ERROR_LENGTH = 1000  # characters of a provider's error in a message; it may be a whole web page
_TEMPORARY_STATUSES = (408, 409, 429)  # and every 5xx
_TOO_MANY_REQUESTS = 429
# In the words of Groq, Ollama and llama.cpp.
_MALFORMED_CALL = re.compile(
    r"tool_use_failed|error parsing tool call|failed to parse tool call", re.IGNORECASE
)
# Servers have no common error code for a full context, so their messages are searched.
_CONTEXT_FULL_WORDINGS = (
    r"max(imum)? (context|prompt|model|sequence|input) (length|size|window)",
    r"(exceed|longer than|greater than|larger than|too (long|large) for)[^.]{0,60}"
    r"context[ _-]?(length|size|window|limit)",
    r"exceeds? the (available )?context",
    r"context[ _-]?(length|size|window|limit)[^.]{0,30}(exceed|overflow|is only|of only)",
    r"(prompt|input|messages|conversation)( \([^)]*\))? (is |are )?too long",
    r"(prompt|input) (length|token)[^.]{0,60}exceed",
    r"exceeded model token limit",
    r"too many (input )?tokens",
    r"reduce the length of the (messages|prompt|input)",
    r"range of input length",
    r"tokens \+ `max_new_tokens` must be",
    r"request_too_large",  # Anthropic's limit in bytes, which a few large images reach
    r"max_tokens must be at least 1, got (0|-\d)",  # vLLM, when the prompt has left no room
)
_CONTEXT_FULL = re.compile("|".join(_CONTEXT_FULL_WORDINGS), re.IGNORECASE)
# A rate limit on tokens can be worded much like a full context.
_RATE_LIMIT = re.compile(
    r"per (minute|hour|day)|rate.?limit|quota|throttl|please wait", re.IGNORECASE
)
# llama.cpp also says this when other requests have taken the memory that all requests share. So
# the message is believed only from the given attempt on.
_AMBIGUOUS_CONTEXT_FULL = "Context size has been exceeded"
_ATTEMPTS_IF_AMBIGUOUS = 3


class FailureKind(Enum):
    TEMPORARY = auto()  # the same request might succeed later
    RATE_LIMIT = auto()  # temporary too, and the provider asks for fewer requests
    CONTEXT_FULL = auto()
    MALFORMED_CALL = auto()  # the server sent an error in place of a call that it could not parse
    REJECTED = auto()  # for any other reason that a retry cannot change

    @property
    def is_retried(self) -> bool:
        return self in (FailureKind.TEMPORARY, FailureKind.RATE_LIMIT)


def classify(error: Exception, attempt: int, *, has_tools: bool = True) -> FailureKind:
    """Return the kind of `error`, with which attempt number `attempt` at a request failed."""
    http_error = error if isinstance(error, exceptions.ModelHTTPError) else None
    if http_error and has_tools and _MALFORMED_CALL.search(str(http_error.body)):
        return FailureKind.MALFORMED_CALL
    if _is_context_full(error, attempt):
        return FailureKind.CONTEXT_FULL
    if not _is_temporary(error):  # a spent quota is final, although its status is 429
        return FailureKind.REJECTED
    if http_error and http_error.status_code == _TOO_MANY_REQUESTS:
        return FailureKind.RATE_LIMIT
    return FailureKind.TEMPORARY


def is_caused_by_agent(message: str) -> bool:
    """Tell whether a provider's error reports a full context or a malformed tool call."""
    return _reports_full_context(message) or bool(_MALFORMED_CALL.search(message))


def _is_context_full(error: Exception, attempt: int) -> bool:
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return True
    if isinstance(error, exceptions.ModelHTTPError):
        if error.status_code == _TOO_MANY_REQUESTS:
            return False
    elif _is_temporary(error):
        return False  # the error for a garbled reply may quote the model's own words
    message = explain(error)
    if _is_temporary(error) and _AMBIGUOUS_CONTEXT_FULL in message:
        return attempt >= _ATTEMPTS_IF_AMBIGUOUS
    return _reports_full_context(message)


def _reports_full_context(message: str) -> bool:
    return bool(_CONTEXT_FULL.search(message)) and not _RATE_LIMIT.search(message)


def _is_temporary(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelQuotaExceededError | exceptions.UserError):
        return False
    if isinstance(error, exceptions.ModelHTTPError):
        status = error.status_code
        return error.in_stream or status in _TEMPORARY_STATUSES or status >= 500
    # The SDKs do not validate replies, so a garbled one can surface as any exception at all.
    return not isinstance(
        error, exceptions.ModelRequestRejectedError | exceptions.ContentFilterError
    )
