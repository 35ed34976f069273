"""Asks a model for a reply, through pydantic-ai."""

import functools
import warnings
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

import anyio
import httpx2
from pydantic_ai import models
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelRequest, SystemPromptPart, UserPromptPart
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.gateway.surrogates import encodable
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.capabilities import chat_rejects_tools
from vercel_eval.models.failures import MAX_ERROR_LENGTH, FailureKind, classify
from vercel_eval.models.history import make_ids_unique, sanitize_message, with_user_first
from vercel_eval.models.http_clients import build_to_inspect, http_client_for
from vercel_eval.models.keys import KeyMasker, check_named_key, key_advice
from vercel_eval.models.prepared import PreparedItems
from vercel_eval.models.prices import has_price, priced_usage
from vercel_eval.models.providers import build_model, key_in_use, key_masker, provider_class
from vercel_eval.models.replies.reply import Reply, read_reply
from vercel_eval.models.retries import (
    RetryableFailure,
    reply_timeout,
    retry_window,
    send_with_retries,
)
from vercel_eval.models.settings import request_settings, unused_options
from vercel_eval.models.tool_schemas import adapt_tool
from vercel_eval.spec.model import Model
from vercel_eval.text import clip

# Building a client for these providers may look for credentials over the network.
_CLOUD_CREDENTIAL_PROVIDERS = ("bedrock", "google-cloud")
_GEMINI_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")  # stop reasons
_MALFORMED_CALL_ATTEMPTS = 3  # more than one, since the server's own parser may be at fault

# The libraries' warnings are meant for programmers, and would land in the progress display.
warnings.filterwarnings("ignore", module="pydantic_ai|pydantic|anthropic|openai|google")


class ContextFull(Fault):
    """The conversation no longer fits. The caller decides who is to blame for that."""


class MalformedCall(Fault):
    """The model keeps writing tool calls that its server cannot parse."""


class AgentStopped(Fault):
    """The provider has stopped the conversation because of what the model did in it."""


def check_access(model: Model, priced_for: str = "") -> None:
    """Raise `Refusal` for any problem with the model that shows without a network call.

    `priced_for` names a command-line flag that needs the model's price, if any does.
    """
    retry_window()  # refuses a bad value of its variable
    provider_class(model)
    check_named_key(model)
    if model.id.startswith(_CLOUD_CREDENTIAL_PROVIDERS):
        return
    built = build_to_inspect(model)
    if model.max_cost is not None and not has_price(built):
        raise Refusal(
            f"model `{model.id}` has no known price, so `max_cost` cannot be enforced; "
            "use `max_tokens`"
        )
    if priced_for and not has_price(built):
        raise Refusal(f"model `{model.id}` has no known price, so {priced_for} cannot be enforced")


def ignored_options(model: Model) -> list[str]:
    """Return the options that are set for `model` and that its provider cannot be sent."""
    options = (model.temperature, model.max_output_tokens, model.reasoning)
    has_options = model.settings or any(option is not None for option in options)
    if not has_options or model.id.startswith(_CLOUD_CREDENTIAL_PROVIDERS):
        return []
    with warnings.catch_warnings(action="ignore"):
        return unused_options(model, build_to_inspect(model))


@dataclass(frozen=True)
class Client:
    """An open connection to one model. `connect` makes it."""

    model: Model
    built: models.Model  # pydantic-ai's object for `model`
    settings: ModelSettings
    keys: KeyMasker
    # The relay needs `http` and `key`, since Google's SDK cannot send a request as it is written.
    http: httpx2.AsyncClient | None = None
    key: str = field(default="", repr=False)

    @functools.cached_property
    def _sanitized_messages(self) -> PreparedItems[ModelMessage]:
        return PreparedItems(sanitize_message)

    @functools.cached_property
    def _adapted_tools(self) -> PreparedItems[ToolDefinition]:
        return PreparedItems(functools.partial(adapt_tool, model_name=self.built.model_name))

    def hide_keys(self, text: str) -> str:
        return self.keys.hide(text)

    async def ask(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition] = (),
        timeout: float | None = None,
        output_schema: JsonObject | None = None,
    ) -> Reply:
        """Return the model's reply, trying again after temporary failures.

        `timeout` is for each attempt. Raises `Fault` once there is no use in trying again.
        `output_schema` is sent as structured output if the model takes that. The caller must still
        check the reply against it. A message or a tool must not be modified once it has been sent.
        """
        timeout = timeout or reply_timeout()
        messages = self._sanitized_messages.of(messages)
        tools = self._adapted_tools.of(tools)
        if not self.built.profile.get("supports_json_schema_output"):
            output_schema = None

        async def send(attempt: int) -> Reply:
            nonlocal messages, output_schema
            try:
                return await self._request(messages, tools, output_schema)
            except MalformedCall:
                raise
            except Exception as error:
                kind = classify(error, attempt, has_tools=bool(tools))
                # The profile promises structured output for every OpenAI model, old ones included,
                # and cannot know of a proxy. A server that lacks it answers with a 4xx or a 5xx.
                if output_schema and kind in (FailureKind.REJECTED, FailureKind.TEMPORARY):
                    output_schema = None
                    if kind is FailureKind.REJECTED:
                        return await send(attempt)
                # The large providers let the model speak first, but the chat templates of Gemma
                # and Mistral do not. A server of one's own may report that as a 5xx.
                is_unsure = kind is FailureKind.TEMPORARY and self.model.base_url
                if kind is FailureKind.REJECTED or is_unsure:
                    as_sent, messages = messages, with_user_first(messages)
                    if messages is not as_sent and not is_unsure:
                        return await send(attempt)
                raise self._exception_for(error, kind) from None

        for _ in range(_MALFORMED_CALL_ATTEMPTS - 1):
            with suppress(MalformedCall):
                return await send_with_retries(self.model, self.keys, send, timeout)
        return await send_with_retries(self.model, self.keys, send, timeout)

    def _exception_for(self, error: Exception, kind: FailureKind) -> Exception:
        if kind.is_retried:
            return RetryableFailure(explain(error), kind, getattr(error, "retry_after", None))
        problem = clip(self.hide_keys(explain(error)), MAX_ERROR_LENGTH)
        if kind is FailureKind.MALFORMED_CALL:
            return MalformedCall(f"the model's call could not be read: {problem}")
        if kind is FailureKind.CONTEXT_FULL:
            return ContextFull(f"the context of model `{self.model.id}` is full: {problem}")
        if kind is FailureKind.AGENT_STOPPED:
            return AgentStopped(stopped_message(self.model, problem))
        return rejection(self.model, problem, getattr(error, "status_code", None))

    async def _request(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition],
        output_schema: JsonObject | None,
    ) -> Reply:
        parameters = models.ModelRequestParameters(function_tools=list(tools))
        if output_schema:
            output = OutputObjectDefinition(output_schema, strict=True)
            parameters = replace(parameters, output_mode="native", output_object=output)
        started = anyio.current_time()
        built = self._built_for_tools if tools else self.built
        message = await model_request(
            built,
            messages,
            model_settings=self.settings.copy(),
            model_request_parameters=parameters,
            instrument=False,
        )
        seconds = anyio.current_time() - started
        make_ids_unique(message, messages)
        usage = priced_usage(self.built, message.usage, message.model_name)
        may_have_tags = bool(self.model.base_url) and _speaks_chat(built)
        if tools and (message.provider_details or {}).get("finish_reason") in _GEMINI_BAD_CALLS:
            raise MalformedCall("the model's call could not be read")
        return read_reply(message, usage, seconds, self.hide_keys, may_have_tags=may_have_tags)

    @functools.cached_property
    def _built_for_tools(self) -> models.Model:
        """`openai:` with a `base_url` speaks Chat Completions, unless that would reject tools."""
        is_needed = self.model.provider == "openai" and self.model.base_url
        if not (is_needed and chat_rejects_tools(self.built.profile, self.model.reasoning)):
            return self.built
        from pydantic_ai.models.openai import OpenAIResponsesModel

        assert self.built.provider
        return OpenAIResponsesModel(self.built.model_name, provider=self.built.provider)


def rejection(model: Model, problem: str, status: int | None) -> Fault:
    """Return the fault for a request that the provider rejected with `status`."""
    return Fault(f"model `{model.id}` rejected the request: {problem}{key_advice(model, status)}")


def stopped_message(model: Model, problem: str) -> str:
    return f"the provider of model `{model.id}` stopped the agent: {problem}"


@asynccontextmanager
async def connect(
    model: Model, scope: Mapping[str, Json] | None = None, *, cache: bool = True
) -> AsyncIterator[Client]:
    """Yield a client for `model`, and close its connections afterwards.

    `scope` is the trial's, whose secrets hold the model's `key` if it names one.
    Turn `cache` off where no request begins like an earlier one: writing to a cache costs extra.
    """
    secrets = (scope or {}).get("secrets", {})
    async with AsyncExitStack() as stack:
        http = http_client_for(model)
        if http:
            await stack.enter_async_context(http)
        built = build_model(model, secrets, http)
        await stack.enter_async_context(built)
        settings = request_settings(model, built, cache=cache)
        keys = key_masker(model, secrets, built)
        yield Client(model, built, settings, keys, http, key_in_use(model, secrets))


def _speaks_chat(built: models.Model) -> bool:
    if built.system in ("anthropic", "google"):  # saves loading OpenAI's SDK, which is slow
        return False
    from pydantic_ai.models.openai import OpenAIResponsesModel

    return not isinstance(built, OpenAIResponsesModel)


def user_message(text: str, system: str = "") -> ModelRequest:
    """Return a message from the user, preceded by the system prompt if there is one."""
    opening = [SystemPromptPart(encodable(system))] if system else []
    return ModelRequest([*opening, UserPromptPart(encodable(text))])
