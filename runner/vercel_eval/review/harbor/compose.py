"""Reads the containers of a task from its Compose file and Dockerfiles."""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from vercel_eval.errors import Refusal
from vercel_eval.review.harbor.draft import Draft, literal, present, read
from vercel_eval.review.harbor.table import Table


def read_compose(draft: Draft) -> Table:
    path = draft.task / "environment" / "docker-compose.yaml"
    try:
        compose = Table((path.exists() and yaml.safe_load(read(path))) or {}, str(path))
    except yaml.YAMLError as error:
        raise Refusal(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    compose.get("version")
    return compose


def image_of(draft: Draft, service: Table) -> tuple[dict[str, Any], dict[str, str]]:
    """The image, and the last use of each instruction in its Dockerfile's last stage."""
    if (reference := service.text("image")) and "build" not in service.data:
        return prebuilt(reference), {}
    context, name = service.get("build", str, dict), ""
    if not isinstance(context, str):
        context, name = service.table("build").text("context"), service.table("build").text("dockerfile")
    folder: Path = draft.task / "environment" / context
    dockerfile = folder / (name or "Dockerfile")
    found: dict[str, str] = {}
    for word, rest in re.findall(r"(?m)^[ \t]*([A-Za-z]+)[ \t]+(.*)", read(dockerfile).replace("\\\n", " ")):
        new_stage = word.upper() == "FROM" and " import " not in rest  # which would be Python, in a here-document
        found = {} if new_stage else found | {word.upper(): rest.strip()}
    written = draft.path(folder)
    return present(dockerfile=draft.path(dockerfile), context=dockerfile.parent != folder and written), found


def prebuilt(reference: str) -> dict[str, Any]:
    return {"base": {"docker": reference, "vercel": reference}}


def env_of(draft: Draft, service: Table) -> dict[str, str]:
    env = service.get("environment", dict, list) or {}
    if isinstance(env, list):
        env = {name: value if sign else None for name, sign, value in (str(it).partition("=") for it in env)}
    return draft.env({name: f"${{{name}}}" if value is None else value for name, value in env.items()}, embedded=True)


def _words(service: Table, key: str, instruction: str) -> list[str]:
    value = service.get(key, str, list)
    if value is None and instruction:
        value = ["sh", "-c", instruction]
        with suppress(ValueError):
            value = json.loads(instruction) if instruction.startswith("[") else value
    try:
        return shlex.split(value) if isinstance(value, str) else [str(word) for word in value or ()]
    except ValueError as error:
        raise Refusal(f"{service.file}: `{service.prefix}{key}`: {error}") from None


def command_of(draft: Draft, service: Table, dockerfile: dict[str, str]) -> list[str]:
    """A sandbox ignores ENTRYPOINT and CMD, so a service must spell them out."""
    if "$" in str([service.data.get("entrypoint"), service.data.get("command")]):
        draft.note(f"variables in `{service.prefix}command` are not expanded by Compose's rules")
    default = "" if "entrypoint" in service.data else dockerfile.get("CMD", "")
    words = _words(service, "entrypoint", dockerfile.get("ENTRYPOINT", "")) + _words(service, "command", default)
    return [literal(word) for word in words]
