"""The texts that a request of the `model` agent adds to what its model was sent."""

from collections.abc import Iterator, Sequence

from pydantic_ai.messages import ModelMessage, SystemPromptPart, ToolReturnPart, UserPromptPart
from pydantic_ai.tools import ToolDefinition

from vercel_eval.records.types.sent import SentKind, SentText, plain_text
from vercel_eval.records.types.transcript import Transcript


def sent_texts(
    message: ModelMessage, tools: Sequence[ToolDefinition], transcript: Transcript
) -> Iterator[SentText]:
    """`message` is the request's last. The messages before it were in earlier requests."""
    for part in message.parts:
        if isinstance(part, SystemPromptPart | UserPromptPart | ToolReturnPart):
            kind: SentKind = "result" if isinstance(part, ToolReturnPart) else "task"
            content = part.content if isinstance(part.content, list) else [part.content]
            yield from (SentText(kind, each) for each in content if isinstance(each, str))
    for tool in tools:
        yield SentText("tool", plain_text(transcript.tools[tool.name]))
