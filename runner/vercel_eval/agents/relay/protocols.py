"""The model APIs that the relay speaks: their requests, and which provider serves which."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vercel_eval.agents.relay import sent
from vercel_eval.agents.relay.gemini import short_name
from vercel_eval.agents.relay.options import ModelOptions
from vercel_eval.errors import Refusal
from vercel_eval.json_types import JsonObject
from vercel_eval.models.capabilities import chat_rejects_tools
from vercel_eval.models.http_clients import build_to_inspect
from vercel_eval.models.providers import provider_class
from vercel_eval.models.replies import lenient
from vercel_eval.models.replies.gemini import GeminiReader, call_keys
from vercel_eval.models.replies.readers import (
    ChatReader,
    MessagesReader,
    ReplyReader,
    ResponsesReader,
)
from vercel_eval.records.types.sent import SentText
from vercel_eval.spec.model import Model

_PROTOCOLS_BY_PROVIDER = {
    "anthropic": ("messages",),
    "google": ("gemini",),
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
    "computer_use_preview",
)
_MESSAGES_CLIENT_TOOLS = (
    "custom",
    "bash_2",
    "text_editor_2",
    "computer_2",
    "memory_2",
    "computer_toolset_2",
    "browser_toolset_2",
    "wait_2",
)
# A Gemini tool has no type, so it is known by its fields.
_GEMINI_CLIENT_TOOLS = ("functionDeclarations", "computerUse")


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
    tool_schemas: dict[str, JsonObject] = field(default_factory=dict)  # by the name of the tool
    sent: list[SentText] = field(default_factory=list)  # as the relay has passed the request on


@dataclass(frozen=True, kw_only=True)
class ApiProtocol:
    """What the relay must know of one model API."""

    title: str
    paths: tuple[str, ...]  # where it is served; {model} stands for the model's name
    read_history: Callable[[JsonObject], History]
    read_sent: Callable[[JsonObject], Iterable[SentText]]
    new_reader: Callable[[], ReplyReader]
    is_client_tool: Callable[[JsonObject], bool]  # it runs in the program, not at the provider
    with_options: Callable[[ModelOptions, JsonObject], JsonObject]
    # Token counts may follow the event that completes a reply. Then comes [DONE] or the end.
    has_late_usage: bool = False

    def paths_for(self, model: Model) -> list[str]:
        return [path.format(model=short_name(model.name)) for path in self.paths]


def path_for_model(path: str, model: Model) -> str:
    """Return `path` with `model` in place of the model that it names, if it names one."""
    return re.sub(r"(?<=/models/)[^/]+(?=:)", lambda _: short_name(model.name), path)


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
    if tool.get("type") in ("tool_search", "video_read"):
        return tool.get("execution") == "client"
    return tool.get("type") in _RESPONSES_CLIENT_TOOLS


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


def _gemini_history(request: JsonObject) -> History:
    history = History(has_tools=any(lenient.mappings(request.get("tools"))))
    last_calls = _GeminiCalls([])
    by_key: dict[str, CallResult] = {}
    for content in lenient.mappings(request.get("contents")):
        parts = lenient.mappings(content.get("parts"))
        texts = lenient.texts([part for part in parts if not part.get("thought")])
        if content.get("role") == "model":
            history.last_answer = "".join(texts)
            if calls := [part["functionCall"] for part in parts if part.get("functionCall")]:
                # A model may repeat a call, so only the latest calls are known by their keys.
                last_calls, by_key = _GeminiCalls(calls), {}
            continue
        history.user_texts += texts
        for answer in filter(None, (part.get("functionResponse") for part in parts)):
            result = _gemini_result(lenient.mapping(answer.get("response")))
            if answer.get("id"):
                history.results[str(answer["id"])] = result
            if key := last_calls.key_of(answer):
                by_key[key] = result
    history.results |= by_key
    return history


class _GeminiCalls:
    """The calls of one reply, which are matched with their answers in linear time."""

    def __init__(self, calls: list[JsonObject]) -> None:
        self._by_id: dict[str, str] = {}
        self._by_name: defaultdict[str, deque[str]] = defaultdict(deque)
        for key, call in zip(call_keys(calls), calls, strict=True):
            self._by_name[lenient.string(call.get("name"))].append(key)
            if call.get("id"):
                self._by_id[str(call["id"])] = key

    def key_of(self, answer: JsonObject) -> str | None:
        """The key of the call with the answer's id, or else of the next call with its name."""
        named = self._by_name[lenient.string(answer.get("name"))]
        in_order = named.popleft() if named else None
        return self._by_id.get(str(answer.get("id")), in_order)


def _gemini_result(response: JsonObject) -> CallResult:
    """By Google's convention a result is under `output` and a failure under `error`."""
    is_error = bool(response.get("error"))
    content = response["error"] if is_error else response.get("output", response or None)
    return CallResult(lenient.result_text(content), is_error)


PROTOCOLS = {
    "chat": ApiProtocol(
        title="Chat Completions",
        paths=("/v1/chat/completions",),
        read_history=_chat_history,
        read_sent=sent.chat_texts,
        new_reader=ChatReader,
        is_client_tool=lambda tool: tool.get("type") in ("function", "custom"),
        with_options=ModelOptions.chat,
        has_late_usage=True,
    ),
    "responses": ApiProtocol(
        title="Responses",
        paths=("/v1/responses",),
        read_history=_responses_history,
        read_sent=sent.responses_texts,
        new_reader=ResponsesReader,
        is_client_tool=_responses_is_client_tool,
        with_options=ModelOptions.responses,
    ),
    "messages": ApiProtocol(
        title="Anthropic Messages",
        paths=("/v1/messages",),
        read_history=_messages_history,
        read_sent=sent.messages_texts,
        new_reader=MessagesReader,
        is_client_tool=_messages_is_client_tool,
        with_options=ModelOptions.messages,
    ),
    "gemini": ApiProtocol(
        title="Gemini",
        paths=tuple(
            f"/{version}/models/{{model}}:{method}"
            for version in ("v1beta", "v1")  # Google's SDKs differ in their default
            for method in ("generateContent", "streamGenerateContent")
        ),
        read_history=_gemini_history,
        read_sent=sent.gemini_texts,
        new_reader=GeminiReader,
        is_client_tool=lambda tool: tool.keys() <= set(_GEMINI_CLIENT_TOOLS),
        with_options=ModelOptions.gemini,
        has_late_usage=True,
    ),
}


def served_protocols(model: Model) -> Sequence[str]:
    """Return the names of the protocols in which the relay can reach the model's provider."""
    if model.provider in _PROTOCOLS_BY_PROVIDER:
        return _PROTOCOLS_BY_PROVIDER[model.provider]
    from pydantic_ai.models.openai import OpenAIChatModel  # slow to import

    return ("chat",) if isinstance(build_to_inspect(model), OpenAIChatModel) else ()


def choose_protocol(model: Model, spoken: Sequence[str]) -> str:
    """Return a protocol that the provider serves and the program speaks, or raise `Refusal`.

    An empty `spoken` means that the program speaks all of them.
    """
    served = served_protocols(model)
    common = [name for name in spoken or served if name in served]
    if not common:
        raise Refusal(_mismatch_message(model, spoken, served))
    if model.provider == "openai" and len(common) > 1 and _needs_responses(model):
        return "responses"
    is_compatible_server = model.provider == "openai" and model.base_url
    if is_compatible_server and "chat" in common:  # few such servers have Responses
        return "chat"
    return common[0]


def _needs_responses(model: Model) -> bool:
    profile = provider_class(model).model_profile(model.name)
    return profile is not None and chat_rejects_tools(profile, model.reasoning)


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
