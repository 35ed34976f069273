"""Tells from a provider's error that a conversation no longer fits the model's context."""

import re

from pydantic_ai import exceptions

from vercel_eval.models.retries import is_temporary

# Servers have no common code for it, so their words are searched.
_WORDINGS = (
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
_FULL = re.compile("|".join(_WORDINGS), re.IGNORECASE)
_THROTTLED = re.compile(
    r"per (minute|hour|day)|rate.?limit|quota|throttl|please wait", re.IGNORECASE
)
_TOO_MANY_REQUESTS = 429
# llama.cpp also says this when other requests have taken the memory that they all share.
_MAYBE_SHARED = "Context size has been exceeded"
_ATTEMPTS_IF_SHARED = 3


def is_context_full(error: Exception, message: str, attempt: int) -> bool:
    """Tell whether `error`, which reads as `message`, says that the conversation is too long."""
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return True
    if isinstance(error, exceptions.ModelHTTPError):
        if error.status_code == _TOO_MANY_REQUESTS:
            return False
    elif is_temporary(error):
        return False  # the error for a garbled reply may quote the model's own words
    if is_temporary(error) and _MAYBE_SHARED in message:
        return attempt >= _ATTEMPTS_IF_SHARED
    return names_full_context(message)


def is_lasting_full_context(message: str) -> bool:
    """Tell whether `message` says that the context is full, and no retry could change that."""
    return names_full_context(message) and _MAYBE_SHARED not in message


def names_full_context(message: str) -> bool:
    return bool(_FULL.search(message)) and not _THROTTLED.search(message)
