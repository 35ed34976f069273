"""Makes the SDK's clients, and translates its errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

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
from vercel_eval.backends.vercel.transport import RetryingClient
from vercel_eval.errors import Fault, Refusal, explain


class ApiFault(Fault):
    """A request to Vercel failed. `status` is the HTTP status, if there was an answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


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
