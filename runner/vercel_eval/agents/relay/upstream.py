"""Sends a program's request to the provider, with the key, and tries again when that fails."""

import itertools
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2

from vercel_eval.agents.relay.wire import ApiProtocol
from vercel_eval.errors import explain, is_shortage
from vercel_eval.json_types import JsonObject
from vercel_eval.models.client import Client
from vercel_eval.models.failures import is_lasting_full_context, names_full_context
from vercel_eval.models.limiter import Limiter
from vercel_eval.models.patience import RetryPolicy, given_up
from vercel_eval.models.retries import (
    is_temporary_status,
    names_malformed_call,
    pause_after,
)
from vercel_eval.text import clip, parse_json

_MAX_PROBLEM = 1000
_TOO_MANY_REQUESTS = 429
_SPENT_QUOTA = ("insufficient_quota", "billing_hard_limit", "credit balance")


@dataclass(frozen=True)
class Outgoing:
    dialect: ApiProtocol
    body: JsonObject
    headers: Mapping[str, str]
    timeout: float  # for each attempt, until its reply begins


@dataclass(frozen=True)
class Answer:
    """The provider's last word on a request. Only a stream is still to be read."""

    response: httpx2.Response
    asked_at: float

    @property
    def is_stream(self) -> bool:
        kind = self.response.headers.get("content-type", "")
        return self.response.is_success and kind.startswith("text/event-stream")

    @property
    def is_spent_quota(self) -> bool:
        return any(words in self.response.text for words in _SPENT_QUOTA)


class Abandoned(Exception):
    """The program stopped waiting while the provider was failing. The text is the failure."""


def is_agents_doing(error: str) -> bool:
    """Whether the provider's error is one that the program is told of, and is graded on."""
    return names_full_context(error) or names_malformed_call(error)


async def send(
    client: Client, limiter: Limiter, request: Outgoing, has_left: Callable[[], Awaitable[bool]]
) -> Answer:
    """Return a reply or a rejection, holding a slot of `limiter` until it begins.

    Raises `Fault` once there is no use in trying again.
    """
    retrying = RetryPolicy(limiter)
    for attempt in itertools.count(1):
        async with retrying.slot():
            result = await _attempt(client, limiter, request)
        if isinstance(result, Answer):
            return result
        problem = clip(client.hide_keys(result.problem), _MAX_PROBLEM)
        pause = max(pause_after(attempt), result.retry_after or 0)
        if not retrying.lasts(attempt, pause, is_throttled=result.is_throttled):
            break
        await anyio.sleep(pause)
        if await has_left():
            raise Abandoned(problem)
    raise given_up(client.model, attempt, problem)


@dataclass(frozen=True)
class _Setback:
    problem: str
    is_throttled: bool = False
    retry_after: float | None = None


async def _attempt(client: Client, limiter: Limiter, request: Outgoing) -> Answer | _Setback:
    asked_at = anyio.current_time()
    try:
        with anyio.fail_after(request.timeout):
            answer = Answer(await _post(client, request), asked_at)
            if not answer.is_stream:
                await answer.response.aread()
    except TimeoutError:
        return _Setback(f"no reply within {request.timeout:.3g}s")
    except Exception as error:
        if is_shortage(error):
            raise
        return _Setback(explain(error))
    setback = _setback(answer, request.dialect)
    if setback and setback.is_throttled:
        limiter.throttled(setback.retry_after)
    elif answer.response.is_success:
        limiter.succeeded()
    return setback or answer


async def _post(client: Client, request: Outgoing) -> httpx2.Response:
    """The provider's own SDK knows the address and adds the key. It leaves the reply unread."""
    built: Any = client.built
    version = "/v1" if client.model.provider == "anthropic" else ""  # the others' address has it
    try:
        response: httpx2.Response = await built.client.post(
            f"{version}/{request.dialect.route}",
            body=request.body,
            options={"headers": dict(request.headers), "timeout": None},
            cast_to=httpx2.Response,
            stream=True,
        )
    except Exception as error:
        rejection = getattr(error, "response", None)
        if not isinstance(rejection, httpx2.Response):
            raise
        return rejection
    return response


def _setback(answer: Answer, dialect: ApiProtocol) -> _Setback | None:
    """Why the same request should be sent again, if it should."""
    response = answer.response
    if answer.is_stream:
        return None
    if response.is_success:
        return _garbled(response.text, dialect)
    status = response.status_code
    if not is_temporary_status(status) or answer.is_spent_quota:
        return None
    if names_malformed_call(response.text):  # the model's mistake, which the program is told of
        return None
    if status != _TOO_MANY_REQUESTS and is_lasting_full_context(response.text):
        return None
    retry_after = None
    with suppress(ValueError):
        retry_after = float(response.headers.get("retry-after", ""))
    return _Setback(f"status {status}: {response.text}", status == _TOO_MANY_REQUESTS, retry_after)


def _garbled(text: str, dialect: ApiProtocol) -> _Setback | None:
    reader = dialect.reader()
    with suppress(ValueError):
        body = parse_json(text)
        reader.add_body(body if isinstance(body, dict) else {})
    if reader.is_complete or is_lasting_full_context(reader.error):
        return None
    return _Setback(reader.error or f"the reply cannot be read: {text}")
