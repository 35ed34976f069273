"""Builds a pydantic-ai model from a spec's, and keeps its provider's keys out of text."""

import inspect
import os
import re
from typing import Any

import httpx2
from pydantic_ai import exceptions, models
from pydantic_ai.providers import Provider, infer_provider_class

from vercel_eval.errors import Refusal
from vercel_eval.spec.model import Model

# A shorter key is a placeholder for a local server, and may well be an ordinary word.
_MIN_KEY_LENGTH = 7
# The second is Vercel's own name for the key, which pydantic-ai does not know.
_VERCEL_KEYS = ("VERCEL_AI_GATEWAY_API_KEY", "AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN")


def provider_class(model: Model) -> type[Provider[Any]]:
    """Return the class of the model's provider. Raises `Refusal` if it is unknown or missing."""
    provider, _, name = model.id.partition(":")
    if not name:
        raise Refusal(f"model `{model.id}`: write provider:name")
    try:
        return infer_provider_class(provider)
    except ValueError:
        raise Refusal(
            f"model `{model.id}`: unknown provider `{provider}`; use one of pydantic-ai's, "
            "such as openai, anthropic or vercel, or `openai:` with a `base_url`"
        ) from None
    except ImportError as error:
        raise _not_installed(model, error) from None


def _not_installed(model: Model, error: ImportError) -> Refusal:
    provider = model.id.partition(":")[0]
    advised = re.search(r"slim\[([\w,-]+)\]", str(error))
    extra = advised[1] if advised else provider
    return Refusal(
        f"model `{model.id}` needs a package that is not installed: "
        f"pip install 'pydantic-ai-slim[{extra}]'"
    )


def build(model: Model, http_client: httpx2.AsyncClient | None = None) -> models.Model:
    """Return a model that is ready for requests. Raises `Refusal`, as for a missing key."""
    kind, _, name = model.id.partition(":")
    factory: Any = provider_class(model)
    options = _options(model, http_client)
    if kind == "openai" and model.base_url:
        kind = "openai-chat"  # compatible servers all speak Chat Completions, and few Responses
    has_empty_key = kind.startswith("openai") and os.environ.get("OPENAI_API_KEY") == ""
    try:
        if has_empty_key and not model.base_url:
            raise exceptions.UserError("OPENAI_API_KEY is empty")
        provider = factory(**options)
        built = models.infer_model(f"{kind}:{name}", lambda _: provider)
    except ImportError as error:
        raise _not_installed(model, error) from None
    except Exception as error:
        variables = _key_variables(model)
        if variables and not _key(model) and any(name in str(error) for name in variables):
            raise Refusal(f"model `{model.id}` needs a key: set {' or '.join(variables)}") from None
        raise Refusal(f"model `{model.id}`: {hide_keys(model, str(error))}") from None
    if hasattr(provider.client, "max_retries"):
        provider.client.max_retries = 0  # the runner does its own retrying
    return _tolerant(built)


def _options(model: Model, http_client: httpx2.AsyncClient | None) -> dict[str, object]:
    """Return the arguments for the provider's class."""
    parameters = inspect.signature(provider_class(model)).parameters
    options: dict[str, object] = {}
    if model.base_url:
        name = "api_base" if model.provider == "litellm" else "base_url"
        if name not in parameters:
            raise Refusal(
                f"model `{model.id}`: the provider `{model.provider}` takes no `base_url`"
            )
        options[name] = model.base_url
    if model.provider == "openai" and model.base_url:
        options["api_key"] = _key(model) or "none"
    if model.provider == "vercel":
        options["api_key"] = _key(model)
    if http_client and "http_client" in parameters:
        options["http_client"] = http_client
    return options


def _tolerant(built: models.Model) -> models.Model:
    if built.system == "anthropic":
        return built
    # Imported here because OpenAI's SDK is slow to load, and Anthropic's models do without it.
    from pydantic_ai.models.openai import OpenAIChatModel

    from vercel_eval.models.compatible import tolerant

    return tolerant(built) if isinstance(built, OpenAIChatModel) else built


def _key_variables(model: Model) -> tuple[str, ...]:
    if model.provider == "vercel":
        return _VERCEL_KEYS
    return tuple(provider_class(model).credential_env_vars)


def _key(model: Model) -> str | None:
    keys = (os.environ.get(variable) for variable in _key_variables(model))
    return next(filter(None, keys), None)


def hide_keys(model: Model, text: str) -> str:
    """Return `text` with each of the provider's keys replaced by the name of its variable."""
    for variable in _key_variables(model):
        key = os.environ.get(variable, "").strip()
        if len(key) >= _MIN_KEY_LENGTH:
            text = text.replace(key, f"[{variable}]")
    return text
