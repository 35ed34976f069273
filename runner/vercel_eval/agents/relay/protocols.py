"""The three model APIs that the relay speaks: their requests, and which provider serves which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.providers import build_model
from vercel_eval.models.replies import lenient
from vercel_eval.models.replies.readers import (
    ChatReader,
    MessagesReader,
    ReplyReader,
    ResponsesReader,
)
from vercel_eval.spec.model import Model

_PROTOCOLS_BY_PROVIDER = {
    "anthropic": ("messages",),
    "openai": ("responses", "chat"),
    "openai-chat": ("chat",),
    "openai-responses": ("responses",),
    "vercel": ("chat", "responses", "messages"),
    "litellm": ("chat", "responses", "messages"),
}
# The types of tool that run in the program. Anthropic's are prefixes, which a date completes.
_RESPONSES_CLIENT_TOOLS = (
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "computer",
)
_MESSAGES_CLIENT_TOOLS = ("custom", "bash_2", "text_editor_2", "computer_2", "memory_2")


class CallResult(NamedTuple):
    """The result of a tool call, as the program reports it to the model."""

    text: str
    is_error: bool = False


@dataclass
class History:
    """The conversation that a request carries."""

    user_texts: list[str] = field(default_factory=list)
    results: dict[str, CallResult] = field(default_factory=dict)  # by the id of the call
    last_answer: str = ""  # the text of the model's last reply
    has_tools: bool = False


@dataclass(frozen=True, kw_only=True)
class ApiProtocol:
    """What the relay must know of one model API."""

    title: str
    route: str  # below /v1
    read_history: Callable[[JsonObject], History]
    new_reader: Callable[[], ReplyReader]
    is_client_tool: Callable[[JsonObject], bool]  # it runs in the program, not at the provider
    # Returns the options that the spec sets on the model, as fields for the given request.
    model_options: Callable[[Model, JsonObject], JsonObject]
    has_end_mark: bool = False  # its stream ends with [DONE], and not with an event


def _chat_history(request: JsonObject) -> History:
    history = History(has_tools=bool(request.get("tools") or request.get("functions")))
    for message in lenient.mappings(request.get("messages")):
        content = message.get("content")
        match message.get("role"):
            case "user":
                history.user_texts += lenient.texts(content)
            case "assistant":
                history.last_answer = "".join(lenient.texts(content))
            case "tool":
                id = lenient.string(message.get("tool_call_id"))
                history.results[id] = CallResult(lenient.result_text(content))
            case "function":
                history.results[""] = CallResult(lenient.result_text(content))
    return history


def _chat_options(model: Model, request: JsonObject) -> JsonObject:
    options = _without_none(temperature=model.temperature, reasoning_effort=model.reasoning)
    if model.max_output_tokens is not None:
        names = [name for name in ("max_tokens", "max_completion_tokens") if name in request]
        options |= dict.fromkeys(names or ["max_completion_tokens"], model.max_output_tokens)
    if request.get("stream"):  # a stream has no token counts unless they are asked for
        options["stream_options"] = {"include_usage": True}
    return options


def is_unrequested_usage(request: JsonObject, event: JsonObject) -> bool:
    """Whether `event` holds only the token counts, which the program did not ask for."""
    asked = lenient.mapping(request.get("stream_options")).get("include_usage")
    return not asked and event.get("choices") == [] and bool(event.get("usage"))


def _responses_history(request: JsonObject) -> History:
    history = History(has_tools=bool(request.get("tools")))
    if isinstance(request.get("input"), str):
        history.user_texts.append(request["input"])
    for item in lenient.mappings(request.get("input")):
        history.has_tools |= bool(item.get("tools"))
        if item.get("role") == "user":
            history.user_texts += lenient.texts(item.get("content"))
        elif item.get("role") == "assistant":
            history.last_answer = "".join(lenient.texts(item.get("content")))
        elif lenient.string(item.get("type")).endswith("_output"):
            text = lenient.result_text(item.get("output"))
            id = lenient.string(item.get("call_id"))
            history.results[id] = CallResult(text, is_error=item.get("status") == "failed")
    return history


def _responses_is_client_tool(tool: JsonObject) -> bool:
    if tool.get("type") == "shell":
        return lenient.mapping(tool.get("environment")).get("type") in (None, "local")
    if tool.get("type") == "tool_search":
        return tool.get("execution") == "client"
    return tool.get("type") in _RESPONSES_CLIENT_TOOLS


def _responses_options(model: Model, request: JsonObject) -> JsonObject:
    options = _without_none(
        temperature=model.temperature, max_output_tokens=model.max_output_tokens
    )
    if model.reasoning:
        options["reasoning"] = lenient.mapping(request.get("reasoning")) | {
            "effort": model.reasoning
        }
    return options


def _messages_history(request: JsonObject) -> History:
    history = History(has_tools=bool(request.get("tools")))
    for message in lenient.mappings(request.get("messages")):
        content = message.get("content")
        if message.get("role") == "assistant":
            history.last_answer = "".join(lenient.texts(content))
            continue
        history.user_texts += lenient.texts(content)
        for block in lenient.mappings(content):
            if block.get("type") == "tool_result":
                text = lenient.result_text(block.get("content"))
                id = lenient.string(block.get("tool_use_id"))
                history.results[id] = CallResult(text, is_error=bool(block.get("is_error")))
    return history


def _messages_is_client_tool(tool: JsonObject) -> bool:
    return tool.get("type") is None or lenient.string(tool["type"]).startswith(
        _MESSAGES_CLIENT_TOOLS
    )


def _messages_options(model: Model, request: JsonObject) -> JsonObject:
    # The way to ask for reasoning differs from model to model, so that is left to the program.
    return _without_none(temperature=model.temperature, max_tokens=model.max_output_tokens)


def _without_none(**fields: Json) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


PROTOCOLS = {
    "chat": ApiProtocol(
        title="Chat Completions",
        route="chat/completions",
        read_history=_chat_history,
        new_reader=ChatReader,
        is_client_tool=lambda tool: tool.get("type") in ("function", "custom"),
        model_options=_chat_options,
        has_end_mark=True,
    ),
    "responses": ApiProtocol(
        title="Responses",
        route="responses",
        read_history=_responses_history,
        new_reader=ResponsesReader,
        is_client_tool=_responses_is_client_tool,
        model_options=_responses_options,
    ),
    "messages": ApiProtocol(
        title="Anthropic Messages",
        route="messages",
        read_history=_messages_history,
        new_reader=MessagesReader,
        is_client_tool=_messages_is_client_tool,
        model_options=_messages_options,
    ),
}


def served_protocols(model: Model) -> Sequence[str]:
    """Return the names of the protocols in which the relay can reach the model's provider."""
    if model.provider in _PROTOCOLS_BY_PROVIDER:
        return _PROTOCOLS_BY_PROVIDER[model.provider]
    from pydantic_ai.models.openai import OpenAIChatModel  # slow to import

    return ("chat",) if isinstance(build_model(model), OpenAIChatModel) else ()


def choose_protocol(model: Model, spoken: Sequence[str]) -> str:
    """Return a protocol that the provider serves and the program speaks, or raise `Refusal`.

    An empty `spoken` means that the program speaks all of them.
    """
    served = served_protocols(model)
    common = [name for name in spoken or served if name in served]
    if not common:
        raise Refusal(_mismatch_message(model, spoken, served))
    is_compatible_server = model.provider == "openai" and model.base_url
    if is_compatible_server and "chat" in common:  # few such servers have Responses
        return "chat"
    return common[0]


def _mismatch_message(model: Model, spoken: Sequence[str], served: Sequence[str]) -> str:
    advice = "a gateway can translate, as with `vercel:MAKER/MODEL`"
    if not served:
        return f"the relay knows no protocol of the provider `{model.provider}`; {advice}"
    return (
        f"the program speaks {_titles(spoken)}, and the provider `{model.provider}` "
        f"serves {_titles(served)}; {advice}"
    )


def _titles(protocols: Sequence[str]) -> str:
    return " or ".join(PROTOCOLS[name].title for name in protocols)
