"""Finds the token, team and project for Vercel. No message here ever quotes a token."""

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from base64 import urlsafe_b64decode
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import anyio

from vercel_eval.backends.protocol import Settings
from vercel_eval.errors import Refusal

_ACCESS_VARIABLES = ("VERCEL_TOKEN", "VERCEL_TEAM_ID", "VERCEL_PROJECT_ID")
VARIABLES = (*_ACCESS_VARIABLES, "VERCEL_OIDC_TOKEN", "VERCEL_OIDC_TOKEN_FILE")

# All of these are in seconds.
CLI_TIMEOUT = 60.0  # every request may be waiting for the token, so the CLI must not hang
_RENEWAL_MARGIN = 300.0  # how long before its expiry a token is renewed
_MAX_TOKEN_AGE = 12 * 3600.0  # so that a token with no expiry is renewed too
_RETRY_WITH_TOKEN = 15.0  # the pause after a failed renewal, while the old token works
_RETRY_WITHOUT_TOKEN = 2.0  # the same pause, when there is no working token

_SET_ACCESS_TOKEN = "set VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID"
_SETUP_HINT = (
    f"{_SET_ACCESS_TOKEN}; or set VERCEL_OIDC_TOKEN; "
    "or run `vercel login` and pass --scope TEAM --project NAME"
)


@dataclass(frozen=True)
class Credentials:
    token: str = field(repr=False)
    team_id: str
    project_id: str


class _Claims(NamedTuple):
    """The claims of an OIDC token. An id is empty if the token has none."""

    team_id: str = ""
    project_id: str = ""
    expires: float = math.inf


@dataclass(frozen=True)
class _CliToken:
    """The CLI's latest answer for one team and project."""

    # A failure's message is kept too, so that waiting requests do not each ask the CLI again.
    outcome: Credentials | str
    renew_at: float
    expires: float = 0.0


_issued: dict[tuple[str, str], _CliToken] = {}
_renewing = threading.Lock()  # An async lock would belong to one event loop.


async def current_credentials(settings: Settings) -> Credentials:
    """Return the credentials, or raise `Refusal`. It is cheap enough to call for every request."""
    scope = settings.get("scope")
    project = settings.get("project")
    if not scope and not project:
        return _from_environment()
    if not scope or not project:
        raise Refusal("--scope and --project go together: pass --scope TEAM --project NAME")
    issued = await _from_login(scope, project)
    if isinstance(issued.outcome, str):
        raise Refusal(issued.outcome)
    return issued.outcome


async def _from_login(scope: str, project: str) -> _CliToken:
    """Return the CLI's answer, renewed if that is due. Only one caller at a time asks the CLI."""
    key = (scope, project)
    while True:
        known = _issued.get(key)
        if known and time.time() < known.renew_at:
            return known
        if _renewing.acquire(blocking=False):
            try:
                # Another thread may have renewed the token just before this thread got the lock.
                if _issued.get(key) is known:
                    _issued[key] = await _renew(scope, project, known)
            finally:
                _renewing.release()
        elif known and time.time() < known.expires:
            return known
        else:
            await anyio.sleep(0.05)


def variable(name: str) -> str:
    """Return an environment variable without surrounding space. It is empty if it is not set."""
    return os.environ.get(name, "").strip()


def _check_characters(token: str, source: str) -> None:
    # An HTTP library would reject such a token too, but quote it in its error.
    if not re.fullmatch(r"[!-~]+", token):
        raise Refusal(
            f"the token from {source} is empty or has characters that no token has; copy it again"
        )


def _from_environment() -> Credentials:
    token = variable("VERCEL_TOKEN")
    team = variable("VERCEL_TEAM_ID")
    project = variable("VERCEL_PROJECT_ID")
    if token and team and project:
        _check_characters(token, "VERCEL_TOKEN")
        return Credentials(token, team, project)

    missing = " and ".join(name for name in _ACCESS_VARIABLES if not variable(name))
    try:
        credentials = _from_oidc_variables(team, project)
    except Refusal as error:
        if token:
            raise Refusal(f"{error}; to use VERCEL_TOKEN, also set {missing}") from None
        raise
    if credentials:
        return credentials
    if token or team or project:
        raise Refusal(f"the Vercel credentials are incomplete: also set {missing}")
    raise Refusal(f"there are no Vercel credentials: {_SETUP_HINT}")


def _from_oidc_variables(team: str, project: str) -> Credentials | None:
    """Return the credentials of the environment's OIDC token, if it has one.

    If `team` and `project` are both given, they replace those that the token names.
    """
    if variable("VERCEL_OIDC_TOKEN"):
        source = "VERCEL_OIDC_TOKEN"
        token = variable(source)
    elif variable("VERCEL_OIDC_TOKEN_FILE"):
        source = "VERCEL_OIDC_TOKEN_FILE"
        # It is read each time, because whoever wrote the file also renews it.
        token = _read_token_file(variable(source))
    else:
        return None
    claims = _unexpired_claims(token, source)
    if team and project:
        return Credentials(token, team, project)
    return _from_claims(token, claims, source)


def _read_token_file(path: str) -> str:
    try:
        return Path(path).read_text("utf-8", "replace").strip()
    except OSError as error:
        # The message leaves out the path, which may be a token in the wrong variable.
        raise Refusal(
            f"cannot read the file that VERCEL_OIDC_TOKEN_FILE names: {error.strerror}"
        ) from None


def _read_claims(token: str) -> _Claims:
    """Return the claims of a token, without checking its signature: Vercel does that."""
    try:
        payload = json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return _Claims()
    if not isinstance(payload, dict):
        return _Claims()
    team = payload.get("owner_id")
    project = payload.get("project_id")
    expires = payload.get("exp")
    return _Claims(
        team_id=team if isinstance(team, str) else "",
        project_id=project if isinstance(project, str) else "",
        expires=expires if isinstance(expires, int | float) else math.inf,
    )


def _unexpired_claims(token: str, source: str) -> _Claims:
    _check_characters(token, source)
    claims = _read_claims(token)
    if claims.expires <= time.time():
        raise Refusal(f"the token from {source} has expired: get a new one, or {_SET_ACCESS_TOKEN}")
    return claims


def _from_claims(token: str, claims: _Claims, source: str) -> Credentials:
    if not (claims.team_id and claims.project_id):
        raise Refusal(
            f"the token from {source} is not an OIDC token that names a team and a project: "
            f"{_SETUP_HINT}"
        )
    return Credentials(token, claims.team_id, claims.project_id)


async def _renew(scope: str, project: str, known: _CliToken | None) -> _CliToken:
    source = "`vercel project token`"
    try:
        token = await _ask_cli(scope, project)
        claims = _unexpired_claims(token, source)
        credentials = _from_claims(token, claims, source)
    except Refusal as error:
        now = time.time()
        # One failed renewal must not end a run whose token still works.
        if known and now < known.expires:
            retry_at = min(now + _RETRY_WITH_TOKEN, known.expires)
            return _CliToken(known.outcome, retry_at, known.expires)
        return _CliToken(str(error), now + _RETRY_WITHOUT_TOKEN)
    now = time.time()
    lifetime = min(claims.expires - now, _MAX_TOKEN_AGE)
    # A token too short-lived for the margin is renewed halfway through.
    renew_at = now + max(lifetime - _RENEWAL_MARGIN, lifetime / 2)
    return _CliToken(credentials, renew_at, claims.expires)


async def run_cli(
    *arguments: str, timeout: float = CLI_TIMEOUT
) -> subprocess.CompletedProcess[bytes]:
    """Run the Vercel CLI as the user who is logged in. Raises `Refusal` if it gives no answer."""
    program = shutil.which("vercel")
    if not program:
        raise Refusal(
            "--scope and --project need the Vercel CLI: "
            "run `npm install -g vercel`, then `vercel login`"
        )
    # These would take the place of the login and the project that the flags ask for.
    overriding = (*VARIABLES, "VERCEL_ORG_ID")
    env = {name: value for name, value in os.environ.items() if name not in overriding}
    env |= {"NO_COLOR": "1", "NO_UPDATE_NOTIFIER": "1", "VERCEL_TELEMETRY_DISABLED": "1"}
    try:
        # It runs in an empty folder, because the current one may be linked to another project.
        with tempfile.TemporaryDirectory() as folder, anyio.fail_after(timeout):
            command = [os.path.abspath(program), *arguments]
            return await anyio.run_process(
                command, stdin=subprocess.DEVNULL, check=False, cwd=folder, env=env
            )
    except TimeoutError:
        raise Refusal(
            f"the Vercel CLI did not answer within {timeout:g}s; check `vercel login`"
        ) from None
    except OSError as error:
        raise Refusal(f"cannot run the Vercel CLI: {error.strerror}") from None


async def _ask_cli(scope: str, project: str) -> str:
    if scope.startswith("-") or project.startswith("-"):
        raise Refusal("--scope and --project take names, which do not start with `-`")
    done = await run_cli(
        "project", "token", project, "--scope", scope, "--json", timeout=CLI_TIMEOUT
    )
    if done.returncode:
        stderr = " ".join(done.stderr.decode(errors="replace").split())
        # Hide any word that is long enough to be a token.
        stderr = re.sub(r"[\w.-]{24,}", "…", stderr)[-300:]
        message = (
            f"`vercel project token` failed with exit code {done.returncode}: "
            "run `vercel login`, and check --scope and --project"
        )
        if stderr:
            message += f" (it said: {stderr})"
        raise Refusal(message)
    try:
        token = json.loads(done.stdout)["token"]
    except (ValueError, KeyError, TypeError):
        token = None
    if not isinstance(token, str):
        raise Refusal(
            "`vercel project token` gave no token: update the CLI with `npm install -g vercel`"
        )
    return token.strip()
