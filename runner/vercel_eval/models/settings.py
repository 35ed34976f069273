"""The settings that go with each request, and which of a spec's options a model ignores."""

from typing import cast
from urllib.parse import urlsplit

from pydantic_ai import models
from pydantic_ai.settings import ModelSettings

from vercel_eval.json_types import JsonObject
from vercel_eval.models.capabilities import ANTHROPIC_VERSION_WITH_TEMPERATURE, rejects_temperature
from vercel_eval.spec.model import Model

GATEWAY_CACHING: JsonObject = {"providerOptions": {"gateway": {"caching": "auto"}}}
_OLLAMA_PORT = 11434


def request_settings(model: Model, built: models.Model, *, cache: bool) -> ModelSettings:
    """Return the settings for a request. With `cache`, the provider is asked to cache it."""
    settings: JsonObject = {}
    if model.max_output_tokens is not None:
        settings["max_tokens"] = model.max_output_tokens
        if model.provider == "openai" and urlsplit(built.base_url or "").port == _OLLAMA_PORT:
            # Ollama ignores OpenAI's newer name for the limit.
            settings["extra_body"] = {"max_tokens": model.max_output_tokens}
    if model.temperature is not None:
        settings["temperature"] = model.temperature
        if built.system == "anthropic" and not rejects_temperature(built, model.reasoning):
            settings["extra_headers"] = {"anthropic-version": ANTHROPIC_VERSION_WITH_TEMPERATURE}
    if model.reasoning:
        settings["thinking"] = model.reasoning != "none" and model.reasoning
        # pydantic-ai drops `thinking` for a model that it does not know, as on a local server.
        is_known = built.profile.get("openai_supports_reasoning")
        if built.system not in ("anthropic", "google") and model.base_url and not is_known:
            settings["openai_reasoning_effort"] = model.reasoning
    if cache:
        settings = deep_merge(settings, _cache_settings(model))
    if model.settings:
        settings = deep_merge(settings, {"extra_body": model.settings})
    return cast(ModelSettings, settings)


def deep_merge(base: JsonObject, overrides: JsonObject) -> JsonObject:
    """Merge the two mappings at every depth. Where they differ, `overrides` wins."""
    merged = dict(base)
    for key, value in overrides.items():
        both_are_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = deep_merge(base[key], value) if both_are_mappings else value
    return merged


def _cache_settings(model: Model) -> JsonObject:
    if model.provider == "vercel":
        return {"extra_body": GATEWAY_CACHING}
    if model.provider == "anthropic":
        # Single blocks are marked, since proxies reject `cache`, which marks the whole request.
        return {
            "anthropic_cache_tool_definitions": True,
            "anthropic_cache_instructions": True,
            "anthropic_cache_messages": True,
        }
    return {"cache": True}


def unused_options(model: Model, built: models.Model) -> list[str]:
    """Return the options of `model` that are set and will have no effect."""
    asked = request_settings(model, built, cache=False)
    prepared, parameters = built.prepare_request(asked, models.ModelRequestParameters())
    kept = set(prepared or {}) - set(built.unsupported_settings)
    if rejects_temperature(built, model.reasoning):
        kept.discard("temperature")
    if parameters.thinking is not None or "openai_reasoning_effort" in kept:
        kept.add("thinking")
    options = {
        "temperature": "temperature",
        "max_tokens": "max_output_tokens",
        "thinking": "reasoning",
        "extra_body": "settings",
    }
    return [option for name, option in options.items() if name in asked and name not in kept]
