"""Anthropic's Messages."""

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
from vercel_eval.spec.model import Model

_PROGRAMS_TOOLS = ("custom", "bash_2", "text_editor_2", "computer_2", "memory_2")  # then a date
_GROWING = ("text", "thinking", "partial_json")


def _history(request: JsonObject) -> History:
    history = History(has_tools=bool(request.get("tools")))
    for message in wire.mappings(request.get("messages")):
        content = message.get("content")
        if message.get("role") == "assistant":
            history.last_answer = "".join(wire.texts(content))
            continue
        history.user_texts += wire.texts(content)
        for block in wire.mappings(content):
            if block.get("type") == "tool_result":
                text = wire.result_text(block.get("content"))
                id = wire.string(block.get("tool_use_id"))
                history.outcomes[id] = CallResult(text, is_error=bool(block.get("is_error")))
    return history


class _MessagesReader(ReplyReader):
    def __init__(self) -> None:
        self._message: JsonObject = {}
        self._blocks: dict[int, JsonObject] = {}
        self._usage: JsonObject = {}

    def add_event(self, event: JsonObject) -> None:
        index = wire.count(event.get("index"))
        delta = wire.mapping(event.get("delta"))
        match event.get("type"):
            case "message_start":
                self._update(wire.mapping(event.get("message")))
            case "content_block_start":
                self._blocks[index] = wire.mapping(event.get("content_block"))
            case "content_block_delta":
                block = self._blocks.setdefault(index, {})
                for key in delta.keys() & _GROWING:
                    block[key] = wire.string(block.get(key)) + wire.string(delta[key])
            case "message_delta":
                self._update(delta | {"usage": event.get("usage")})
            case "message_stop":
                self.is_complete = True
            case "error":
                self.error = wire.error_text(event.get("error"))

    def add_body(self, body: JsonObject) -> None:
        self._update(body)
        self._blocks = dict(enumerate(wire.mappings(body.get("content"))))
        if body.get("error"):
            self.error = wire.error_text(body["error"])
        self.is_complete = "content" in body and not self.error

    def _update(self, fields: JsonObject) -> None:
        self._message |= fields
        # Each count is a total so far, and one that a later event leaves out still stands.
        counts = wire.mapping(fields.get("usage"))
        self._usage |= {name: value for name, value in counts.items() if value}

    def said(self) -> ParsedReply:
        message = self._message
        said = ParsedReply(
            stop_reason=wire.string(message.get("stop_reason")),
            refusal=wire.string(wire.mapping(message.get("stop_details")).get("explanation")),
            served_as=wire.string(message.get("model")) or None,
            usage=_usage(self._usage) if self._usage else None,
        )
        for block in self._blocks.values():
            said.text += wire.string(block.get("text"))
            said.reasoning += wire.string(block.get("thinking"))
            if wire.string(block.get("type")).endswith("tool_use"):
                args = wire.arguments(block.get("partial_json") or block.get("input"))
                name = wire.string(block.get("name"))
                said.calls.append(RequestedCall(wire.string(block.get("id")), name, args))
        return said


def _usage(usage: JsonObject) -> RequestUsage:
    read = wire.count(usage.get("cache_read_input_tokens"))
    written = wire.count(usage.get("cache_creation_input_tokens"))
    return RequestUsage(
        input_tokens=wire.count(usage.get("input_tokens")) + read + written,
        output_tokens=wire.count(usage.get("output_tokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def _runs_in_program(tool: JsonObject) -> bool:
    return tool.get("type") is None or wire.string(tool["type"]).startswith(_PROGRAMS_TOOLS)


def _options(model: Model, request: JsonObject) -> JsonObject:
    # The way to ask for reasoning differs from model to model, so that is left to the program.
    return wire.given(temperature=model.temperature, max_tokens=model.max_output_tokens)


MESSAGES = ApiProtocol(
    route="messages",
    history=_history,
    reader=_MessagesReader,
    runs_in_program=_runs_in_program,
    options=_options,
)
