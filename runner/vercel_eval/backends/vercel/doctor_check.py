"""What `doctor` checks for the Vercel backend, and what it must hide. Needs no SDK."""

import re
from importlib import metadata

from vercel_eval.backends.doctor import Diagnosis, DoctorCheck
from vercel_eval.backends.protocol import Settings
from vercel_eval.backends.vercel import credentials
from vercel_eval.errors import Refusal

_VERCEL_ID = r"\b(?:team|prj|sbx|snap|cmd)_[A-Za-z0-9]{8,}"
_VERSION_TIMEOUT = 20.0
_OLDEST_CLI = "62.5.0"  # the one that `vercel project token --json` is known to work with
_VERSION = r"\d+\.\d+\.\d+"


def _package_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not found"


async def _cli_version() -> str:
    try:
        done = await credentials.run_cli("--version", timeout=_VERSION_TIMEOUT)
    except Refusal:
        return "not found"
    version = re.search(_VERSION.encode(), done.stdout + done.stderr)
    if done.returncode or not version:
        return "does not work"
    return version[0].decode()


def _is_too_old(version: str) -> bool:
    def numbers(text: str) -> list[int]:
        return [int(part) for part in text.split(".")]

    return bool(re.fullmatch(_VERSION, version)) and numbers(version) < numbers(_OLDEST_CLI)


async def _examine(settings: Settings, diagnosis: Diagnosis) -> None:
    for package in ("vercel", "vercel-sandbox"):
        diagnosis.installed[package] = _package_version(package)
    cli = await _cli_version()
    is_too_old = _is_too_old(cli)
    diagnosis.installed["Vercel CLI"] = f"{cli} (older than {_OLDEST_CLI})" if is_too_old else cli
    for name in credentials.VARIABLES:
        diagnosis.variables[name] = bool(credentials.variable(name))
    if is_too_old and settings.get("scope"):
        raise Refusal(
            f"--scope and --project need Vercel CLI {_OLDEST_CLI} or later: "
            "run `npm install -g vercel`"
        )
    await credentials.current_credentials(settings)


async def _private_values(settings: Settings) -> list[str]:
    account = await credentials.current_credentials(settings)
    names = [settings[key] for key in ("scope", "project") if settings.get(key)]
    return [*names, account.token, account.team_id, account.project_id]


DOCTOR_CHECK = DoctorCheck(_examine, _private_values, private_patterns=(_VERCEL_ID,))
