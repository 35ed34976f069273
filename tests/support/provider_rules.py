"""What OpenAI and Anthropic answer with a 400, by their docs and the errors that users report."""

import json
import re

from jsonschema import Draft202012Validator

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
# Models that are older than structured output.
BEFORE_SCHEMAS = re.compile(r"gpt-3|gpt-4(-|$)|gpt-4o-2024-05|claude-3|claude-\w+-4-(0|20)")
COMBINATORS = {"anyOf", "oneOf", "allOf"}


class Invalid(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


def rejection_reason(request):
    """Why the provider would reject the request, or None."""
    rules = {"completions": _chat, "responses": _responses, "messages": _messages}
    try:
        rules[request.format](request.body, request.headers)
    except Invalid as problem:
        return str(problem)
    return None


def _objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _objects(each)


def _tool(name, schema):
    require(NAME.fullmatch(name), f"the tool name {name!r} does not match the pattern")
    require(schema.get("type") == "object", "a schema must have type 'object'")
    require(not COMBINATORS & schema.keys(), "no oneOf, allOf, or anyOf at the top level")
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    require(meta.is_valid(schema), "a schema must match JSON Schema draft 2020-12")


def _openai_tool(function):
    schema = function["parameters"]
    _tool(function["name"], schema)
    require(not {"enum", "not"} & schema.keys(), "no enum or not at the top level")
    require("properties" in schema, "object schema missing properties")
    for each in _objects(schema):
        require(each.get("type") != "array" or "items" in each, "array schema missing items")


def _openai_call(function):
    require(NAME.fullmatch(function["name"]), "a call's name does not match the pattern")
    require(isinstance(function["arguments"], str), "arguments must be a string")
    try:
        json.loads(function["arguments"])
    except ValueError:
        raise Invalid("arguments must be JSON") from None


def _strict_schema(schema, *, all_required):
    require(schema.get("type") == "object", "the root of an output schema must be an object")
    require("anyOf" not in schema, "no anyOf at the root of an output schema")
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    require(meta.is_valid(schema), "an output schema must be a JSON Schema")
    for each in _objects(schema):
        if each.get("type") == "object":
            require(each.get("additionalProperties") is False, "additionalProperties must be false")
            optional = each.get("properties", {}).keys() - set(each.get("required", []))
            require(not (all_required and optional), "every property must be required")


def _openai_output(model, kind, fields):
    """`fields` are those of the format: beside `type` in Responses, and under it in Chat."""
    require(kind in ("text", "json_object", "json_schema"), "an unknown type of output format")
    if kind != "json_schema":
        return
    require(not BEFORE_SCHEMAS.match(model), "'json_schema' is not supported with this model")
    require(fields.keys() <= {"name", "description", "schema", "strict"}, "an unknown parameter")
    require(NAME.fullmatch(fields.get("name", "")), "the format's name does not match the pattern")
    require(isinstance(fields.get("schema"), dict), "the format needs a schema")
    require(fields.get("strict") in (True, False, None), "strict must be a boolean")
    if fields.get("strict"):
        _strict_schema(fields["schema"], all_required=True)


def _anthropic_output(model, config):
    require(config.keys() <= {"effort", "format", "task_budget"}, "extra inputs in output_config")
    output = config.get("format")
    if output:
        require(not BEFORE_SCHEMAS.match(model), "this model does not support an output format")
        require(output.keys() == {"type", "schema"}, "a format has only a type and a schema")
        require(output["type"] == "json_schema", "the format's type must be json_schema")
        _strict_schema(output["schema"], all_required=False)


def _pairs(calls, results):
    require(all(calls) and len(set(calls)) == len(calls), "the ids of calls must be unique")
    require(sorted(calls) == sorted(results), "each call must have one result")


def _chat(body, headers):
    output = body.get("response_format") or {"type": "text"}
    require(output.keys() <= {"type", "json_schema"}, "an unknown parameter in response_format")
    _openai_output(body["model"], output.get("type"), output.get("json_schema", {}))
    require(body.get("stream") or not body.get("stream_options"), "stream_options needs stream")
    require(body.get("tools") != [], "tools must not be empty")
    for tool in body.get("tools", []):
        _openai_tool(tool["function"])
    calls, results, previous = [], [], None
    for message in body["messages"]:
        role = message["role"]
        # The chat templates of Gemma and Mistral insist on this.
        require(role == "tool" or role != previous, "roles must alternate")
        previous = role
        if role == "assistant":
            require(message.get("content") or message.get("tool_calls"), "an empty message")
        if role == "tool":
            results.append(message["tool_call_id"])
        for call in message.get("tool_calls", []):
            _openai_call(call["function"])
            calls.append(call["id"])
    _pairs(calls, results)


def _responses(body, headers):
    require("response_format" not in body, "response_format has moved to text.format")
    output = dict((body.get("text") or {}).get("format") or {"type": "text"})
    _openai_output(body["model"], output.pop("type", None), output)
    for tool in body.get("tools", []):
        for each in tool["tools"] if tool["type"] == "namespace" else [tool]:
            if each["type"] == "function":
                _openai_tool(each)
    items = [] if isinstance(body["input"], str) else body["input"]
    calls = [item for item in items if item.get("type") == "function_call"]
    results = [item for item in items if item.get("type") == "function_call_output"]
    for call in calls:
        _openai_call(call)
    _pairs([call["call_id"] for call in calls], [result["call_id"] for result in results])


def _messages(body, headers):
    require("response_format" not in body, "response_format: extra inputs are not permitted")
    _anthropic_output(body["model"], body.get("output_config") or {})
    if headers["anthropic-version"] >= "2026-10-21":
        require("temperature" not in body, "this version of the API takes no temperature")
    for tool in body.get("tools", []):
        if tool.get("type", "custom") != "custom":
            continue  # Anthropic's own, which have no schema
        _tool(tool["name"], tool["input_schema"])
        names = tool["input_schema"].get("properties", {})
        require(all(map(PROPERTY.fullmatch, names)), "property keys should match the pattern")
    marks = [each for each in _objects(body) if "cache_control" in each]
    require(len(marks) <= 4, "at most 4 blocks may have cache_control")
    calls, results = [], []
    for message in body["messages"]:
        require(message["content"], "all messages must have non-empty content")
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "text":
                require(block["text"].strip(), "text blocks must contain non-whitespace text")
            if block["type"] == "thinking":
                require(block.get("signature"), "a thinking block needs its signature")
            if block["type"] == "tool_use":
                require(NAME.fullmatch(block["name"]), "a call's name does not match the pattern")
                require(isinstance(block["input"], dict), "input must be an object")
                calls.append(block["id"])
            if block["type"] == "tool_result":
                results.append(block["tool_use_id"])
                if block.get("is_error"):
                    require(block["content"], "content cannot be empty if is_error is true")
                    inner = [each for each in _objects(block) if each.get("type") == "image"]
                    require(not inner, "all content must be text if is_error is true")
    _pairs(calls, results)
