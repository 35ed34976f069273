"""Which failed requests to a model are tried again, how soon, and for how long."""

import math
import os
import random
import re
from contextlib import suppress

from pydantic_ai import exceptions

from vercel_eval.errors import Refusal

PATIENCE = "VERCEL_EVAL_MODEL_PATIENCE"
_DEFAULT_PATIENCE = 240
_MIN_REPLY_TIMEOUT = 10
_FIRST_PAUSE = 0.5
_MAX_PAUSE = 30
_MAX_DOUBLINGS = 6
_TEMPORARY_STATUSES = (408, 409, 429)  # and every 5xx
# In the words of Groq, Ollama and llama.cpp.
_MALFORMED_CALL = re.compile(
    r"tool_use_failed|error parsing tool call|failed to parse tool call", re.IGNORECASE
)


def patience() -> float:
    """Return for how many seconds one request is retried."""
    with suppress(ValueError):
        seconds = float(os.environ.get(PATIENCE) or _DEFAULT_PATIENCE)
        if 0 <= seconds < math.inf:
            return seconds
    raise Refusal(f"{PATIENCE} must be a number of seconds")


def reply_timeout() -> float:
    """Return how long to wait for one reply. It leaves time to try again if none comes."""
    return max(patience() / 2, _MIN_REPLY_TIMEOUT)


def pause_after(attempt: int) -> float:
    """Return the seconds to wait after a failed attempt, of which the first is number 1."""
    doublings = min(attempt - 1, _MAX_DOUBLINGS)
    longest = min(_FIRST_PAUSE * 2.0**doublings, _MAX_PAUSE)
    return longest * random.uniform(0.75, 1)  # so that trials do not all retry at once


def is_malformed_call(error: Exception) -> bool:
    """Tell whether a server has sent an error in place of a call that the model wrote badly."""
    if not isinstance(error, exceptions.ModelHTTPError):
        return False
    return names_malformed_call(str(error.body))


def names_malformed_call(message: str) -> bool:
    return bool(_MALFORMED_CALL.search(message))


def is_temporary_status(status: int) -> bool:
    return status in _TEMPORARY_STATUSES or status >= 500


def is_rate_limit(error: Exception) -> bool:
    """Tell whether the provider asks for fewer requests. A spent quota has the same status."""
    is_429 = isinstance(error, exceptions.ModelHTTPError) and error.status_code == 429
    return is_429 and is_temporary(error)


def is_temporary(error: Exception) -> bool:
    """Tell whether the same request might succeed later."""
    if isinstance(error, exceptions.ModelQuotaExceededError | exceptions.UserError):
        return False
    if isinstance(error, exceptions.ModelHTTPError):
        return error.in_stream or is_temporary_status(error.status_code)
    # The SDKs do not validate replies, so a garbled one can surface as any exception at all.
    return not isinstance(
        error, exceptions.ModelRequestRejectedError | exceptions.ContentFilterError
    )
