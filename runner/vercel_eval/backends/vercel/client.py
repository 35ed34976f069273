"""Makes the SDK's client, with rate limits and retries beneath it, and translates its errors.

Each request that the backend makes is safe to repeat. Stdin is written by offset, and a second
supervisor does nothing. If a create or a snapshot succeeded but its answer was lost, the backend
finds that out itself.
"""

import math
import os
import random
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

import anyio
import httpx2
from vercel.sandbox import (
    SandboxApiError,
    SandboxClient,
    SandboxCredentials,
    SandboxError,
    SandboxServiceOptions,
)

from vercel_eval.backends.protocol import Notify, Settings
from vercel_eval.backends.vercel.credentials import current_credentials
from vercel_eval.backends.vercel.log import claim_connection
from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.timeouts import pause_deadline

RETRY_TIMEOUT = 180.0  # seconds for one request and all its retries
QUOTA_TIMEOUT = 3600.0  # the wait for quota; longer than a sandbox lives on the Hobby plan
CALLS_A_MINUTE = 1000.0  # the Hobby plan's limit
DELETES_A_SECOND = 18.0  # Vercel limits deletes separately from other calls
LOG_READ_TIMEOUT = 50.0  # three missed heartbeats
REQUEST_TIMEOUT = 60.0  # for one attempt, so that several fit into RETRY_TIMEOUT
_MIN_PAUSE = 0.1  # between attempts; the pause doubles up to _MAX_BACKOFF
_MAX_BACKOFF = 10.0
_NOTIFY_AFTER = 0.25  # a shorter wait for the rate limit is not worth a notice
# Vercel's error codes for states that pass by themselves.
_TRANSIENT_ERRORS = ("image_not_ready", "sandbox_stopping", "sandbox_snapshotting")


class ApiFault(Fault):
    """A request to Vercel failed. `status` is the HTTP status, if there was an answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class QuotaExceeded(Fault):
    """The account may not start another sandbox yet. `retry_after` is in seconds."""

    def __init__(self, message: str, retry_after: float | None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ApiSettings(NamedTuple):
    """The limits on calls to Vercel's API that environment variables can change."""

    retry_timeout: float
    quota_timeout: float
    calls_a_minute: float


def _positive_number(variable: str, default: float) -> float:
    with suppress(ValueError):
        value = float(os.environ.get(variable) or default)
        if 0 < value < math.inf:
            return value
    raise Refusal(f"{variable} must be a number above 0")


def api_settings() -> ApiSettings:
    """Return the settings from the environment. Raises `Refusal` if one is invalid."""
    return ApiSettings(
        retry_timeout=_positive_number("VERCEL_EVAL_API_PATIENCE", RETRY_TIMEOUT),
        quota_timeout=_positive_number("VERCEL_EVAL_API_PATIENCE", QUOTA_TIMEOUT),
        calls_a_minute=_positive_number("VERCEL_EVAL_API_RATE", CALLS_A_MINUTE),
    )


class RateLimiter:
    """A token bucket."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._interval = 1 / per_second
        self._burst = burst
        self._due = 0.0  # when the latest caller may go ahead

    async def wait(self) -> float:
        """Wait for the caller's turn, and return how many seconds that took."""
        now = time.monotonic()
        # Idle time is saved up for later calls, but for no more than one burst of them.
        earliest = now - self._burst * self._interval
        self._due = max(self._due, earliest) + self._interval
        seconds = max(0, self._due - now)
        with pause_deadline() if seconds else nullcontext():
            await anyio.sleep(seconds)
        return seconds


@cache
def _limiters(calls_a_minute: float) -> tuple[RateLimiter, RateLimiter]:
    """Return the limiters for all calls and for deletes, which this process's clients share."""
    # A full burst and a minute's refill add up to the limit.
    calls = RateLimiter(per_second=calls_a_minute * 0.9 / 60, burst=calls_a_minute * 0.1)
    deletes = RateLimiter(per_second=DELETES_A_SECOND, burst=2)
    return calls, deletes


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _retry_after(response: httpx2.Response) -> float | None:
    """Return the seconds to wait that the response asks for, as a number or as a date."""
    header = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return None


def _is_worth_retrying(response: httpx2.Response) -> bool:
    if response.is_server_error or response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        return True
    return response.is_error and any(code in response.text for code in _TRANSIENT_ERRORS)


def _opens_a_log(request: httpx2.Request) -> bool:
    return request.url.path.endswith("/logs")


def _is_create(request: httpx2.Request) -> bool:
    return request.url.path.endswith("/v3/sandboxes")


def _starts_a_sandbox(request: httpx2.Request) -> bool:
    return _is_create(request) or request.url.params.get("resume") == "true"


class RetryingClient(httpx2.AsyncClient):
    """An HTTP client that keeps to Vercel's rate limits, and retries transient failures."""

    def __init__(self, notify: Notify) -> None:
        super().__init__(verify=_certificates(), limits=httpx2.Limits(max_connections=32))
        # Following a supervisor's log holds a connection. In a shared pool, the logs would leave
        # none for the requests that stop the sandboxes.
        self._streams = httpx2.AsyncClient(
            verify=_certificates(), limits=httpx2.Limits(max_connections=None)
        )
        self._notify = notify
        settings = api_settings()
        self._retry_timeout = settings.retry_timeout
        self._rate = settings.calls_a_minute
        self._calls, self._deletes = _limiters(self._rate)

    async def aclose(self) -> None:
        await self._streams.aclose()
        await super().aclose()

    async def _attempt(self, request: httpx2.Request) -> httpx2.Response:
        is_stream = _opens_a_log(request)
        if is_stream:
            wait = min(LOG_READ_TIMEOUT, self._retry_timeout / 2)
            timeout = httpx2.Timeout(wait, read=LOG_READ_TIMEOUT, pool=None)
        else:
            wait = min(REQUEST_TIMEOUT, self._retry_timeout / 2)
            timeout = httpx2.Timeout(wait, pool=None)
        request.extensions["timeout"] = timeout.as_dict()
        # A create is shielded: cut short, it could still create the sandbox after its removal.
        with anyio.CancelScope(shield=_is_create(request)):
            if is_stream:
                response = await self._streams.send(request, stream=True)
            else:
                response = await super().send(request)
            if response.is_error:
                await response.aread()
        return response

    async def _wait_for_turn(self, request: httpx2.Request) -> None:
        if await self._calls.wait() > _NOTIFY_AFTER:
            self._notify(
                f"this run slows down to keep within {self._rate:g} calls a minute to Vercel's "
                "API; if your plan allows more, set VERCEL_EVAL_API_RATE"
            )
        if request.method == "DELETE":
            await self._deletes.wait()

    async def send(self, request: httpx2.Request, **options: object) -> httpx2.Response:
        if _opens_a_log(request):
            claim_connection()
        await request.aread()
        spent = 0.0
        backoff = _MIN_PAUSE
        while True:
            await self._wait_for_turn(request)
            started = time.monotonic()
            try:
                response = await self._attempt(request)
            except httpx2.TransportError as error:
                cause = f"did not answer ({type(error).__name__})"
                asked_pause = None
                is_throttled = False
            else:
                if not _is_worth_retrying(response):
                    return response
                cause = f"answered {response.status_code} {response.text[:200]}"
                asked_pause = _retry_after(response)
                is_throttled = response.status_code == HTTPStatus.TOO_MANY_REQUESTS
            if is_throttled and _starts_a_sandbox(request):
                # `StartQueue` catches this, and waits for room.
                raise QuotaExceeded(f"Vercel's API {cause}", asked_pause)

            if asked_pause is None:
                pause = backoff * random.uniform(0.7, 1.3)
            else:
                pause = max(asked_pause, _MIN_PAUSE)
            spent += time.monotonic() - started + pause
            if spent > self._retry_timeout:
                # The SDK would answer an httpx error with retries of its own, but not a `Fault`.
                raise Fault(
                    f"Vercel's API {cause} to {request.method} {request.url.path}; "
                    f"gave up within {self._retry_timeout:g}s"
                )
            waiting = f"{asked_pause:.0f}s as asked" if asked_pause else "and trying again"
            self._notify(f"Vercel's API {cause}; waiting {waiting}")
            with pause_deadline() if is_throttled else nullcontext():
                await anyio.sleep(pause)
            backoff = min(backoff * 2, _MAX_BACKOFF)


def new_sdk_client(settings: Settings, notify: Notify) -> SandboxClient:
    async def credentials() -> SandboxCredentials:
        found = await current_credentials(settings)
        # Another project would know none of the run's sandboxes, and report them all as removed.
        if settings.get("project_id", found.project_id) != found.project_id:
            raise Refusal(
                f"this run used Vercel project {settings['project_id']}; "
                "the credentials are for another"
            )
        return SandboxCredentials(
            token=found.token, team_id=found.team_id, project_id=found.project_id
        )

    options = SandboxServiceOptions(
        base_url=os.environ.get("VERCEL_EVAL_API_URL") or None, credentials_factory=credentials
    )
    return SandboxClient.create(
        options=options, httpx_client_factory=lambda: RetryingClient(notify)
    )


@contextmanager
def translate_errors(doing: str) -> Iterator[None]:
    """Turn the SDK's errors into an `ApiFault` that says "Vercel could not {doing}"."""
    try:
        yield
    except (SandboxError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = getattr(error, "cause", error)
        if not isinstance(cause, SandboxApiError):
            raise ApiFault(f"Vercel could not {doing}: {explain(cause)}") from None
        message = f"Vercel could not {doing}: {cause} ({cause.code})"
        if cause.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            message += "; check the token, team and project with `vercel-eval doctor`"
        raise ApiFault(message, cause.status_code) from None


@contextmanager
def ignore_not_found(doing: str) -> Iterator[None]:
    """Like `translate_errors`, but leave the block silently if what it asks for does not exist."""
    try:
        with translate_errors(doing):
            yield
    except ApiFault as fault:
        if fault.status != HTTPStatus.NOT_FOUND:
            raise
