"""What the providers answer with a 400, by their docs and the errors that users report."""

import base64
import json
import re

from jsonschema import Draft202012Validator

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
# Models that are older than structured output.
BEFORE_SCHEMAS = re.compile(r"gpt-3|gpt-4(-|$)|gpt-4o-2024-05|claude-3|claude-\w+-4-(0|20)")
COMBINATORS = {"anyOf", "oneOf", "allOf"}
# These groups of models follow pydantic-ai's profiles, whose authors tried them on the real APIs.
GPT_REASONS_BY_DEFAULT = re.compile(r"gpt-(5\.[5-9]|6)")
GPT_REASONS_ON_REQUEST = re.compile(r"gpt-5\.[1-4]")
GPT_ALWAYS_REASONS = re.compile(r"gpt-6(\.\d)?-astra|gpt-6\.\d-sol")
GPT_WITH_MAX_EFFORT = re.compile(r"gpt-(5\.[6-9]|6)")
CLAUDE_ADAPTIVE_ONLY = re.compile(r"claude-(\w+-5|opus-4-[78])")
CLAUDE_BUDGET_ONLY = re.compile(r"claude-\w+-4-[015]")
CLAUDE_CANNOT_DISABLE_THINKING = re.compile(r"claude-(fable|mythos|(opus|sonnet)-5-5)")
CLAUDE_CANNOT_BE_FORCED = re.compile(r"claude-((fable|mythos)-5-\d|(opus|sonnet)-5-5)")
# The chat templates of these models need the user's message first. OpenAI and Anthropic accept the
# model's message first, and so does Google if that message is only text.
USER_SPEAKS_FIRST = re.compile(r"gemma|mistral", re.IGNORECASE)
MIN_THINKING_BUDGET = 1024
SIGNATURE = b"signed by Gemini"
# Google's docs give these two signatures for a call that the model did not make.
SKIP_SIGNATURES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
GEMINI_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
GEMINI_FIELDS = {
    *("contents", "systemInstruction", "tools", "toolConfig", "generationConfig"),
    *("safetySettings", "cachedContent", "serviceTier", "store", "labels", "model"),
}
GEMINI_WITHOUT_MINIMAL = re.compile(r"gemini-(3\.1-pro|3\.[78]|4)")


class Invalid(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


def rejection_reason(request):
    """Why the provider would reject the request, or None."""
    rules = {"completions": _chat, "responses": _responses, "messages": _messages}
    try:
        if request.format == "gemini":
            _gemini(request.body, request.headers, request.model)
        else:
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


def _openai_reasoning(body, effort):
    model = body["model"]
    is_new = GPT_WITH_MAX_EFFORT.match(model)
    lacks = {"minimal"} if is_new else {"max"} if model.startswith("gpt-") else set()
    if GPT_ALWAYS_REASONS.match(model):
        lacks.add("none")
    require(effort not in lacks, f"Unsupported value: {effort!r} is not supported with this model")
    is_asked = GPT_REASONS_ON_REQUEST.match(model) and effort
    if (GPT_REASONS_BY_DEFAULT.match(model) or is_asked) and effort != "none":
        require(body.get("temperature") in (None, 1), "Unsupported parameter: 'temperature'")


def _chat_reasoning(body):
    model, effort = body["model"], body.get("reasoning_effort")
    _openai_reasoning(body, effort)
    if not model.startswith(("gpt-5", "gpt-6")):
        return
    require(effort != "max", "Unsupported value: 'reasoning_effort' does not support 'max'")
    require("max_tokens" not in body, "'max_tokens' is not supported: use 'max_completion_tokens'")
    reasons = GPT_WITH_MAX_EFFORT.match(model) or (effort and re.match(r"gpt-5\.[45]", model))
    has_functions = any(tool["type"] == "function" for tool in body.get("tools", []))
    require(
        not (reasons and has_functions) or effort == "none",
        f"Function tools with reasoning_effort are not supported for {model} in "
        "/v1/chat/completions. To use function tools, use /v1/responses or set "
        "reasoning_effort to 'none'.",
    )


def _anthropic_thinking(body):
    model, thinking = body["model"], body.get("thinking") or {}
    kind = thinking.get("type")
    if CLAUDE_ADAPTIVE_ONLY.match(model):
        for name in ("temperature", "top_p", "top_k"):
            require(name not in body, f"`{name}` is deprecated for this model")
        require(kind != "enabled", '"thinking.type.enabled" is not supported for this model')
    if CLAUDE_BUDGET_ONLY.match(model):
        require(kind != "adaptive", "adaptive thinking is not supported on this model")
    if CLAUDE_CANNOT_DISABLE_THINKING.match(model):
        require(kind != "disabled", '"thinking.type.disabled" is not supported for this model')
    if kind in ("enabled", "adaptive"):
        require(body.get("temperature", 1) == 1, "`temperature` may only be 1 with thinking")
    if kind == "enabled":
        budget = thinking["budget_tokens"]
        require(budget >= MIN_THINKING_BUDGET, "budget_tokens must be at least 1024")
        require(body["max_tokens"] > budget, "`max_tokens` must be greater than `budget_tokens`")
    if kind == "enabled" or CLAUDE_CANNOT_BE_FORCED.match(model):
        choice = (body.get("tool_choice") or {}).get("type")
        require(choice not in ("any", "tool"), "tool_choice may not force the use of a tool")


def _pairs(calls, results):
    require(all(calls) and len(set(calls)) == len(calls), "the ids of calls must be unique")
    require(sorted(calls) == sorted(results), "each call must have one result")


def _chat(body, headers):
    output = body.get("response_format") or {"type": "text"}
    require(output.keys() <= {"type", "json_schema"}, "an unknown parameter in response_format")
    _openai_output(body["model"], output.get("type"), output.get("json_schema", {}))
    require(body.get("stream") or not body.get("stream_options"), "stream_options needs stream")
    require(body.get("tools") != [], "tools must not be empty")
    _chat_reasoning(body)
    for tool in body.get("tools", []):
        _openai_tool(tool["function"])
    calls, results, previous = [], [], None
    first = next((it["role"] for it in body["messages"] if it["role"] != "system"), None)
    if USER_SPEAKS_FIRST.search(body["model"]):
        require(first == "user", "Conversation roles must alternate user/assistant/user/...")
    for message in body["messages"]:
        role = message["role"]
        # The chat templates of Gemma and Mistral insist that roles alternate.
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
    _openai_reasoning(body, (body.get("reasoning") or {}).get("effort"))
    items = [] if isinstance(body["input"], str) else body["input"]
    for owner in (body, *items):  # an item such as `additional_tools` has tools too
        for tool in owner.get("tools") or []:
            _responses_tool(tool)
    for kind in ("function_call", "custom_tool_call"):
        calls = [item for item in items if item.get("type") == kind]
        results = [item for item in items if item.get("type") == f"{kind}_output"]
        for call in calls:
            if kind == "function_call":
                _openai_call(call)
            else:
                require(isinstance(call["input"], str), "a custom call's input must be a string")
        _pairs([call["call_id"] for call in calls], [result["call_id"] for result in results])


def _responses_tool(tool):
    if tool["type"] == "namespace":
        for each in tool["tools"]:
            _responses_tool(each)
    elif tool["type"] == "function":
        _openai_tool(tool)
    elif tool["type"] == "custom":
        require(NAME.fullmatch(tool["name"]), "a tool's name does not match the pattern")


def _messages(body, headers):
    require("response_format" not in body, "response_format: extra inputs are not permitted")
    _anthropic_output(body["model"], body.get("output_config") or {})
    _anthropic_thinking(body)
    if headers["anthropic-version"] >= "2026-10-21":
        require("temperature" not in body, "this version of the API takes no temperature")
    for tool in body.get("tools", []):
        if tool.get("type", "custom") != "custom":
            continue  # Anthropic's own tools have no schema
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


def _camel(fields):
    """Google takes each field in either spelling, but only once."""
    renamed = {re.sub("_(.)", lambda at: at[1].upper(), key): fields[key] for key in fields}
    require(len(renamed) == len(fields), "a field is set twice")
    return renamed


def _gemini(body, headers, model):
    require(headers.get("x-goog-api-key"), "API key not valid")
    body = _camel(body)
    require(body.keys() <= GEMINI_FIELDS, f"Unknown name {body.keys() - GEMINI_FIELDS}")
    require(body.get("contents"), "contents is not specified")
    tools = [_camel(tool) for tool in body.get("tools") or []]
    require(all(tools), "required one_of 'tool_type' must have one initialized field")
    functions = [_camel(each) for tool in tools for each in tool.get("functionDeclarations", [])]
    names = [function["name"] for function in functions]
    require(all(map(GEMINI_NAME.fullmatch, names)), "Invalid function name")
    require(len(set(names)) == len(names), "Duplicate function declaration found")
    for function in functions:
        require(not {"parameters", "parametersJsonSchema"} <= function.keys(), "two schemas")
    calling = _camel(body.get("toolConfig") or {}).get("functionCallingConfig")
    require(functions or not calling, "Function calling config is set without declarations")
    config = _camel(body.get("generationConfig") or {})
    _gemini_thinking(model, _camel(config.get("thinkingConfig") or {}))
    _gemini_turns(model, body["contents"])


def _gemini_thinking(model, config):
    level, budget = config.get("thinkingLevel", "").upper(), config.get("thinkingBudget")
    require(not level or budget is None, "only one of thinking budget and level can be set")
    require(not (level and model.startswith("gemini-2")), "Thinking level is not supported")
    require(level in ("", "MINIMAL", "LOW", "MEDIUM", "HIGH"), f"Invalid thinking level {level}")
    require(level != "MINIMAL" or not GEMINI_WITHOUT_MINIMAL.match(model), "MINIMAL is unsupported")
    require(budget != 0 or "-pro" not in model, "This model only works in thinking mode")


def _gemini_turns(model, contents):
    calls, signatures = [], []  # of the reply before, and of each step since the user last spoke
    if contents[0].get("role") == "model":
        is_text = all("text" in part for part in contents[0].get("parts") or [])
        require(is_text and contents[1:], "a function call turn must come after a user turn")
    for content in contents:
        require(content.get("role", "user") in ("user", "model"), "Please use a valid role")
        require(content.get("parts"), "contents.parts must not be empty")
        parts = [_camel(part) for part in content["parts"]]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        require(len(results) == len(calls), "each function call must have one function response")
        for result in results:
            require(result.get("name"), "function_response.name: Name cannot be empty")
            require(isinstance(result.get("response"), dict), "response must be an object")
        calls = [part for part in parts if "functionCall" in part]
        signatures += [part.get("thoughtSignature") for part in calls[:1]]
        if content.get("role") != "model" and not results:
            signatures = []
    require(not calls, "each function call must have one function response")
    known = [SIGNATURE, *(text.encode() for text in SKIP_SIGNATURES)]
    valid = [*SKIP_SIGNATURES, *(base64.b64encode(each).decode() for each in known)]
    if not model.startswith("gemini-2"):
        require(all(signatures), "Function call is missing a thought_signature")
    require(all(each in valid for each in signatures if each), "Corrupted thought signature")
