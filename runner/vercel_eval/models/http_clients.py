"""Makes the HTTP client of a provider's SDK.

An SDK's own client loads the certificates anew, which costs as much as the rest of a short trial.
The clients that are made here share them.
"""

import functools
import ssl
from urllib.request import getproxies

import httpx2
from pydantic_ai import models
from pydantic_ai.models import create_async_httpx2_client

from vercel_eval.errors import Refusal
from vercel_eval.loopback import is_wrongly_proxied
from vercel_eval.models.providers import build_model
from vercel_eval.spec.model import Model

# The providers that the manual names. Some others need a client of another library.
_ACCEPT_HTTP_CLIENT = (
    *("openai", "openai-chat", "openai-responses", "anthropic", "google", "vercel"),
    *("openrouter", "litellm", "ollama", "vllm"),
)


def http_client_for(model: Model) -> httpx2.AsyncClient | None:
    """Return a new client for `model`, or None if its SDK is to make one.

    Raises `Refusal` if the environment names a proxy that cannot be used.
    """
    accepts_client = model.provider in _ACCEPT_HTTP_CLIENT
    if not getproxies().keys() - {"no"}:  # NO_PROXY alone sets no proxy
        return _direct_client() if accepts_client else None
    http = _client_with_proxies(model) if accepts_client else None
    url = model.base_url or build_model(model, None, http).base_url or ""
    return _direct_client() if is_wrongly_proxied(url) else http


def build_to_inspect(model: Model) -> models.Model:
    """Return pydantic-ai's object for `model`, to read its profile and not to send requests."""
    return build_model(model, None, http_client_for(model))


def _direct_client() -> httpx2.AsyncClient:
    """A client that is given its transport uses no proxy."""
    return create_async_httpx2_client(transport=httpx2.AsyncHTTPTransport(verify=_ssl_context()))


def _client_with_proxies(model: Model) -> httpx2.AsyncClient:
    """pydantic-ai's function takes certificates only in a transport, so its settings are copied."""
    direct = _direct_client()
    try:
        return httpx2.AsyncClient(
            verify=_ssl_context(),
            timeout=direct.timeout,
            headers=direct.headers,
            event_hooks=direct.event_hooks,
        )
    except (ValueError, ImportError, httpx2.InvalidURL) as error:
        raise Refusal(
            f"model `{model.id}`: the proxy in the environment cannot be used: {error}"
        ) from None


@functools.cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
