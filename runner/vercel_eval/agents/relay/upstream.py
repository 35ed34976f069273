"""Sends a program's request to the provider, with the key."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from pydantic_ai.exceptions import ModelHTTPError

from vercel_eval.agents.relay.protocols import ApiProtocol
from vercel_eval.errors import explain, is_shortage
from vercel_eval.json_types import JsonObject
from vercel_eval.models.client import Client
from vercel_eval.models.failures import FailureKind, classify
from vercel_eval.models.replies import lenient
from vercel_eval.models.retries import RetryableFailure, send_with_retries
from vercel_eval.text import parse_json

_SPENT_QUOTA = ("insufficient_quota", "billing_hard_limit", "credit balance")


@dataclass(frozen=True)
class UpstreamRequest:
    protocol: ApiProtocol
    body: JsonObject
    headers: Mapping[str, str]
    timeout: float  # for each attempt, until its reply begins


@dataclass(frozen=True)
class UpstreamResponse:
    """The provider's response to one attempt. Its body has been read, unless it is a stream."""

    http: httpx2.Response
    sent_at: float  # when the attempt began, on the event loop's clock

    @property
    def is_stream(self) -> bool:
        kind = self.http.headers.get("content-type", "")
        return self.http.is_success and kind.startswith("text/event-stream")

    @property
    def is_spent_quota(self) -> bool:
        return any(words in self.http.text for words in _SPENT_QUOTA)


class ProgramDisconnected(Exception):
    """The program stopped waiting while the provider was failing. The text is the failure."""


class _FinalFailure(Exception):
    """Ends the retry loop without counting as a success for the rate limiter."""

    def __init__(self, response: UpstreamResponse) -> None:
        self.response = response


async def send(
    client: Client, request: UpstreamRequest, is_disconnected: Callable[[], Awaitable[bool]]
) -> UpstreamResponse:
    """Return a reply, or a rejection that a retry cannot change. Raise `Fault` on giving up."""

    async def send_once(attempt: int) -> UpstreamResponse:
        sent_at = anyio.current_time()
        try:
            response = UpstreamResponse(await _post(client, request), sent_at)
            if response.is_stream:
                return response
            await response.http.aread()
        except Exception as error:
            if is_shortage(error):
                raise
            raise RetryableFailure(explain(error)) from None
        if response.http.is_success:
            _check_body(response, request.protocol, attempt)
            return response
        raise _exception_for_status(response, attempt)

    async def stop_if_disconnected(problem: str) -> None:
        if await is_disconnected():
            raise ProgramDisconnected(problem)

    try:
        return await send_with_retries(
            client.model, client.keys, send_once, request.timeout, stop_if_disconnected
        )
    except _FinalFailure as failure:
        return failure.response


async def _post(client: Client, request: UpstreamRequest) -> httpx2.Response:
    """Post through the provider's SDK, which knows the address and the key. Reads no body."""
    built: Any = client.built
    version = "/v1" if client.model.provider == "anthropic" else ""  # other base URLs include it
    try:
        response: httpx2.Response = await built.client.post(
            f"{version}/{request.protocol.route}",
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


def _exception_for_status(response: UpstreamResponse, attempt: int) -> Exception:
    http = response.http
    retry_after = None
    with suppress(ValueError):  # pydantic-ai reads the header's other forms, but not a fraction
        retry_after = float(http.headers.get("retry-after", ""))
    error = ModelHTTPError(
        http.status_code, "", http.text, headers=http.headers, retry_after=retry_after
    )
    kind = classify(error, attempt)
    if kind.is_retried and not response.is_spent_quota:
        return RetryableFailure(f"status {http.status_code}: {http.text}", kind, error.retry_after)
    return _FinalFailure(response)


def _check_body(response: UpstreamResponse, protocol: ApiProtocol, attempt: int) -> None:
    """Raise unless a response with a successful status holds a complete reply."""
    reader = protocol.new_reader()
    with suppress(ValueError):
        reader.add_body(lenient.mapping(parse_json(response.http.text)))
    if reader.is_complete:
        return
    if not reader.error:
        raise RetryableFailure(f"the reply cannot be read: {response.http.text}")
    kind = classify(ModelHTTPError(reader.error_status, "", reader.error), attempt)
    if kind in (FailureKind.CONTEXT_FULL, FailureKind.MALFORMED_CALL):
        raise _FinalFailure(response)
    # Even a rejection is retried: under the status 200, the program would take it for a reply.
    raise RetryableFailure(reader.error, kind)
