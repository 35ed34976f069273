"""The reply that `Client.ask` returns: the answer, with reasoning and refusal set apart."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic_ai.messages import ModelResponse, ThinkingPart

from vercel_eval.errors import Fault
from vercel_eval.models.replies.readers import FAILURE_STOP_REASONS
from vercel_eval.models.replies.reasoning import split_reasoning
from vercel_eval.records.types.usage import Usage

# How servers say that a reply hit a limit of tokens. pydantic-ai passes these on unread.
_LENGTH_STOP_REASONS = (
    "length",
    "max_tokens",
    "max_output_tokens",
    "model_length",
    "model_context_window_exceeded",
)


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A model's complete reply. API keys are masked in every field but `message`."""

    message: ModelResponse  # to be sent back as history
    text: str  # the answer, which may be a refusal and is never reasoning
    reasoning: str
    refusal: str
    stop_reason: str  # in the provider's own word
    cut_short: bool  # it hit a limit of tokens
    usage: Usage
    seconds: float  # of the attempt that succeeded

    @property
    def with_reasoning(self) -> str:
        """The whole reply, for a log."""
        if not self.reasoning:
            return self.text
        return f"<think>\n{self.reasoning}\n</think>\n{self.text}"


def read_reply(
    message: ModelResponse,
    usage: Usage,
    seconds: float,
    hide_keys: Callable[[str], str],
    *,
    may_have_tags: bool,
) -> Reply:
    """Return what `message` says. Raises `Fault` if the provider did not finish it.

    With `may_have_tags`, reasoning is looked for in the text, unless it came in a field of its own.
    """
    details = message.provider_details or {}
    stop_reason = hide_keys(str(details.get("finish_reason") or message.finish_reason or ""))
    reasons = {stop_reason.lower(), message.finish_reason}
    is_blank = not message.parts and not stop_reason
    if is_blank or message.state != "complete" or not reasons.isdisjoint(FAILURE_STOP_REASONS):
        raise Fault(f"the reply was not complete (stop reason: {stop_reason or 'none'})")

    cut_short = not reasons.isdisjoint(_LENGTH_STOP_REASONS)
    answer, thoughts = message.text or "", _reasoning_fields(message)
    if may_have_tags and not any(thoughts):
        answer, thoughts = split_reasoning(answer, cut_short=cut_short)
    if thoughts:
        answer = answer.strip()  # blank lines separate it from the reasoning
    reasoning = "\n\n".join(thought.strip() for thought in thoughts if thought.strip())
    if cut_short and reasoning and answer == reasoning:
        answer = ""  # the server put the unfinished reasoning into both fields
    refusal = str(details.get("refusal") or "")
    return Reply(
        message=message,
        text=hide_keys(answer or refusal),
        reasoning=hide_keys(reasoning),
        refusal=hide_keys(refusal),
        stop_reason=stop_reason,
        cut_short=cut_short,
        usage=usage,
        seconds=seconds,
    )


def _reasoning_fields(message: ModelResponse) -> list[str]:
    """The reasoning that came in fields of its own."""
    thoughts: list[str] = []
    for part in message.parts:
        if isinstance(part, ThinkingPart):
            # Over Responses, open models send their reasoning itself, and OpenAI's a summary.
            unsummarized = (part.provider_details or {}).get("raw_content")
            thoughts += unsummarized or [part.content]
    return thoughts
