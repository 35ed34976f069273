"""Asks a model for a reply, through pydantic-ai."""

import functools
import itertools
import ssl
import warnings
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from urllib.request import getproxies

import anyio
import httpx2
from pydantic_ai import models
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    SystemPromptPart,
    UserPromptPart,
)
from pydantic_ai.models import create_async_httpx2_client
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.gateway.surrogates import encodable
from vercel_eval.json_types import Json
from vercel_eval.loopback import is_wrongly_proxied
from vercel_eval.models.failures import is_context_full
from vercel_eval.models.history import make_ids_unique, sendable
from vercel_eval.models.keys import Keys, check_named_key, key_advice
from vercel_eval.models.limiter import Limiter, limiter_for
from vercel_eval.models.patience import RetryPolicy, given_up
from vercel_eval.models.prices import has_price, price
from vercel_eval.models.providers import build, keys_of, provider_class
from vercel_eval.models.replies.reply import Reply, read_reply
from vercel_eval.models.retries import (
    is_malformed_call,
    is_rate_limit,
    is_temporary,
    patience,
    pause_after,
    reply_timeout,
)
from vercel_eval.models.settings import request_settings, unused_options
from vercel_eval.models.tool_schemas import adapted
from vercel_eval.records.types.usage import Usage
from vercel_eval.spec.model import Model
from vercel_eval.text import clip
from vercel_eval.timeouts import pause_deadline

__all__ = [
    "Client",
    "ContextFull",
    "MalformedCall",
    "Reply",
    "check_access",
    "connect",
    "options_not_taken",
    "user_message",
]

# Building a client for these providers may look for credentials over the network.
_CLOUD_IDENTITY = ("bedrock", "google-cloud")
_TAKE_ANY_CLIENT = ("openai", "anthropic", "vercel")
_MAX_PROBLEM = 1000  # characters of a provider's error
_MAX_MALFORMED = 3  # attempts at one request, since a server's own parser may be at fault

# Advice for the library's programmers would land in the middle of the progress display.
warnings.filterwarnings("ignore", module="pydantic_ai|pydantic|anthropic|openai")


class ContextFull(Fault):
    """The conversation no longer fits. The caller decides who is to blame for that."""


class MalformedCall(Fault):
    """The model keeps writing tool calls that its server cannot parse, and so withholds."""


def check_access(model: Model, priced_for: str = "") -> None:
    """Raise `Refusal` for any problem with the model that shows without a network call.

    `priced_for` is a flag that needs the model's price.
    """
    patience()
    provider_class(model)
    check_named_key(model)
    if model.id.startswith(_CLOUD_IDENTITY):
        return
    built = build(model)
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
    has_options = any(option is not None for option in options)
    if not has_options or model.id.startswith(_CLOUD_IDENTITY):
        return []
    with warnings.catch_warnings(action="ignore"):
        return unused_options(model, build(model))


@dataclass(frozen=True)
class Client:
    model: Model
    built: models.Model
    settings: ModelSettings
    keys: Keys

    def hide_keys(self, text: str) -> str:
        return self.keys.hide(text)

    async def ask(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition] = (),
        timeout: float | None = None,
    ) -> Reply:
        """Return the model's reply, trying again after temporary failures.

        `timeout` is for each attempt. Raises `Fault` once there is no use in trying again.
        """
        timeout = timeout or reply_timeout()
        messages = [sendable(message) for message in messages]
        tools = [adapted(tool, self.built.model_name) for tool in tools]
        limiter = limiter_for(self.model)
        retrying = RetryPolicy(limiter)
        malformed = 0
        for attempt in itertools.count(1):
            pause = pause_after(attempt)
            is_throttled = False
            try:
                async with retrying.slot():
                    with anyio.move_on_after(timeout):
                        return await self._paced_attempt(limiter, messages, tools)
                problem = f"no reply within {timeout:.3g}s"
            except Exception as error:
                problem = clip(self.hide_keys(explain(error)), _MAX_PROBLEM)
                if tools and is_malformed_call(error):
                    malformed += 1
                    if malformed < _MAX_MALFORMED:
                        continue
                    raise MalformedCall(f"the model's call could not be read: {problem}") from None
                self._raise_if_final(error, problem, attempt)
                is_throttled = is_rate_limit(error)
                pause = max(pause, _retry_after(error) or 0)
            if not retrying.lasts(attempt, pause, is_throttled=is_throttled):
                break
            with pause_deadline() if is_throttled else nullcontext():
                await anyio.sleep(pause)
        raise given_up(self.model, attempt, problem)

    def _raise_if_final(self, error: Exception, problem: str, attempt: int) -> None:
        name = self.model.id
        if is_context_full(error, explain(error), attempt):
            raise ContextFull(f"the context of model `{name}` is full: {problem}") from None
        if not is_temporary(error):
            advice = key_advice(self.model, getattr(error, "status_code", None))
            raise Fault(f"model `{name}` rejected the request: {problem}{advice}") from None

    async def _paced_attempt(
        self, limiter: Limiter, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]
    ) -> Reply:
        try:
            reply = await self._attempt(messages, tools)
        except Exception as error:
            if is_rate_limit(error):
                limiter.throttled(_retry_after(error))
            raise
        limiter.succeeded()
        return reply

    async def _attempt(
        self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]
    ) -> Reply:
        started = anyio.current_time()
        message = await model_request(
            self.built,
            messages,
            model_settings=self.settings.copy(),
            model_request_parameters=models.ModelRequestParameters(function_tools=list(tools)),
            instrument=False,
        )
        seconds = anyio.current_time() - started
        make_ids_unique(message, messages)
        used = message.usage
        cost = price(self.built, used, message.model_name)
        usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, cost)
        may_have_tags = bool(self.model.base_url) and _speaks_chat(self.built)
        return read_reply(message, usage, seconds, self.hide_keys, may_have_tags=may_have_tags)


def _retry_after(error: Exception) -> float | None:
    return getattr(error, "retry_after", None)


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
        if _goes_direct(model):
            # A client that is given its transport uses no proxy.
            transport = httpx2.AsyncHTTPTransport(verify=_certificates())
            direct = create_async_httpx2_client(transport=transport)
            built = build(model, secrets, await stack.enter_async_context(direct))
        else:
            built = build(model, secrets)
        await stack.enter_async_context(built)
        settings = request_settings(model, built, cache=cache)
        yield Client(model, built, settings, keys_of(model, secrets, built))


def _speaks_chat(built: models.Model) -> bool:
    if built.system == "anthropic":  # its models do without OpenAI's SDK, which is slow to load
        return False
    from pydantic_ai.models.openai import OpenAIResponsesModel

    return not isinstance(built, OpenAIResponsesModel)


def _goes_direct(model: Model) -> bool:
    if model.provider in _TAKE_ANY_CLIENT and not getproxies():
        return True
    return is_wrongly_proxied(build(model).base_url or "")


@functools.cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a sandbox's start, so all trials share one copy."""
    return httpx2.create_ssl_context()


def user_message(text: str, system: str = "") -> ModelRequest:
    """Return a message from the user, preceded by the system prompt if there is one."""
    opening = [SystemPromptPart(encodable(system))] if system else []
    return ModelRequest([*opening, UserPromptPart(encodable(text))])
