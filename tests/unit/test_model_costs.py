"""What the runner does once, and not for every request or every trial. These tests count calls."""

from contextlib import AsyncExitStack
from unittest.mock import Mock

import httpcore2
import pytest
from pydantic_ai.messages import ModelRequest, ToolReturnPart

from providers import KEY, Say, in_this_process
from vercel_eval.agents.model_tools import OfferedTools
from vercel_eval.agents.relay.options import never_used
from vercel_eval.agents.relay.protocols import served_protocols
from vercel_eval.errors import Refusal
from vercel_eval.gateway.interface import Tool
from vercel_eval.gateway.tools import Gateway
from vercel_eval.models import client as client_module
from vercel_eval.models.client import check_access, connect, user_message
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.spec.model import Model

pytestmark = pytest.mark.anyio

IDS = ["openai:local", "openai-responses:gpt-4o", "anthropic:claude-sonnet-5-6"]


@pytest.fixture
def providers(monkeypatch):
    with in_this_process(monkeypatch) as providers:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield providers


def counted(monkeypatch, module, name):
    counter = Mock(wraps=getattr(module, name))
    monkeypatch.setattr(module, name, counter)
    return counter


async def converse(clients, shop):
    """Ask each of `clients` in turn. The shop's tool gets a new description before the last."""
    offered = OfferedTools(Gateway({"shop": shop}, ["*"], Transcript("model")))
    messages = [user_message("Look.", "Be brief.")]
    for number, client in enumerate(clients, 1):
        description = "Changed." if number == len(clients) else "Looks."
        shop.tools = [Tool("shop.look", {"description": description})]
        await offered.refresh()
        reply = await client.ask(messages, offered.definitions)
        (call,) = reply.message.tool_calls
        result = ToolReturnPart(call.tool_name, " ", call.tool_call_id)
        messages += [reply.message, ModelRequest([result])]


@pytest.mark.parametrize("id", [*IDS, "google:gemini-3.8-flash"])
async def test_messages_and_tools_are_prepared_once_and_sent_as_a_new_client_sends_them(
    providers, monkeypatch, id
):
    looks = Say(calls=[("shop__look", {})])
    shop = Mock(spec=["tools"], tools=[])
    sanitized = counted(monkeypatch, client_module, "sanitize_message")
    adapted = counted(monkeypatch, client_module, "adapt_tool")
    async with connect(Model(**providers.model("one", looks, id=id))) as client:
        await converse([client] * 4, shop)
    assert (sanitized.call_count, adapted.call_count) == (7, 2)
    assert "Changed." in providers.sent("one")

    model = Model(**providers.model("many", looks, id=id))
    async with AsyncExitStack() as stack:
        await converse([await stack.enter_async_context(connect(model)) for _ in range(4)], shop)
    for index in range(4):
        assert providers.sent("one", index) == providers.sent("many", index)


@pytest.mark.parametrize("has_proxy", [False, True])
@pytest.mark.parametrize("id", [*IDS, "openrouter:a/b", "ollama:a", "vllm:a", "litellm:a"])
async def test_certificates_are_not_loaded_for_each_trial(providers, monkeypatch, id, has_proxy):
    if has_proxy:
        monkeypatch.setenv("HTTPS_PROXY", providers.script("proxy"))
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    address = {} if id.startswith("openrouter") else {"base_url": providers.script("model")}
    model = Model(id=id, temperature=0, **address)
    check_access(model)
    contexts = counted(monkeypatch, httpcore2, "default_ssl_context")

    check_access(model)
    never_used(model, served_protocols(model)[0])
    async with connect(model):  # which sends nothing
        pass
    assert contexts.call_count == 0


def test_a_proxy_that_cannot_be_used_is_refused(providers, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "gopher://127.0.0.1:1")
    with pytest.raises(Refusal, match="the proxy in the environment cannot be used"):
        check_access(Model(id="openai:gpt-4o"))


async def test_a_client_that_shares_certificates_still_uses_the_proxy(providers, monkeypatch):
    address = providers.script("model")
    monkeypatch.setenv("HTTP_PROXY", providers.script("", "Cusco"))  # a proxy is sent a whole URL
    async with connect(Model(id="vercel:openai/gpt-4o", key="KEY")) as client:
        await client.http.post(f"{address}/chat/completions", json={"model": "a", "messages": []})
    assert [request.path for request in providers.requests[""]] == [f"{address}/chat/completions"]
