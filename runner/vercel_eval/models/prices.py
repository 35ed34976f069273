"""What a model's reply costs."""

from contextlib import suppress
from functools import lru_cache

from pydantic_ai import models
from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from vercel_eval.records.types.usage import Usage

_DECIMALS = 9  # keeps the price of a single token, and drops floating-point noise


def priced_usage(built: models.Model, used: RequestUsage, served_as: str | None) -> Usage:
    """Return a reply's tokens and cost, as they are recorded."""
    cost = _price(built, used, served_as)
    return Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, cost)


def _price(built: models.Model, usage: RequestUsage, served_as: str | None = None) -> float | None:
    """Return the cost in dollars, or None if the price is unknown.

    `served_as` is the model that the provider says it used. Its price is tried first.
    """
    for name in filter(None, (served_as, built.model_name)):
        provider, url = built.system, built.base_url
        if provider == "vercel":  # AI Gateway passes on the price of the model's maker
            provider, _, name = name.partition("/")
            url = None
        cost = _cost(usage, name, provider, url) if _is_listed(name, provider, url) else None
        if cost is not None:
            return cost
    return None


def has_price(built: models.Model) -> bool:
    return _price(built, RequestUsage(input_tokens=1, output_tokens=1)) is not None


@lru_cache(maxsize=256)
def _is_listed(name: str, provider: str, url: str | None) -> bool:
    """Cached, because the search for a name that is not listed goes through every price."""
    return _cost(RequestUsage(input_tokens=1, output_tokens=1), name, provider, url) is not None


def _cost(usage: RequestUsage, name: str, provider: str, url: str | None) -> float | None:
    response = ModelResponse(
        [], usage=usage, model_name=name, provider_name=provider, provider_url=url
    )
    with suppress(LookupError, ValueError):
        return round(float(response.cost().total_price), _DECIMALS)
    return None
