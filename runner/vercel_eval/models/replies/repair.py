"""Rewrites a compatible server's reply as the standard chat completion that pydantic-ai expects.

`ChatReader` finds the parts of the reply. The further repairs here are for a bare model only: the
relay passes a reply on unchanged, so it must record what the program received.
"""

import json
import re
from contextlib import suppress
from functools import cache

from openai.types.chat import ChatCompletion
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.openai import LenientChatCompletion, OpenAIChatModel

from vercel_eval.errors import Fault
from vercel_eval.json_types import JsonObject
from vercel_eval.models.history import new_call_id
from vercel_eval.models.replies.readers import ChatCall, ChatReader, ParsedReply, first_choice

# pydantic-ai would take unclosed reasoning for the answer. So it is told to look for tags that
# never occur, and `reasoning.py` gets the text whole.
_UNUSED_TAGS = ("\0<unused>", "\0</unused>")
# What a server's parser leaves around a tool's name when the model writes OpenAI's Harmony format.
_HARMONY_MARKS = re.compile(r"^functions\.|<\|.*", re.DOTALL)


class _RepairingModel(OpenAIChatModel):
    def validate_completion(self, response: ChatCompletion) -> LenientChatCompletion:
        repaired = _standard_completion(response.model_dump(warnings=False), self.model_name)
        return super().validate_completion(ChatCompletion.model_construct(**repaired))


@cache
def _repairing_subclass(kind: type[OpenAIChatModel]) -> type[OpenAIChatModel]:
    """Return a subclass of `kind`, which keeps that class's handling of its own provider."""
    return type(kind.__name__, (_RepairingModel, kind), {})


def with_reply_repair(built: OpenAIChatModel) -> OpenAIChatModel:
    """Return a model like `built` that repairs each reply before pydantic-ai parses it."""
    assert built.provider
    kind = _repairing_subclass(type(built))
    return kind(built.model_name, provider=built.provider, profile={"thinking_tags": _UNUSED_TAGS})


def _standard_completion(body: JsonObject, model: str) -> JsonObject:
    if not (body.get("choices") or body.get("error")) and isinstance(body.get("provider"), dict):
        body = body["provider"]  # OpenRouter now and then nests the whole reply here
    choice, message = first_choice(body)
    reader = ChatReader()
    reader.add_body(body | {"choices": [choice]})
    if reader.error_body:
        raise ModelHTTPError(reader.error_status, model, reader.error_body)
    if not reader.is_complete:
        raise Fault(reader.error or f"the reply has no {'message' if choice else 'choices'}")
    if reader.has_unreadable_call:
        raise Fault("the reply has a tool call that is not a JSON object")
    reply = reader.reply()
    message = _standard_message(message, reply, reader.calls)
    finish_reason = reply.stop_reason or "stop"
    if reply.refusal and (message["content"] or reply.reasoning or reply.calls):
        # pydantic-ai would keep the refusal and drop all the rest.
        message["content"] = f"{reply.text}\n\n{reply.refusal}".strip()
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
        "usage": _standard_usage(body, reply),
        "choices": [
            {
                "index": 0,
                "message": message,
                "finish_reason": finish_reason,
                "native_finish_reason": choice.get("native_finish_reason"),
            }
        ],
    }


def _standard_usage(body: JsonObject, reply: ParsedReply) -> JsonObject | None:
    used = reply.usage
    if not used or not used.total_tokens:  # a server that does not count may send zeros
        return None
    return {
        **body["usage"],
        "prompt_tokens": used.input_tokens,
        "completion_tokens": used.output_tokens,
        "total_tokens": used.total_tokens,
    }


def _standard_message(message: JsonObject, reply: ParsedReply, calls: list[ChatCall]) -> JsonObject:
    standard = message | {
        "role": "assistant",
        "annotations": None,
        "function_call": None,
        "tool_calls": [_standard_call(call) for call in calls],
        "refusal": reply.refusal or None,
    }
    if isinstance(message.get("content"), list):
        standard["content"] = reply.text
    # pydantic-ai sends reasoning back in the field that it came in, so the server's choice stays.
    if message.get("reasoning") or not message.get("reasoning_content"):
        standard["reasoning"] = reply.reasoning or None
    return standard


def _standard_call(call: ChatCall) -> JsonObject:
    name = _HARMONY_MARKS.sub("", call.name)
    return {
        "id": call.id or new_call_id(),
        "type": "function",
        "function": {"name": name, "arguments": _encoded_once(call.arguments or "{}")},
        "extra_content": call.extra_content,
    }


def _encoded_once(arguments: str) -> str:
    """Undo the second JSON encoding that some servers give a call's arguments."""
    with suppress(ValueError, RecursionError):
        decoded = json.loads(arguments)
        if isinstance(decoded, str) and decoded.lstrip().startswith("{"):
            return decoded
    return arguments
