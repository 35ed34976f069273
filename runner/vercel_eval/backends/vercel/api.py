"""Makes the SDK's clients, and translates its errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from vercel.sandbox import SandboxApiError, SandboxClient, SandboxCredentials, SandboxError, SandboxServiceOptions

from vercel_eval.backends.protocol import Notify, Settings
from vercel_eval.backends.vercel.credentials import current
from vercel_eval.backends.vercel.transport import PatientClient
from vercel_eval.errors import Fault, Refusal, explain


class ApiFault(Fault):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def new_sdk_client(settings: Settings, notify: Notify) -> SandboxClient:
    async def credentials() -> SandboxCredentials:
        found = await current(settings)
        # In another project every name would answer 404, and so pass for removed.
        if settings.get("project_id", found.project_id) != found.project_id:
            raise Refusal(f"this run used Vercel project {settings['project_id']}; the credentials are for another")
        return SandboxCredentials(token=found.token, team_id=found.team_id, project_id=found.project_id)

    options = SandboxServiceOptions(
        base_url=os.environ.get("VERCEL_EVAL_API_URL") or None, credentials_factory=credentials
    )
    return SandboxClient.create(options=options, httpx_client_factory=lambda: PatientClient(notify))


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except (SandboxError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = getattr(error, "cause", error)
        if not isinstance(cause, SandboxApiError):
            raise ApiFault(f"Vercel could not {doing}: {explain(cause)}") from None
        advice = (
            "; check the token, team and project with `vercel-eval doctor`" if cause.status_code in (401, 403) else ""
        )
        raise ApiFault(f"Vercel could not {doing}: {cause} ({cause.code}){advice}", cause.status_code) from None


@contextmanager
def unless_gone(doing: str) -> Iterator[None]:
    try:
        with translated(doing):
            yield
    except ApiFault as fault:
        if fault.status != 404:
            raise
