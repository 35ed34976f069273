"""Keeps a conversation valid to send, whatever the model has put into it."""

import json
import re
import secrets
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from vercel_eval.gateway.surrogates import encodable, encodable_data
from vercel_eval.json_types import JsonObject

MAX_TOOL_NAME = 64  # characters; OpenAI's and Anthropic's limit
_ID_LENGTH = 9  # the only length that Mistral's chat templates take
_NO_MESSAGE = "(no message)"


def new_call_id() -> str:
    return secrets.token_hex(_ID_LENGTH)[:_ID_LENGTH]


def make_ids_unique(reply: ModelResponse, earlier: Sequence[ModelMessage]) -> None:
    """Give a new id to each call in `reply` whose id is already in use. Some servers repeat ids."""
    taken = {""}
    for message in earlier:
        if isinstance(message, ModelResponse):
            taken.update(call.tool_call_id for call in message.tool_calls)
    for call in reply.tool_calls:
        if call.tool_call_id in taken:
            call.tool_call_id = new_call_id()
        taken.add(call.tool_call_id)


def with_user_first(messages: Sequence[ModelMessage]) -> Sequence[ModelMessage]:
    """Put a user's message before a model's that opens the conversation, or return `messages`."""
    for place, message in enumerate(messages):
        if isinstance(message, ModelResponse):
            return [
                *messages[:place],
                ModelRequest([UserPromptPart(_NO_MESSAGE)]),
                *messages[place:],
            ]
        if any(isinstance(part, UserPromptPart) for part in message.parts):
            break
    return messages


def sanitize_message(message: ModelMessage) -> ModelMessage:
    """Return a copy of `message` without what providers reject."""
    if not isinstance(message, ModelResponse):
        return replace(message, parts=[_sanitize_request_part(part) for part in message.parts])
    parts = [
        _sanitize_response_part(part) for part in message.parts if not _is_blank_text_part(part)
    ]
    if not any(isinstance(part, TextPart | ToolCallPart) for part in parts):
        # Providers reject an empty turn, and many chat templates reject a missing turn.
        refusal = (message.provider_details or {}).get("refusal")
        parts.append(TextPart(encodable(refusal or "(no answer)")))
    return replace(message, parts=parts)


def _is_blank_text_part(part: ModelResponsePart) -> bool:
    return isinstance(part, TextPart) and not part.content.strip()


def _sanitize_response_part(part: ModelResponsePart) -> ModelResponsePart:
    if isinstance(part, TextPart | ThinkingPart):
        return replace(part, content=encodable(part.content))
    if isinstance(part, ToolCallPart):
        call: ToolCallPart = copy(part)
        call.tool_name = _valid_name(part.tool_name)
        call.args = encodable_data(_valid_arguments(part))
        return call
    return part


def _valid_arguments(call: ToolCallPart) -> JsonObject:
    """pydantic-ai wraps arguments that are not JSON, but lets NaN and infinity through."""
    arguments = call.args_as_dict()
    try:
        json.dumps(arguments, allow_nan=False)
    except ValueError:
        return {"INVALID_JSON": call.args_as_json_str()}
    return arguments


def _sanitize_request_part(part: ModelRequestPart) -> ModelRequestPart:
    if isinstance(part, UserPromptPart) and isinstance(part.content, str):
        return replace(part, content=_text_or_placeholder(part.content, _NO_MESSAGE))
    if isinstance(part, ToolReturnPart):
        return _sanitize_result(part)
    return part


def _sanitize_result(part: ToolReturnPart) -> ToolReturnPart:
    result = copy(part)
    result.tool_name = _valid_name(part.tool_name)
    if isinstance(part.content, str):
        result.content = _text_or_placeholder(part.content, "(no output)")
    elif isinstance(part.content, list):
        result.content = [each for each in part.content if not _is_blank_string(each)]
        if part.outcome == "failed":  # Anthropic takes no image in a result marked as an error
            result.content = ["The call failed.", *result.content]
            result.outcome = "success"
    return result


def _is_blank_string(content: object) -> bool:
    return isinstance(content, str) and not content.strip()


def _text_or_placeholder(text: str, placeholder: str) -> str:
    return encodable(text) if text.strip() else placeholder


def _valid_name(name: str) -> str:
    """A model can make up a tool name that its provider rejects in the next request's history."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:MAX_TOOL_NAME] or "_"
