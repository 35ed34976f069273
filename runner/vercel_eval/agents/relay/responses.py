"""OpenAI's Responses."""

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

_PROGRAMS_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
_ARGUMENTS = ("arguments", "input", "action", "operation")  # each kind of call has its own key


def _history(request: JsonObject) -> History:
    history = History(has_tools=bool(request.get("tools")))
    if isinstance(request.get("input"), str):
        history.user_texts.append(request["input"])
    for item in wire.mappings(request.get("input")):
        history.has_tools |= bool(item.get("tools"))
        if item.get("role") == "user":
            history.user_texts += wire.texts(item.get("content"))
        elif item.get("role") == "assistant":
            history.last_answer = "".join(wire.texts(item.get("content")))
        elif wire.string(item.get("type")).endswith("_output"):
            text = wire.result_text(item.get("output"))
            id = wire.string(item.get("call_id"))
            history.outcomes[id] = CallResult(text, is_error=item.get("status") == "failed")
    return history


class _ResponsesReader(ReplyReader):
    def __init__(self) -> None:
        self._response: JsonObject = {}
        self._items: list[JsonObject] = []

    def add_event(self, event: JsonObject) -> None:
        match event.get("type"):
            case "response.output_item.done":
                self._items.append(wire.mapping(event.get("item")))
            case "response.completed" | "response.incomplete" | "response.failed":
                self.add_body({"output": []} | wire.mapping(event.get("response")))
            case "error":
                self.error = wire.error_text(event.get("error") or event)

    def add_body(self, body: JsonObject) -> None:
        self._response = body
        self._items = self._items or wire.mappings(body.get("output"))
        if body.get("error") or body.get("status") == "failed":
            self.error = wire.error_text(body.get("error") or "the response failed")
        self.is_complete = "output" in body and not self.error

    def said(self) -> ParsedReply:
        response = self._response
        cause = wire.mapping(response.get("incomplete_details")).get("reason")
        said = ParsedReply(
            stop_reason=wire.string(cause or response.get("status")),
            served_as=wire.string(response.get("model")) or None,
            usage=_usage(wire.mapping(response["usage"])) if response.get("usage") else None,
        )
        for item in self._items:
            _add_item(said, item)
        return said


def _add_item(said: ParsedReply, item: JsonObject) -> None:
    kind = wire.string(item.get("type"))
    if kind == "message":
        said.text += "".join(wire.texts(item.get("content")))
        for part in wire.mappings(item.get("content")):
            said.refusal += wire.string(part.get("refusal"))
    elif kind == "reasoning":
        said.reasoning += "\n\n".join(wire.texts(item.get("content") or item.get("summary")))
    elif kind.endswith("_call"):
        name = wire.string(item.get("name")) or kind.removesuffix("_call")
        given = next((item[key] for key in _ARGUMENTS if key in item), None)
        said.calls.append(
            RequestedCall(wire.string(item.get("call_id")), name, wire.arguments(given))
        )


def _usage(usage: JsonObject) -> RequestUsage:
    details = wire.mapping(usage.get("input_tokens_details"))
    return RequestUsage(
        input_tokens=wire.count(usage.get("input_tokens")),
        output_tokens=wire.count(usage.get("output_tokens")),
        cache_read_tokens=wire.count(details.get("cached_tokens")),
        cache_write_tokens=wire.count(details.get("cache_write_tokens")),
    )


def _runs_in_program(tool: JsonObject) -> bool:
    if tool.get("type") == "shell":
        return wire.mapping(tool.get("environment")).get("type") in (None, "local")
    if tool.get("type") == "tool_search":
        return tool.get("execution") == "client"
    return tool.get("type") in _PROGRAMS_TOOLS


def _options(model: Model, request: JsonObject) -> JsonObject:
    options = wire.given(temperature=model.temperature, max_output_tokens=model.max_output_tokens)
    if model.reasoning:
        options["reasoning"] = wire.mapping(request.get("reasoning")) | {"effort": model.reasoning}
    return options


RESPONSES = ApiProtocol(
    route="responses",
    history=_history,
    reader=_ResponsesReader,
    runs_in_program=_runs_in_program,
    options=_options,
)
