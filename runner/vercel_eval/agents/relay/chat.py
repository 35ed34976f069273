"""OpenAI's Chat Completions, which most other servers speak too."""

from dataclasses import dataclass

from pydantic_ai.usage import RequestUsage

from vercel_eval.agents.relay import wire
from vercel_eval.agents.relay.wire import (
    ApiProtocol,
    CallResult,
    History,
    ParsedReply,
    ReplyReader,
    RequestedCall,
)
from vercel_eval.json_types import JsonObject
from vercel_eval.models.replies.reply import BROKEN_OFF
from vercel_eval.spec.model import Model


def _history(request: JsonObject) -> History:
    history = History(has_tools=bool(request.get("tools") or request.get("functions")))
    for message in wire.mappings(request.get("messages")):
        content = message.get("content")
        match message.get("role"):
            case "user":
                history.user_texts += wire.texts(content)
            case "assistant":
                history.last_answer = "".join(wire.texts(content))
            case "tool":
                id = wire.string(message.get("tool_call_id"))
                history.outcomes[id] = CallResult(wire.result_text(content))
            case "function":
                history.outcomes[""] = CallResult(wire.result_text(content))
    return history


@dataclass
class _GrowingCall:
    id: str = ""
    name: str = ""
    arguments: str = ""


class _ChatReader(ReplyReader):
    def __init__(self) -> None:
        self._said = ParsedReply()
        self._calls: list[_GrowingCall] = []
        self._by_index: dict[int, _GrowingCall] = {}

    def add_event(self, event: JsonObject) -> None:
        self._add(event, "delta")

    def add_body(self, body: JsonObject) -> None:
        self._add(body, "message")
        self.is_complete = bool(wire.mappings(body.get("choices"))) and not self.error

    def said(self) -> ParsedReply:
        self._said.calls = [
            RequestedCall(call.id, call.name, wire.arguments(call.arguments))
            for call in self._calls
        ]
        return self._said

    def _add(self, chunk: JsonObject, key: str) -> None:
        said = self._said
        if chunk.get("error"):
            self.error = wire.error_text(chunk["error"])
        said.served_as = wire.string(chunk.get("model")) or said.served_as
        if chunk.get("usage"):
            said.usage = _usage(wire.mapping(chunk["usage"]))
        for choice in wire.mappings(chunk.get("choices")):
            self._add_message(wire.mapping(choice.get(key)), is_whole=key == "message")
            said.stop_reason = wire.string(choice.get("finish_reason")) or said.stop_reason
        if said.stop_reason.lower() in BROKEN_OFF and not self.error:
            self.error = f"the reply was not complete (stop reason: {said.stop_reason})"
        self.is_complete = bool(said.stop_reason) and not self.error

    def _add_message(self, message: JsonObject, *, is_whole: bool) -> None:
        said = self._said
        said.text += "".join(wire.texts(message.get("content")))
        said.reasoning += wire.string(message.get("reasoning_content") or message.get("reasoning"))
        said.refusal += wire.string(message.get("refusal"))
        pieces = wire.mappings(message.get("tool_calls"))
        if message.get("function_call"):  # the older form, with one call and no id
            pieces.append({"function": message["function_call"]})
        for piece in pieces:
            self._add_to_call(piece, is_whole=is_whole)

    def _add_to_call(self, piece: JsonObject, *, is_whole: bool) -> None:
        index = wire.count(piece.get("index"))
        id = wire.string(piece.get("id"))
        call = self._by_index.get(index)
        # Some servers give every call the index 0, and only a new id shows where one ends.
        if call is None or is_whole or (id and call.id and id != call.id):
            call = self._by_index[index] = _GrowingCall()
            self._calls.append(call)
        function = wire.mapping(piece.get("function") or piece.get("custom"))
        call.id = call.id or id
        call.name = call.name or wire.string(function.get("name"))
        call.arguments += wire.result_text(function.get("arguments", function.get("input")))


def _usage(usage: JsonObject) -> RequestUsage:
    details = wire.mapping(usage.get("prompt_tokens_details"))
    return RequestUsage(
        input_tokens=wire.count(usage.get("prompt_tokens")),
        output_tokens=wire.count(usage.get("completion_tokens")),
        cache_read_tokens=wire.count(details.get("cached_tokens")),
    )


def _options(model: Model, request: JsonObject) -> JsonObject:
    options = wire.given(temperature=model.temperature, reasoning_effort=model.reasoning)
    if model.max_output_tokens is not None:
        names = [name for name in ("max_tokens", "max_completion_tokens") if name in request]
        options |= dict.fromkeys(names or ["max_completion_tokens"], model.max_output_tokens)
    if request.get("stream"):  # a stream has no token counts unless they are asked for
        options["stream_options"] = {"include_usage": True}
    return options


def is_unasked_usage(request: JsonObject, event: JsonObject) -> bool:
    """Whether `event` holds only the token counts, which the program did not ask for."""
    asked = wire.mapping(request.get("stream_options")).get("include_usage")
    return not asked and event.get("choices") == [] and bool(event.get("usage"))


CHAT = ApiProtocol(
    route="chat/completions",
    history=_history,
    reader=_ChatReader,
    runs_in_program=lambda tool: tool.get("type") in ("function", "custom"),
    options=_options,
    has_end_mark=True,
)
