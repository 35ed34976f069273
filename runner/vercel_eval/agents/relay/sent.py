"""Reads from a request, in each protocol, the texts that the program sends to the model.

What stands under the model's own role is left out. Programs rewrite the model's replies as they
send them back, so nothing but the role tells who wrote a text.
"""

from collections.abc import Iterable, Iterator

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.replies import lenient
from vercel_eval.records.types.sent import SentKind, SentText, plain_text

_KINDS_BY_ROLE: dict[str, SentKind] = {
    "system": "system",
    "developer": "system",
    "tool": "result",
    "function": "result",
}
# The fields in which a part of a message holds text or further parts. Images and PDFs have others.
_TEXT_FIELDS = ("title", "context", "text", "source", "content", "stdout", "stderr")


def chat_texts(request: JsonObject) -> Iterator[SentText]:
    for message in lenient.mappings(request.get("messages")):
        yield from _message(message)
    yield from _tools(request.get("tools"))
    yield from _tools(request.get("functions"))
    yield from _tools([request.get("response_format")])


def responses_texts(request: JsonObject) -> Iterator[SentText]:
    yield from _each("system", request.get("instructions"))
    if isinstance(request.get("input"), str):
        yield SentText("injected", request["input"])
    for item in lenient.mappings(request.get("input")):
        kind = lenient.string(item.get("type"))
        yield from _tools(item.get("tools"))
        if kind.endswith("_output"):
            yield _result(item.get("output"))
        elif kind != "reasoning" and not kind.endswith("_call"):
            yield from _message(item)
    yield from _tools(request.get("tools"))
    yield from _tools([lenient.mapping(request.get("text")).get("format")])


def messages_texts(request: JsonObject) -> Iterator[SentText]:
    yield from _each("system", request.get("system"))
    for message in lenient.mappings(request.get("messages")):
        yield from _message(message)
    yield from _tools(request.get("tools"))
    yield from _tools([lenient.mapping(request.get("output_config")).get("format")])


def gemini_texts(request: JsonObject) -> Iterator[SentText]:
    yield from _each("system", lenient.mapping(request.get("systemInstruction")).get("parts"))
    for content in lenient.mappings(request.get("contents")):
        if content.get("role") == "model":
            continue
        for part in lenient.mappings(content.get("parts")):
            yield from _each("injected", part)
            response = lenient.mapping(
                lenient.mapping(part.get("functionResponse")).get("response")
            )
            is_wrapped = response.keys() in ({"output"}, {"error"})  # by Google's convention
            yield SentText("result", plain_text([*response.values()] if is_wrapped else response))
    for tool in lenient.mappings(request.get("tools")):
        declared = tool.get("functionDeclarations")
        yield from _tools(declared if isinstance(declared, list) else [tool])
    config = lenient.mapping(request.get("generationConfig"))
    yield from _tools([config.get("responseSchema"), config.get("responseJsonSchema")])


def _message(message: JsonObject) -> Iterator[SentText]:
    role, content = lenient.string(message.get("role")), message.get("content")
    if role == "assistant":
        return
    kind = _KINDS_BY_ROLE.get(role, "injected")
    if kind == "result":
        yield _result(content)
        return
    for part in content if isinstance(content, list) else [content]:
        if lenient.mapping(part).get("type") == "tool_result":
            yield _result(part)
        else:
            yield from _each(kind, part)


def _result(content: Json) -> SentText:
    return SentText("result", "\n".join(_texts(content)))


def _each(kind: SentKind, content: Json) -> Iterable[SentText]:
    return (SentText(kind, text) for text in _texts(content))


def _tools(definitions: Json) -> Iterable[SentText]:
    return (SentText("tool", plain_text(each)) for each in lenient.mappings(definitions))


def _texts(content: Json) -> Iterator[str]:
    """The texts in a string, a part or a list of parts, with those of attached documents."""
    pending = [content]  # without recursion, since a program chooses the depth
    while pending:
        part = pending.pop()
        if isinstance(part, str):
            yield part
        elif isinstance(part, list):
            pending += part[::-1]
        elif isinstance(part, dict):
            fields = (*_TEXT_FIELDS, "data") if part.get("type") == "text" else _TEXT_FIELDS
            pending += [part[name] for name in reversed(fields) if name in part]
