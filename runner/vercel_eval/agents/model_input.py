"""The texts that a request of the `model` agent adds to what its model was sent."""

from collections.abc import Iterator, Sequence

from pydantic_ai.messages import ModelMessage, SystemPromptPart, ToolReturnPart, UserPromptPart
from pydantic_ai.tools import ToolDefinition

from vercel_eval.records.types.sent import SentKind, SentText, plain_text
from vercel_eval.records.types.transcript import Transcript

_MAX_FIRST_MESSAGES = 3  # the system prompt, the greeting and the prompt


def sent_texts(
    messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition], transcript: Transcript
) -> Iterator[SentText]:
    """After the first request, all messages but the last have been sent before."""
    is_first = len(messages) <= _MAX_FIRST_MESSAGES
    for part in (it for each in (messages if is_first else messages[-1:]) for it in each.parts):
        if isinstance(part, SystemPromptPart | UserPromptPart | ToolReturnPart):
            kind: SentKind = "result" if isinstance(part, ToolReturnPart) else "task"
            content = part.content if isinstance(part.content, list) else [part.content]
            yield from (SentText(kind, each) for each in content if isinstance(each, str))
    for tool in tools:
        yield SentText("tool", plain_text(transcript.tools[tool.name]))
