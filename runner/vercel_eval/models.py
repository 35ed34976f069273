"""The one adapter over pydantic-ai: access, bounded retries, usage and cost."""

import inspect
import itertools
import math
import os
import random
import re
import warnings
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import anyio
from pydantic_ai import exceptions, models
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, SystemPromptPart, UserPromptPart
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.gateway.encoding import encodable
from vercel_eval.records.transcript import Usage
from vercel_eval.spec.model import Model
from vercel_eval.text import clip

PATIENCE = "VERCEL_EVAL_MODEL_PATIENCE"
_CLOUD_IDENTITY = ("bedrock", "google-cloud")  # making their clients may look for credentials over the network
# Compatible servers have no common error code for this.
_FULL = re.compile(r"maximum context length|exceeds? the (available )?context|prompt is too long", re.IGNORECASE)
_MIN_KEY = 7  # anything shorter is a placeholder for a local server, and may well be an ordinary word

# Advice for the library's programmers would land in the middle of the progress display.
warnings.filterwarnings("ignore", module="pydantic_ai|pydantic|anthropic|openai")


class ContextFull(Fault):
    """The conversation no longer fits. Whose doing that is depends on who asked."""


@dataclass(frozen=True)
class Reply:
    message: ModelResponse
    text: str
    usage: Usage
    seconds: float  # of the attempt that succeeded

    @property
    def cut_short(self) -> bool:
        return self.message.finish_reason == "length"


def patience() -> float:
    """For how many seconds one request is retried."""
    with suppress(ValueError):
        if 0 <= (seconds := float(os.environ.get(PATIENCE) or 240)) < math.inf:
            return seconds
    raise Refusal(f"{PATIENCE} must be a number of seconds")


def reply_timeout() -> float:
    """Leaves room to try again after a reply that never comes."""
    return max(patience() / 2, 10)


def _provider_class(model: Model) -> type[Provider[Any]]:
    provider, _, name = model.id.partition(":")
    if not name:
        raise Refusal(f"model `{model.id}`: write provider:name")
    try:
        return infer_provider_class(provider)
    except ValueError:
        raise Refusal(
            f"model `{model.id}`: unknown provider `{provider}`; "
            "use one of pydantic-ai's, such as openai, anthropic or vercel, or `openai:` with a `base_url`"
        ) from None
    except ImportError as error:
        raise _not_installed(model, error) from None


def _not_installed(model: Model, error: ImportError) -> Refusal:
    extra = named[1] if (named := re.search(r"slim\[([\w,-]+)\]", str(error))) else model.id.partition(":")[0]
    return Refusal(f"model `{model.id}` needs a package that is not installed: pip install 'pydantic-ai-slim[{extra}]'")


def _build(model: Model) -> models.Model:
    kind, _, name = model.id.partition(":")
    factory: Any = _provider_class(model)
    options = {}
    if model.base_url:
        if "base_url" not in inspect.signature(factory).parameters:
            raise Refusal(f"model `{model.id}`: the provider `{kind}` takes no `base_url`")
        options["base_url"] = model.base_url
        if kind == "openai":  # compatible servers all speak Chat Completions, and few speak Responses
            kind, options["api_key"] = "openai-chat", factory.credential_from_env() or "none"
    try:
        if kind.startswith("openai") and os.environ.get("OPENAI_API_KEY") == "" and not options:
            raise exceptions.UserError("OPENAI_API_KEY is empty")
        provider = factory(**options)
        built = models.infer_model(f"{kind}:{name}", lambda _: provider)
    except ImportError as error:
        raise _not_installed(model, error) from None
    except Exception as error:
        variables = factory.credential_env_vars
        if variables and not factory.credential_from_env() and variables[0] in str(error):
            raise Refusal(f"model `{model.id}` needs a key: set {' or '.join(variables)}") from None
        raise Refusal(f"model `{model.id}`: {_hide_keys(model, str(error))}") from None
    if hasattr(provider.client, "max_retries"):
        provider.client.max_retries = 0  # or each of our attempts would be several
    return built


def _hide_keys(model: Model, text: str) -> str:
    for variable in _provider_class(model).credential_env_vars:
        if len(key := os.environ.get(variable, "").strip()) >= _MIN_KEY:
            text = text.replace(key, f"[{variable}]")
    return text


def _price(built: models.Model, usage: RequestUsage, served_as: str | None = None) -> float | None:
    for name in filter(None, (served_as, built.model_name)):
        priced = ModelResponse(
            [], usage=usage, model_name=name, provider_name=built.system, provider_url=built.base_url
        )
        with suppress(LookupError, ValueError):
            return round(float(priced.cost().total_price), 9)
    return None


def check_access(model: Model) -> None:
    """Raises `Refusal` for all that can be known without a network call."""
    patience()
    _provider_class(model)
    if model.id.startswith(_CLOUD_IDENTITY):
        return
    built = _build(model)
    if model.max_cost is not None and _price(built, RequestUsage(input_tokens=1, output_tokens=1)) is None:
        raise Refusal(f"model `{model.id}` has no known price, so `max_cost` cannot be enforced; use `max_tokens`")


def _is_passing(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelQuotaExceededError | exceptions.UserError):
        return False
    if isinstance(error, exceptions.ModelHTTPError):
        return error.in_stream or error.status_code in (408, 409, 429) or error.status_code >= 500
    # The SDKs do not validate replies, so a garbled one can surface as any exception at all.
    return not isinstance(error, exceptions.ModelRequestRejectedError | exceptions.ContentFilterError)


@dataclass(frozen=True)
class Client:
    model: Model
    built: models.Model

    def hide_keys(self, text: str) -> str:
        return _hide_keys(self.model, text)

    async def ask(
        self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition] = (), timeout: float | None = None
    ) -> Reply:
        """`timeout` is for each attempt. Raises `Fault` once there is no use in trying again."""
        give_up, timeout = math.inf, timeout or reply_timeout()
        for attempt in itertools.count(1):
            pause = min(0.5 * 2 ** min(attempt - 1, 6), 30) * random.uniform(0.75, 1)
            problem = f"no reply within {timeout:.3g}s"
            try:
                with anyio.move_on_after(timeout):
                    return await self._attempt(messages, tools)
            except Exception as error:
                problem = clip(self.hide_keys(explain(error)), 1000)
                passing = _is_passing(error)
                if isinstance(error, exceptions.ModelContextWindowExceededError) or (
                    not passing and _FULL.search(problem)
                ):
                    raise ContextFull(f"the context of model `{self.model.id}` is full: {problem}") from None
                if not passing:
                    raise Fault(f"model `{self.model.id}` rejected the request: {problem}") from None
                pause = max(pause, getattr(error, "retry_after", None) or 0)
            # From the first failure, since one attempt that hangs may outlast all the patience.
            give_up = min(give_up, anyio.current_time() + patience())
            if anyio.current_time() + pause > give_up:
                break
            await anyio.sleep(pause)
        raise Fault(f"model `{self.model.id}` failed, and was given up after attempt {attempt}: {problem}")

    async def _attempt(self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]) -> Reply:
        settings = ModelSettings()
        if self.model.max_output_tokens is not None:
            settings["max_tokens"] = self.model.max_output_tokens
        if self.model.temperature is not None:
            settings["temperature"] = self.model.temperature
        started = anyio.current_time()
        message = await model_request(
            self.built,
            messages,
            model_settings=settings,
            model_request_parameters=models.ModelRequestParameters(function_tools=list(tools)),
            instrument=False,
        )
        seconds, used = anyio.current_time() - started, message.usage
        if (
            message.finish_reason == "error"
            or message.state != "complete"
            or not (message.parts or message.finish_reason)
        ):
            raise Fault("the reply was not complete")
        cost = _price(self.built, used, message.model_name)
        usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, cost)
        return Reply(message, self.hide_keys(message.text or ""), usage, seconds)


@asynccontextmanager
async def connect(model: Model) -> AsyncIterator[Client]:
    async with _build(model) as built:
        yield Client(model, built)


def user_message(text: str, system: str = "") -> ModelRequest:
    opening = [SystemPromptPart(encodable(system))] if system else []
    return ModelRequest([*opening, UserPromptPart(encodable(text))])
