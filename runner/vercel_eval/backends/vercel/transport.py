"""Rate limits and retries, beneath the SDK, so that every request gets the same ones.

Repeating is safe for each request that the backend makes: stdin is written by offset, a second supervisor does
nothing, and the backend itself resolves a create or a snapshot that had been applied after all.
"""

import math
import os
import random
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache

import anyio
import httpx2

from vercel_eval.backends.protocol import Notify
from vercel_eval.errors import Fault, Refusal

PATIENCE = 180.0  # seconds for one request and all its retries
CALLS_A_MINUTE = 1000.0  # the Hobby plan's limit
DELETES_A_SECOND = 18.0
STREAM_SILENCE = 50.0  # three missed heartbeats


def _setting(variable: str, default: float) -> float:
    with suppress(ValueError):
        if 0 < (value := float(os.environ.get(variable) or default)) < math.inf:
            return value
    raise Refusal(f"{variable} must be a number above 0")


class Limiter:
    """A token bucket."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._interval, self._burst = 1 / per_second, burst
        self._due = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        self._due = max(self._due, now - self._burst * self._interval) + self._interval
        await anyio.sleep(max(0, self._due - now))


@cache
def _limiters(calls_a_minute: float) -> tuple[Limiter, Limiter]:
    """Shared by every client in the process. A full burst and a minute's refill add up to the limit."""
    return Limiter(calls_a_minute * 0.9 / 60, calls_a_minute * 0.1), Limiter(DELETES_A_SECOND, 2)


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _retry_after(response: httpx2.Response) -> float | None:
    header = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return None


def check_settings() -> tuple[float, float]:
    return _setting("VERCEL_EVAL_API_PATIENCE", PATIENCE), _setting("VERCEL_EVAL_API_RATE", CALLS_A_MINUTE)


class PatientClient(httpx2.AsyncClient):
    def __init__(self, notify: Notify) -> None:
        super().__init__(verify=_certificates(), limits=httpx2.Limits(max_connections=32))
        # Each followed supervisor holds a connection, and in one pool they would starve the requests that stop them.
        self._streams = httpx2.AsyncClient(verify=_certificates(), limits=httpx2.Limits(max_connections=None))
        self._notify = notify
        self._patience, rate = check_settings()
        self._calls, self._deletes = _limiters(rate)

    async def aclose(self) -> None:
        await self._streams.aclose()
        await super().aclose()

    async def _attempt(self, request: httpx2.Request) -> httpx2.Response:
        is_stream = request.url.path.endswith("/logs")
        wait = min(STREAM_SILENCE if is_stream else 60.0, self._patience / 2)
        request.extensions["timeout"] = httpx2.Timeout(
            wait, read=STREAM_SILENCE if is_stream else wait, pool=None
        ).as_dict()
        # A create that is abandoned in flight could land after the delete that is meant to undo it.
        with anyio.CancelScope(shield=request.url.path.endswith("/v3/sandboxes")):
            response = await (self._streams.send(request, stream=True) if is_stream else super().send(request))
            if response.is_error:
                await response.aread()
        return response

    async def send(self, request: httpx2.Request, **options: object) -> httpx2.Response:
        await request.aread()
        spent, backoff = 0.0, 0.1
        while True:
            await self._calls.wait()
            if request.method == "DELETE":
                await self._deletes.wait()
            started, asked = time.monotonic(), None
            try:
                response = await self._attempt(request)
                passing = response.is_error and any(
                    code in response.text for code in ("image_not_ready", "sandbox_stopping", "sandbox_snapshotting")
                )
                if not (passing or response.status_code == 429 or response.is_server_error):
                    return response
                cause, asked = f"answered {response.status_code} {response.text[:200]}", _retry_after(response)
            except httpx2.TransportError as error:
                cause = f"did not answer ({type(error).__name__})"
            pause = backoff * random.uniform(0.7, 1.3) if asked is None else max(asked, 0.1)
            spent += time.monotonic() - started + pause
            if spent > self._patience:
                # Not an error of httpx, which the SDK would retry all over again.
                raise Fault(
                    f"Vercel's API {cause} to {request.method} {request.url.path}; gave up within {self._patience:g}s"
                )
            self._notify(
                f"Vercel's API {cause}; waiting" + (f" {asked:.0f}s as asked" if asked else " and trying again")
            )
            await anyio.sleep(pause)
            backoff = min(backoff * 2, 10)
