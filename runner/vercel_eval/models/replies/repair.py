"""Mends the replies of servers that speak Chat Completions loosely.

Only what pydantic-ai does not already tolerate is mended, and only where the meaning is clear.
"""

import json
import re
from contextlib import suppress
from functools import cache

from openai.types.chat import ChatCompletion
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.openai import LenientChatCompletion, OpenAIChatModel

from vercel_eval.errors import Fault
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.history import new_call_id

# pydantic-ai would take an unclosed thought for the answer, so it is given tags that never come,
# and `reasoning.py` gets the text whole.
_NO_TAGS = ("\0<unused>", "\0</unused>")
_BAD_GATEWAY = 502
_BESIDE_A_REFUSAL = ("content", "reasoning", "reasoning_content", "tool_calls")
_OTHER_REASONING_FIELDS = ("thinking", "reasoning_text", "reasoning_details")
# What a server's parser leaves around a tool's name, when the model writes Harmony.
_AROUND_A_NAME = re.compile(r"^functions\.|<\|.*", re.DOTALL)


class _Mending(OpenAIChatModel):
    def validate_completion(self, response: ChatCompletion) -> LenientChatCompletion:
        mended = _completion(response.model_dump(warnings=False), self.model_name)
        return super().validate_completion(ChatCompletion.model_construct(**mended))


@cache
def _mending(kind: type[OpenAIChatModel]) -> type[OpenAIChatModel]:
    """Return a subclass of `kind`, so that what it knows of its own provider is kept."""
    return type(kind.__name__, (_Mending, kind), {})


def tolerant(built: OpenAIChatModel) -> OpenAIChatModel:
    """Return a model like `built` that mends each reply before it reads it."""
    assert built.provider
    kind = _mending(type(built))
    return kind(built.model_name, provider=built.provider, profile={"thinking_tags": _NO_TAGS})


def _completion(body: JsonObject, model: str) -> JsonObject:
    _raise_error_in(body, model)
    if not body.get("choices") and isinstance(body.get("provider"), dict):
        body = body["provider"]  # OpenRouter now and then nests the whole reply here
    if not body.get("choices"):
        raise Fault("the reply has no choices")
    choice = body["choices"][0]
    _raise_error_in(choice, model)
    message = choice.get("message") or choice.get("delta") or {}
    if not any(message.values()):
        raise Fault("the reply has no message")
    message = _message(message)
    finish_reason = choice.get("finish_reason") or "stop"
    if message["refusal"] and any(message.get(field) for field in _BESIDE_A_REFUSAL):
        # pydantic-ai would keep the refusal and drop all the rest.
        message["content"] = f"{message['content'] or ''}\n\n{message['refusal']}".strip()
        message["refusal"] = None
        finish_reason = "content_filter"
    created = body.get("created")
    return {
        "id": str(body.get("id") or ""),
        "object": "chat.completion",
        "created": created if isinstance(created, int) else 0,
        "model": str(body.get("model") or model),
        "provider": str(body.get("provider") or ""),
        "service_tier": body.get("service_tier"),
        "usage": _usage(body.get("usage") or {}),
        "choices": [
            {
                "index": 0,
                "message": message,
                "finish_reason": finish_reason,
                "native_finish_reason": choice.get("native_finish_reason"),
            }
        ],
    }


def _raise_error_in(part: JsonObject, model: str) -> None:
    """A proxy that has already sent the status 200 reports a failure in the body."""
    error = part if part.get("object") == "error" else part.get("error")
    if not error:
        return
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else _BAD_GATEWAY
    raise ModelHTTPError(status, model, error)


def _usage(usage: JsonObject) -> JsonObject | None:
    read = usage.get("prompt_tokens") or usage.get("input_tokens") or 0
    written = usage.get("completion_tokens") or usage.get("output_tokens") or 0
    if not read and not written:
        return None
    counts = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return usage | counts


def _message(message: JsonObject) -> JsonObject:
    calls = message.get("tool_calls") or message.get("function_call") or []
    if isinstance(calls, dict):
        calls = [calls]
    mended = message | {
        "role": "assistant",
        "annotations": None,
        "function_call": None,
        "tool_calls": [_call(call) for call in calls if not _is_blank(call)],
    }
    if not message.get("reasoning") and not message.get("reasoning_content"):
        mended["reasoning"] = _stray_reasoning(message) or None
    elif message.get("reasoning"):
        mended["reasoning"] = _words(message["reasoning"])
    mended["refusal"] = _words(message.get("refusal") or _parts(message, "refusal")) or None
    if mended["refusal"] and isinstance(message.get("content"), list):
        mended["content"] = _words(_parts(message, "text"))
    return mended


def _stray_reasoning(message: JsonObject) -> str:
    """The reasoning that stands where pydantic-ai does not look for it."""
    for field in _OTHER_REASONING_FIELDS:
        if message.get(field):
            return _words(message[field])
    return _words(_parts(message, "thinking", "reasoning"))


def _parts(message: JsonObject, *kinds: str) -> list[Json]:
    content = message.get("content")
    if not isinstance(content, list):
        return []
    return [part for part in content if isinstance(part, dict) and part.get("type") in kinds]


def _words(value: Json) -> str:
    """The text in a string, a content part or a list of them."""
    if isinstance(value, list):
        return "".join(_words(each) for each in value)
    if isinstance(value, dict):
        for key in ("text", "thinking", "reasoning", "summary", "content", "refusal"):
            if value.get(key):
                return _words(value[key])
    return value if isinstance(value, str) else ""


def _is_blank(call: JsonObject) -> bool:
    """A server that fills in every field sends a call with nothing in it to mean none."""
    function = call.get("function") or call
    return not function.get("name") and not function.get("arguments")


def _call(call: JsonObject) -> JsonObject:
    function = call.get("function") or call
    name = _AROUND_A_NAME.sub("", function.get("name") or "")
    return {
        "id": str(call.get("id") or new_call_id()),
        "type": "function",
        "function": {"name": name, "arguments": _arguments(function.get("arguments"))},
        "extra_content": call.get("extra_content"),  # Gemini wants its signature back
    }


def _arguments(arguments: Json) -> str:
    """The arguments as JSON text, whether they came encoded once, twice or not at all."""
    if arguments is None:
        return "{}"
    if not isinstance(arguments, str):
        return json.dumps(arguments)
    with suppress(ValueError, RecursionError):
        decoded = json.loads(arguments)
        if isinstance(decoded, str) and decoded.lstrip().startswith("{"):
            return decoded
    return arguments
