"""Lays the options of the spec's model over a program's request, as far as the model takes them."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress

from pydantic_ai import models

from vercel_eval.agents.relay.gemini import standard_form
from vercel_eval.json_types import JsonObject
from vercel_eval.models.capabilities import (
    ANTHROPIC_VERSION_WITH_TEMPERATURE,
    gemini_level,
    openai_effort,
    profile_of,
    rejects_temperature,
)
from vercel_eval.models.http_clients import build_to_inspect
from vercel_eval.models.replies import lenient
from vercel_eval.models.settings import GATEWAY_CACHING, deep_merge
from vercel_eval.spec.model import Model

_MIN_CLAUDE_BUDGET = 1024  # tokens of thinking


class ModelOptions:
    """Each protocol's method returns the request to send. `notify` is told what is left out."""

    def __init__(
        self,
        model: Model,
        built: models.Model,
        headers: Mapping[str, str],
        notify: Callable[[str], None],
    ) -> None:
        self._model = model
        self._built = built
        self._profile = profile_of(built)
        self._headers = headers
        self._notify = notify

    def chat(self, request: JsonObject) -> JsonObject:
        request = dict(request)
        if effort := self._openai_effort(in_chat=True):
            request["reasoning_effort"] = effort
        request |= self._temperature(lenient.string(request.get("reasoning_effort")) or None)
        names = [name for name in ("max_tokens", "max_completion_tokens") if name in request]
        request |= self._output_limit(*names or ["max_completion_tokens"])
        if request.get("stream"):  # a stream has no token counts unless they are asked for
            request["stream_options"] = {"include_usage": True}
        return self._with_settings(request)

    def responses(self, request: JsonObject) -> JsonObject:
        if effort := self._openai_effort(in_chat=False):
            request = deep_merge(request, {"reasoning": {"effort": effort}})
        effort = lenient.string(lenient.mapping(request.get("reasoning")).get("effort")) or None
        options = self._temperature(effort) | self._output_limit("max_output_tokens")
        return self._with_settings(request | options)

    def messages(self, request: JsonObject) -> JsonObject:
        # The way to ask for reasoning differs from model to model, so that is left to the program.
        if limit := self._output_limit("max_tokens"):
            request = self._with_budget_below(limit["max_tokens"], request | limit)
        thinks = lenient.mapping(request.get("thinking")).get("type") in ("enabled", "adaptive")
        temperature = self._temperature("high" if thinks else None)
        version = self._headers.get("anthropic-version")
        if temperature and version != ANTHROPIC_VERSION_WITH_TEMPERATURE:
            self._notify("`temperature` is not used: the program's version of the API has none")
        elif temperature:
            request = request | temperature
            if self._profile.get("anthropic_disallows_temperature_with_top_p"):
                request.pop("top_p", None)
        return self._with_settings(request)

    def gemini(self, request: JsonObject) -> JsonObject:
        config = lenient.mapping(request.get("generationConfig"))
        config = config | self._temperature(None) | self._output_limit("maxOutputTokens")
        if thinking := self._gemini_thinking():
            given = lenient.mapping(config.get("thinkingConfig"))
            # Google rejects a level together with a budget.
            others = given.keys() - {"thinkingLevel", "thinkingBudget"}
            config["thinkingConfig"] = {name: given[name] for name in others} | thinking
        settings = self._model.settings
        with suppress(ValueError):  # Google then says what is wrong with them
            settings = standard_form(settings)
        return deep_merge(request | {"generationConfig": config}, settings)

    def _with_settings(self, request: JsonObject) -> JsonObject:
        # Claude takes only four cache marks, so a program that sets its own is given no more.
        if self._model.provider == "vercel" and '"cache_control": {' not in json.dumps(request):
            request = deep_merge(request, GATEWAY_CACHING)
        return deep_merge(request, self._model.settings)

    def _temperature(self, effort: str | None) -> JsonObject:
        if self._model.temperature is None:
            return {}
        if rejects_temperature(self._built, effort):
            self._notify("`temperature` is not used: the model rejects it in such a request")
            return {}
        return {"temperature": self._model.temperature}

    def _output_limit(self, *names: str) -> JsonObject:
        limit = self._model.max_output_tokens
        if limit is None:
            return {}
        highest = self._profile.get("anthropic_max_output_tokens") or limit
        return dict.fromkeys(names, min(limit, highest))

    def _openai_effort(self, *, in_chat: bool) -> str | None:
        wanted = self._model.reasoning
        effort = openai_effort(self._model, self._built, in_chat=in_chat)
        if effort != wanted:
            instead = f"sent as `{effort}`" if effort else "not used"
            self._notify(f"`reasoning: {wanted}` is {instead}: the model rejects it")
        return effort

    def _with_budget_below(self, limit: int, request: JsonObject) -> JsonObject:
        thinking = lenient.mapping(request.get("thinking"))
        if lenient.count(thinking.get("budget_tokens")) < limit:
            return request
        if limit > _MIN_CLAUDE_BUDGET:
            budget = max(limit // 2, _MIN_CLAUDE_BUDGET)  # the rest is for the answer
            self._notify(f"the thinking budget is lowered to {budget}, to fit `max_output_tokens`")
            return request | {"thinking": thinking | {"budget_tokens": budget}}
        self._notify("thinking is turned off: `max_output_tokens` is below its smallest budget")
        return _without_thinking(request)

    def _gemini_thinking(self) -> JsonObject:
        effort = self._model.reasoning
        if effort == "none" and self._profile.get("google_disables_thinking_with_zero_budget"):
            return {"thinkingBudget": 0}
        level = gemini_level(self._built, effort) if effort else None
        return {"thinkingLevel": level} if level else {}


def _without_thinking(request: JsonObject) -> JsonObject:
    """Anthropic rejects an edit that clears thinking, unless thinking is on."""
    request = request | {"thinking": {"type": "disabled"}}
    edits = lenient.mappings(lenient.mapping(request.get("context_management")).get("edits"))
    kept = [edit for edit in edits if not str(edit.get("type")).startswith("clear_thinking")]
    return deep_merge(request, {"context_management": {"edits": kept}}) if edits else request


def never_used(model: Model, protocol: str) -> list[str]:
    """Return the options of `model` that are left out, whatever the program asks for."""
    if model.temperature is None and not model.reasoning:
        return []
    built = build_to_inspect(model)
    unused = []
    # In Messages, and without `reasoning`, it is the program that decides whether to reason.
    effort = "none" if protocol == "messages" else model.reasoning or "none"
    if model.temperature is not None and rejects_temperature(built, effort):
        unused.append("temperature")
    if model.reasoning and protocol != "messages":
        if protocol == "gemini":
            is_used = bool(gemini_level(built, model.reasoning))
        else:
            is_used = bool(openai_effort(model, built, in_chat=protocol == "chat"))
        unused += [] if is_used else ["reasoning"]
    return unused
