"""Who pays for Vercel sandboxes. No message here ever quotes a token."""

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
from typing import Any

import anyio

from vercel_eval.backends.protocol import Settings
from vercel_eval.errors import Refusal

IDS = ("VERCEL_TEAM_ID", "VERCEL_PROJECT_ID")
VARIABLES = ("VERCEL_TOKEN", *IDS, "VERCEL_OIDC_TOKEN", "VERCEL_OIDC_TOKEN_FILE")
CLI_TIMEOUT = 60.0
_MARGIN = 300.0  # seconds before expiry at which a token is renewed
_RETRY = 15.0
_WAYS = (
    "set VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID; or set VERCEL_OIDC_TOKEN; "
    "or run `vercel login` and pass --scope TEAM --project NAME"
)


@dataclass(frozen=True)
class Credentials:
    token: str = field(repr=False)
    team_id: str
    project_id: str


@dataclass(frozen=True)
class _Issued:
    outcome: Credentials | str  # or why there are none, so that waiting requests do not each ask the CLI again
    renew: float
    expires: float = 0.0


_issued: dict[tuple[str, str], _Issued] = {}
_renewing = threading.Lock()  # an async lock would belong to one event loop


async def current(settings: Settings) -> Credentials:
    """Cheap enough to call for every request. Raises `Refusal`."""
    scope, project = settings.get("scope"), settings.get("project")
    if not scope and not project:
        return _from_environment()
    if not scope or not project:
        raise Refusal("--scope and --project go together: pass --scope TEAM --project NAME")
    while (known := _issued.get((scope, project))) is None or time.time() >= known.renew:
        if _renewing.acquire(blocking=False):
            try:
                if _issued.get((scope, project)) is known:
                    _issued[scope, project] = await _renew(scope, project, known)
            finally:
                _renewing.release()
        elif known and time.time() < known.expires:
            break
        else:
            await anyio.sleep(0.05)
    if isinstance(known.outcome, str):
        raise Refusal(known.outcome)
    return known.outcome


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _checked(token: str, source: str) -> str:
    # HTTP libraries quote a header that they reject.
    if not re.fullmatch(r"[!-~]+", token):
        raise Refusal(f"the token from {source} is empty or has characters that no token has; copy it again")
    return token


def _from_environment() -> Credentials:
    token, team, project = triple = [_variable(name) for name in VARIABLES[:3]]
    if all(triple):
        return Credentials(_checked(token, "VERCEL_TOKEN"), team, project)
    missing = " and ".join(name for name in VARIABLES[:3] if not _variable(name))
    try:
        if found := _oidc_token():
            return _from_claims(*found, ids=(team, project) if team and project else None)[0]
    except Refusal as error:
        raise Refusal(f"{error}; to use VERCEL_TOKEN, also set {missing}" if token else str(error)) from None
    if any(triple):
        raise Refusal(f"the Vercel credentials are incomplete: also set {missing}")
    raise Refusal(f"there are no Vercel credentials: {_WAYS}")


def _oidc_token() -> tuple[str, str] | None:
    if token := _variable("VERCEL_OIDC_TOKEN"):
        return token, "VERCEL_OIDC_TOKEN"
    if not (path := _variable("VERCEL_OIDC_TOKEN_FILE")):
        return None
    try:  # read each time, since whoever wrote the file renews it
        return Path(path).read_text("utf-8", "replace").strip(), "VERCEL_OIDC_TOKEN_FILE"
    except OSError as error:  # without the path, which may be a token in the wrong variable
        raise Refusal(f"cannot read the file that VERCEL_OIDC_TOKEN_FILE names: {error.strerror}") from None


def _claims(token: str) -> dict[str, Any]:
    try:
        claims = json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return {}
    return claims if isinstance(claims, dict) else {}


def _from_claims(token: str, source: str, ids: tuple[str, str] | None = None) -> tuple[Credentials, float]:
    """The credentials in an OIDC token, and when they expire. Vercel checks the signature."""
    claims = _claims(_checked(token, source))
    expires = claims["exp"] if isinstance(claims.get("exp"), int | float) else math.inf
    if expires <= time.time():
        raise Refusal(f"the token from {source} has expired: get a new one, or {_WAYS.split('; ')[0]}")
    team, project = ids or (claims.get("owner_id"), claims.get("project_id"))
    if not (team and project and isinstance(team, str) and isinstance(project, str)):
        raise Refusal(f"the token from {source} is not an OIDC token that names a team and a project: {_WAYS}")
    return Credentials(token, team, project), expires


async def _renew(scope: str, project: str, known: _Issued | None) -> _Issued:
    try:
        credentials, expires = _from_claims(await _ask_cli(scope, project), "`vercel project token`")
    except Refusal as error:
        now = time.time()
        if known and now < known.expires:  # one failed renewal must not end a run whose token still works
            return _Issued(known.outcome, min(now + _RETRY, known.expires), known.expires)
        return _Issued(str(error), now + 2)
    left = min(expires - time.time(), 12 * 3600)
    return _Issued(credentials, time.time() + max(left - _MARGIN, left / 2), expires)


async def run_cli(*arguments: str, timeout: float = CLI_TIMEOUT) -> "subprocess.CompletedProcess[bytes]":
    if not (program := shutil.which("vercel")):
        raise Refusal("--scope and --project need the Vercel CLI: run `npm install -g vercel`, then `vercel login`")
    # These would take the place of the login and the project that the flags ask for.
    env = {name: value for name, value in os.environ.items() if name not in (*VARIABLES, "VERCEL_ORG_ID")}
    env |= {"NO_COLOR": "1", "NO_UPDATE_NOTIFIER": "1", "VERCEL_TELEMETRY_DISABLED": "1"}
    try:
        # An empty folder is linked to no project.
        with tempfile.TemporaryDirectory() as folder, anyio.fail_after(timeout):
            command = [os.path.abspath(program), *arguments]
            return await anyio.run_process(command, stdin=subprocess.DEVNULL, check=False, cwd=folder, env=env)
    except TimeoutError:
        raise Refusal(f"the Vercel CLI did not answer within {timeout:g}s; check `vercel login`") from None
    except OSError as error:
        raise Refusal(f"cannot run the Vercel CLI: {error.strerror}") from None


async def _ask_cli(scope: str, project: str) -> str:
    if scope.startswith("-") or project.startswith("-"):
        raise Refusal("--scope and --project take names, which do not start with `-`")
    done = await run_cli("project", "token", project, "--scope", scope, "--json", timeout=CLI_TIMEOUT)
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        said = re.sub(r"[\w.-]{24,}", "…", said)[-300:]  # any word long enough to be a token
        raise Refusal(
            f"`vercel project token` failed with exit code {done.returncode}: "
            "run `vercel login`, and check --scope and --project" + (f" (it said: {said})" if said else "")
        )
    try:
        token = json.loads(done.stdout)["token"]
    except (ValueError, KeyError, TypeError):
        token = None
    if not isinstance(token, str):
        raise Refusal("`vercel project token` gave no token: update the CLI with `npm install -g vercel`")
    return token.strip()
