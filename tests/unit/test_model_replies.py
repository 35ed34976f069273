"""Providers as they are: what their replies mean, and what they accept. They are stand-ins."""

import json
import socket

import pytest
from pydantic_ai.messages import BinaryContent, ModelRequest, ToolReturnPart
from pydantic_ai.tools import ToolDefinition

from providers import KEY, Raw, Say, bare_completion, failure, in_this_process
from vercel_eval.errors import Fault
from vercel_eval.models.client import ContextFull, check_access, connect, user_message
from vercel_eval.models.providers import build_model
from vercel_eval.models.settings import request_settings
from vercel_eval.spec.model import Model

pytestmark = pytest.mark.anyio

CLAUDE = "anthropic:claude-sonnet-5-6"
FORMATS = ["openai:local", "openai-responses:gpt-4o", CLAUDE]
QUESTION = [user_message("Where?", "Be brief.")]
TEXT = {"type": "string"}


@pytest.fixture
def providers(monkeypatch):
    with in_this_process(monkeypatch) as providers:
        for name in ("OPENAI", "ANTHROPIC", "OPENROUTER", "AI_GATEWAY"):
            monkeypatch.setenv(f"{name}_API_KEY", KEY)
        monkeypatch.setenv("VERCEL_EVAL_MODEL_PATIENCE", "0")
        yield providers


@pytest.fixture
def ask(providers):
    async def ask(*replies, tools=(), **options):
        """Gives the first reply, once the provider has accepted it back as history."""
        model = Model(**providers.model("model", *replies, "done", **options))
        async with connect(model) as client:
            reply = await client.ask(QUESTION, tools)
            results = [
                ToolReturnPart(call.tool_name, "ok", call.tool_call_id)
                for call in reply.message.tool_calls
            ]
            following = ModelRequest(results) if results else user_message("Sure?")
            await client.ask([*QUESTION, reply.message, following], tools)
        return reply

    return ask


@pytest.mark.parametrize("id", FORMATS)
@pytest.mark.parametrize(
    ("said", "answer"),
    [
        (Say("\n\nCusco", reasoning="Lima?"), "Cusco"),
        (Say("4711</think>Cusco", reasoning="Lima?"), "4711</think>Cusco"),
        (Say(reasoning="Lima?"), ""),
    ],
)
async def test_reasoning_is_kept_apart_in_each_format(ask, id, said, answer):
    reply = await ask(said, id=id)
    assert (reply.text, reply.reasoning) == (answer, "Lima?")


@pytest.mark.parametrize("id", FORMATS)
@pytest.mark.parametrize(
    ("said", "answer"), [("Lima?</think>Cusco", "Cusco"), ("<think>Lima?", "")]
)
async def test_tags_hold_reasoning_only_in_chat_completions(ask, id, said, answer):
    reply = await ask(Say(said), id=id)
    is_chat = not id.startswith(("anthropic", "openai-responses"))
    assert (reply.text, reply.reasoning) == ((answer, "Lima?") if is_chat else (said, ""))


@pytest.mark.parametrize(
    "message",
    [
        {"content": "Cusco", "reasoning": "Lima?"},
        {"content": "Cusco", "thinking": "Lima?"},
        {"content": "Cusco", "reasoning_details": [{"type": "reasoning.text", "text": "Lima?"}]},
        {"content": [{"type": "thinking", "thinking": [{"text": "Lima?"}]}, "Cusco"]},
        {"content": [{"type": "reasoning", "text": "Lima?"}, {"type": "text", "text": "Cusco"}]},
    ],
)
async def test_reasoning_in_other_fields(ask, message):
    reply = await ask(bare_completion(message))
    assert (reply.text, reply.reasoning) == ("Cusco", "Lima?")


async def test_a_part_of_an_unknown_type_is_not_the_answer(ask):
    parts = [{"type": "reasoning_text", "text": "Lima?"}, {"type": "text", "text": "Cusco"}]
    assert (await ask(bare_completion({"content": parts}))).text == "Cusco"


@pytest.mark.parametrize("calls", ['[{"name": "bash"}]', [{"id": "a", "function": "bash"}]])
async def test_a_call_that_cannot_be_read_is_no_final_answer(ask, calls):
    with pytest.raises(Fault, match="tool call that is not a JSON object"):
        await ask(bare_completion({"content": None, "tool_calls": calls}, "tool_calls"))


async def test_token_counts_may_be_text(ask):
    usage = {"prompt_tokens": "12", "completion_tokens": "3"}
    reply = await ask(bare_completion({"content": "Cusco"}, usage=usage))
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (12, 3)


async def test_a_cut_thought_that_is_repeated_as_content_is_no_answer(ask):
    message = {"content": "Lima?", "reasoning_content": "Lima?"}
    assert (await ask(bare_completion(message, "length"))).text == ""
    assert (await ask(bare_completion(message))).text == "Lima?"


@pytest.mark.parametrize("id", FORMATS)
async def test_a_refusal_is_the_answer(ask, providers, id):
    reply = await ask(Say(refusal="I cannot help."), id=id)
    assert reply.text == reply.refusal == "I cannot help."
    assert reply.stop_reason in ("content_filter", "refusal")
    assert "I cannot help." in providers.sent("model")


async def test_what_comes_with_a_refusal_is_kept(ask):
    reply = await ask(Say("Well.", reasoning="Risky.", refusal="No."))
    assert (reply.text, reply.reasoning) == ("Well.\n\nNo.", "Risky.")
    assert reply.stop_reason == "content_filter"
    reply = await ask(bare_completion({"content": [{"type": "refusal", "refusal": "No."}]}))
    assert reply.text == reply.refusal == "No."


def call(arguments, name="add", **rest):
    return {"function": {"name": name, "arguments": arguments}, **rest}


@pytest.mark.parametrize("id", ["openai:local", "ollama:local", "openrouter:a/b"])
async def test_calls_in_nonstandard_forms_are_read(ask, id):
    calls = [
        call({"a": 1}, id="same"),
        call(None, id="same"),
        call("", id=None, type=None),
        call(json.dumps('{"a": 1}'), id=7),
        call('{"a": 1}', "add<|channel|>commentary", id=""),
        call('{"a": 1}', "functions.add", type="tool_call"),
        {"name": "add", "arguments": {"a": 1}},
        {"function": {"name": "add"}},
    ]
    reply = await ask(bare_completion({"tool_calls": calls}, provider="Someone"), id=id)
    assert {each.tool_name for each in reply.message.tool_calls} == {"add"}
    given = [each.args_as_dict().get("a") for each in reply.message.tool_calls]
    assert given == [1, None, None, 1, 1, 1, 1, None]


@pytest.mark.parametrize(
    "message", [{"tool_calls": call("{}")}, {"function_call": call("{}")["function"]}]
)
async def test_a_lone_call_is_read(ask, message):
    reply = await ask(bare_completion(message))
    assert [each.tool_name for each in reply.message.tool_calls] == ["add"]


@pytest.mark.parametrize(
    "blank", [{"function_call": call("", "")["function"]}, {"tool_calls": [call(None, None)]}]
)
async def test_a_blank_call_is_no_call(ask, blank):
    reply = await ask(bare_completion({"content": "Cusco", **blank}))
    assert (reply.text, reply.message.tool_calls) == ("Cusco", [])


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
async def test_arguments_go_back_as_json(ask, providers, number):
    await ask(bare_completion({"tool_calls": [call(f'{{"a": {number}}}')]}))
    sent = providers.requests["model"][1].body["messages"][-2]["tool_calls"][0]["function"]
    assert json.loads(sent["arguments"]).keys() == {"INVALID_JSON"}


@pytest.mark.parametrize(
    ("rest", "tokens"),
    [
        ({"finish_reason": ""}, 0),
        ({"finish_reason": None, "id": 7, "object": "text_completion", "model": None}, 0),
        ({"created": 1.5, "system_fingerprint": 1, "usage": {}}, 0),
        ({"created": "today", "usage": {"prompt_tokens": 3, "completion_tokens": None}}, 3),
        ({"usage": {"input_tokens": 3, "output_tokens": 1}}, 3),
    ],
)
async def test_an_odd_envelope_is_no_obstacle(ask, rest, tokens):
    reply = await ask(bare_completion({"role": None, "content": "Cusco", "tool_calls": []}, **rest))
    assert (reply.text, reply.usage.prompt_tokens) == ("Cusco", tokens)
    assert bool(reply.message.usage.unmeasured_requests) == (tokens == 0)


@pytest.mark.parametrize("reason", ["length", "max_tokens", "MAX_TOKENS", "model_length"])
async def test_words_for_a_cut_reply(ask, reason):
    reply = await ask(bare_completion({"content": "Cus"}, reason))
    assert reply.cut_short and reply.stop_reason == reason


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (bare_completion({"content": "Cus"}, "error"), "given up"),
        (bare_completion({"content": "Cus"}, "abort"), "given up"),
        (bare_completion({}, None), "given up"),
        (bare_completion(None), "given up"),
        (Raw(body='{"error": {"code": 502, "message": "upstream"}}'), "given up.*upstream"),
        (Raw(body='{"error": {"code": 401, "message": "bad key"}}'), "rejected.*bad key"),
    ],
)
async def test_a_failure_under_status_200_is_no_answer(ask, reply, problem):
    with pytest.raises(Fault, match=problem):
        await ask(reply)


@pytest.mark.parametrize("id", FORMATS)
@pytest.mark.parametrize(
    "said",
    [Say(), Say("\n\n", [("no such.tool", {}), ("", {})]), Say("\ud83d", [("a", {"b": "\ud83d"})])],
)
async def test_what_goes_back_is_valid(ask, providers, id, said):
    reply = await ask(said, id=id)
    assert [each.tool_name for each in reply.message.tool_calls] == [name for name, _ in said.calls]
    assert len(providers.requests["model"]) == 2


async def test_an_id_is_never_used_twice_and_a_failed_result_is_valid(providers):
    picture = BinaryContent(b"hi", media_type="image/png")
    again = bare_completion({"tool_calls": [call("{}", id="call_0")]})
    for id, reply in (("openai:local", again), (CLAUDE, Say(calls=[("add", {})]))):
        messages = list(QUESTION)
        async with connect(Model(**providers.model("model", reply, id=id))) as client:
            for content in ("", " ", ["broken", picture], "last"):
                message = (await client.ask(messages)).message
                used = message.tool_calls[0].tool_call_id
                result = ToolReturnPart("add", content, used, outcome="failed")
                messages += [message, ModelRequest([result])]
        assert "broken" in providers.sent("model")


@pytest.mark.parametrize("id", FORMATS)
async def test_schemas_are_adapted(ask, providers, id):
    by_id = {"properties": {"id": TEXT, "kind": {"const": "id"}}, "required": ["id", "kind"]}
    by_name = {"properties": {"name": TEXT, "kind": {"const": "name"}}, "required": ["kind"]}
    alias = {"properties": {"alias": {"$ref": "#/oneOf/0/properties/id"}}}
    odd = {
        "pair": {"type": "array", "items": [TEXT, TEXT]},
        "items": {"type": "array"},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "$filter": TEXT,
    }
    schemas = [
        {"anyOf": [by_id, {"$ref": "#/$defs/name"}], "$defs": {"name": by_name}},
        {"type": "object", "allOf": [by_id, by_name], "not": {"required": ["x"]}},
        {"oneOf": [by_id, alias]},
        {"$ref": "#/definitions/a", "definitions": {"a": by_id}},
        {"type": ["object", "null"], "properties": odd, "required": ["$filter"]},
        {"anyOf": [{"$ref": "#"}, True]},
    ]
    tools = [
        ToolDefinition(name=f"t{index}", parameters_json_schema=schema, strict=False)
        for index, schema in enumerate(schemas)
    ]
    written = json.dumps(schemas)
    await ask("Cusco", tools=tools, id=id)
    assert json.dumps(schemas) == written
    sent = [each.get("function", each) for each in providers.requests["model"][0].body["tools"]]
    either, both, aliased, referred, *_ = (
        each.get("parameters") or each["input_schema"] for each in sent
    )
    assert either["properties"]["kind"] == {"anyOf": [{"const": "id"}, {"const": "name"}]}
    assert either["properties"].keys() == both["properties"].keys() == {"id", "name", "kind"}
    assert (either["required"], both["required"]) == (["kind"], ["id", "kind"])
    assert "anyOf" in sent[0]["description"] and "$filter" in json.dumps(sent[4])
    target = aliased
    for key in aliased["properties"]["alias"]["$ref"].split("/")[1:]:
        target = target[int(key) if key.isdigit() else key]
    assert target == referred["properties"]["id"] == TEXT


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "The input (9 tokens) is longer than the model's context length (8 tokens)."),
        (400, "Input length (9 tokens) exceeds the maximum allowed length (8 tokens)."),
        (400, "The decoder prompt (length 9) is longer than the maximum model length of 8."),
        (400, "The prompt (total length 9) is too long to fit into the model"),
        (400, "Input prompt (9 tokens) is too long and exceeds limit of 8"),
        (400, "max_tokens must be at least 1, got -12."),
        (500, "the request exceeds the available context size. try increasing it"),
        (400, "Requested tokens (9) exceed context window of 8"),
        (400, "litellm.ContextWindowExceededError: no model is large enough"),
        (400, "input length and `max_tokens` exceed context limit: 7 + 2 > 8"),
        (400, "Input is too long for requested model."),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)"),
        (400, "This model's maximum prompt length is 8 but the request contains 9 tokens."),
        (400, "Your request exceeded model token limit: 8"),
        (400, "The total length of all messages is too long."),
        (400, "the model is loaded with context length of only 8 tokens"),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 8. Given: 9"),
        (400, "x" * 2000 + " context length exceeded"),
        (200, "This endpoint's maximum context length is 8 tokens."),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_words_for_a_full_context(ask, status, words):
    with pytest.raises(ContextFull):
        await ask(failure(status, words, code=400 if status == 200 else None))


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (429, "Too many tokens, please wait before trying again."),
        (413, "Request too large on tokens per minute (TPM): too many tokens"),
        (400, "max_tokens: 9 > 8, which is the maximum allowed number of output tokens"),
        (400, "tools[0].function.description is too long"),
        (500, "context deadline exceeded"),
        (500, "ThrottlingException: Too many tokens"),
        (200, "Too many tokens, please wait before trying again."),
        (500, "Context size has been exceeded."),
    ],
)
async def test_words_for_something_else(ask, status, words):
    with pytest.raises(Fault) as caught:
        await ask(failure(status, words))
    assert not isinstance(caught.value, ContextFull)


async def test_a_conversation_past_the_providers_size_in_bytes_is_full_too(ask):
    with pytest.raises(ContextFull):
        await ask(failure(413, "Request exceeds the maximum size", "request_too_large"), id=CLAUDE)


async def test_a_shared_context_is_full_once_it_stays_so(ask, monkeypatch):
    monkeypatch.setenv("VERCEL_EVAL_MODEL_PATIENCE", "30")
    with pytest.raises(ContextFull):
        await ask(*[failure(500, "Context size has been exceeded.")] * 3)


async def test_claude_gets_its_temperature_and_is_asked_to_cache(ask, providers):
    await ask("Cusco", id="anthropic:claude-sonnet-4-6", temperature=0)
    body = providers.requests["model"][-1].body
    assert body["temperature"] == 0
    assert "cache_control" in body["messages"][-1]["content"][-1]


def test_ollama_gets_the_limit_under_the_name_that_it_knows():
    model = Model(id="openai:local", base_url="http://localhost:11434/v1", max_output_tokens=5)
    assert request_settings(model, build_model(model), cache=False)["extra_body"] == {
        "max_tokens": 5
    }


async def test_ai_gateway_is_asked_to_cache_is_priced_and_has_its_key_masked(ask, providers):
    id = "vercel:anthropic/claude-sonnet-5.6"
    check_access(Model(id=id, max_cost=1))
    reply = await ask(Say(KEY, reasoning=KEY), id=id)
    request = providers.requests["model"][0]
    assert request.headers["authorization"] == "Bearer none"  # its address is the spec's
    assert request.body["providerOptions"] == {"gateway": {"caching": "auto"}}
    assert reply.usage.cost_usd == pytest.approx(0.0003)
    assert reply.text == reply.reasoning == "[AI_GATEWAY_API_KEY]"


@pytest.mark.parametrize("id", [*FORMATS, "litellm:local"])
async def test_loopback_is_not_sent_to_a_proxy(ask, monkeypatch, id):
    with socket.socket() as proxy:  # bound and not listening, so it refuses every connection
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert (await ask("Cusco", id=id)).text == "Cusco"
