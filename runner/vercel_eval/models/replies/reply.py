"""What a model's reply means, in whichever format it came."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic_ai.messages import ModelResponse, ThinkingPart

from vercel_eval.errors import Fault
from vercel_eval.models.replies.readers import FAILURE_STOP_REASONS
from vercel_eval.models.replies.reasoning import separate
from vercel_eval.records.types.usage import Usage

# Stop reasons of compatible servers, which pydantic-ai passes on without knowing them.
_CUT_SHORT = (
    "length",
    "max_tokens",
    "max_output_tokens",
    "model_length",
    "model_context_window_exceeded",
)


@dataclass(frozen=True, kw_only=True)
class Reply:
    message: ModelResponse
    text: str  # the answer, which may be a refusal and is never reasoning
    reasoning: str
    refusal: str
    stop_reason: str  # in the provider's own word
    cut_short: bool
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

    Only a server that `may_have_tags`, and that sent no reasoning apart, has it in the text.
    """
    details = message.provider_details or {}
    stop_reason = hide_keys(str(details.get("finish_reason") or message.finish_reason or ""))
    reasons = {stop_reason.lower(), message.finish_reason}
    is_blank = not message.parts and not stop_reason
    if is_blank or message.state != "complete" or not reasons.isdisjoint(FAILURE_STOP_REASONS):
        raise Fault(f"the reply was not complete (stop reason: {stop_reason or 'none'})")

    cut_short = not reasons.isdisjoint(_CUT_SHORT)
    answer, thoughts = message.text or "", _thoughts(message)
    if may_have_tags and not any(thoughts):
        answer, thoughts = separate(answer, cut_short=cut_short)
    if thoughts:
        answer = answer.strip()  # of the blank lines that set it apart from them
    reasoning = "\n\n".join(thought.strip() for thought in thoughts if thought.strip())
    if cut_short and reasoning and answer == reasoning:
        answer = ""  # a server that never saw the thought end has put it in both fields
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


def _thoughts(message: ModelResponse) -> list[str]:
    """The reasoning that came in fields of its own."""
    thoughts: list[str] = []
    for part in message.parts:
        if isinstance(part, ThinkingPart):
            # Over Responses, open models send their reasoning itself, and OpenAI's a summary.
            unsummarized = (part.provider_details or {}).get("raw_content")
            thoughts += unsummarized or [part.content]
    return thoughts
