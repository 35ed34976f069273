"""Keeps a conversation valid to send, whatever the model has put into it."""

import json
import re
import secrets
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from pydantic_ai.messages import (
    ModelMessage,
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

_MAX_NAME = 64
_ID_LENGTH = 9  # the only length that Mistral's chat templates take


def new_call_id() -> str:
    return secrets.token_hex(_ID_LENGTH)[:_ID_LENGTH]


def make_ids_unique(reply: ModelResponse, earlier: Sequence[ModelMessage]) -> None:
    """Give a new id to each call in `reply` whose own is taken. Some servers repeat theirs."""
    taken = {""}
    for message in earlier:
        if isinstance(message, ModelResponse):
            taken.update(call.tool_call_id for call in message.tool_calls)
    for call in reply.tool_calls:
        if call.tool_call_id in taken:
            call.tool_call_id = new_call_id()
        taken.add(call.tool_call_id)


def sendable(message: ModelMessage) -> ModelMessage:
    """Return a copy of `message` without what providers reject."""
    if not isinstance(message, ModelResponse):
        return replace(message, parts=[_request_part(part) for part in message.parts])
    parts = [_response_part(part) for part in message.parts if not _is_blank(part)]
    if not any(isinstance(part, TextPart | ToolCallPart) for part in parts):
        # An empty turn is rejected, and so, by many chat templates, is a missing one.
        refusal = (message.provider_details or {}).get("refusal")
        parts.append(TextPart(encodable(refusal or "(no answer)")))
    return replace(message, parts=parts)


def _is_blank(part: ModelResponsePart) -> bool:
    return isinstance(part, TextPart) and not part.content.strip()


def _response_part(part: ModelResponsePart) -> ModelResponsePart:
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


def _request_part(part: ModelRequestPart) -> ModelRequestPart:
    if isinstance(part, UserPromptPart) and isinstance(part.content, str):
        return replace(part, content=_filled(part.content, "(no message)"))
    if isinstance(part, ToolReturnPart):
        return _result(part)
    return part


def _result(part: ToolReturnPart) -> ToolReturnPart:
    result = copy(part)
    result.tool_name = _valid_name(part.tool_name)
    if isinstance(part.content, str):
        result.content = _filled(part.content, "(no output)")
    elif isinstance(part.content, list):
        result.content = [each for each in part.content if not _is_space(each)]
        if part.outcome == "failed":  # Anthropic takes no image in a result marked as an error
            result.content = ["The call failed.", *result.content]
            result.outcome = "success"
    return result


def _is_space(content: object) -> bool:
    return isinstance(content, str) and not content.strip()


def _filled(text: str, placeholder: str) -> str:
    return encodable(text) if text.strip() else placeholder


def _valid_name(name: str) -> str:
    """A model can make up a name that its own provider does not take back."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_MAX_NAME] or "_"
