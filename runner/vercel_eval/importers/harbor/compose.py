"""Reads the containers of a task from its Compose file and Dockerfiles."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import yaml

from vercel_eval.errors import Refusal
from vercel_eval.importers.conversion import SpecPart, read_text, without_empty
from vercel_eval.importers.harbor.conversion import HarborConversion
from vercel_eval.importers.harbor.image_settings import (
    ImageSettings,
    inspect_image,
    parse_dockerfile,
)
from vercel_eval.importers.harbor.table import Table
from vercel_eval.spec.templates.rendering import escape_template, is_template
from vercel_eval.text import as_text

_MAIN_IMAGE = "harbor-main-image"  # stands for the image that is built from `environment/`
_LOG_FOLDERS = {
    "VERIFIER_LOGS": "/logs/verifier",
    "AGENT_LOGS": "/logs/agent",
    "ARTIFACTS": "/logs/artifacts",
}
# These keys change neither what a container does nor what it can reach.
_HARMLESS_KEYS = (
    "container_name",
    "cpus",
    "deploy",
    "init",
    "labels",
    "logging",
    "mem_limit",
    "platform",
    "pull_policy",
    "restart",
    "stdin_open",
    "stop_grace_period",
    "tty",
)


class ContainerImage(NamedTuple):
    """An image as the spec writes it, and how a container of that image would start."""

    spec: SpecPart
    settings: ImageSettings


def read_compose(conversion: HarborConversion, environment: Table) -> Table:
    """Return the task's Compose file, which is empty if it has none."""
    path = conversion.task / "environment" / "docker-compose.yaml"
    try:
        data = yaml.safe_load(read_text(path)) if path.exists() else None
    except yaml.YAMLError as error:
        raise Refusal(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    compose = Table(data or {}, str(path))
    conversion.compose_variables = _harbors_variables(conversion, environment)
    compose.mark_read("version")
    compose.mark_read("name")
    for key in compose.data:
        if key.startswith("x-"):
            compose.mark_read(key)
    services = compose.table("services")
    for name in services.data:
        _read_common_keys(conversion, services.table(name))
    _read_main_defaults(conversion, services)
    return compose


def _harbors_variables(conversion: HarborConversion, environment: Table) -> dict[str, str]:
    """Return what Harbor sets while Compose reads the file. Paths start at `environment/`."""
    megabytes = environment.number("memory_mb")
    variables = conversion.env(environment.get("env", dict)) | without_empty(
        CONTEXT_DIR=".",
        MAIN_IMAGE_NAME=_MAIN_IMAGE,
        PREBUILT_IMAGE_NAME=environment.text("docker_image"),
        CPUS=str(environment.number("cpus") or ""),
        MEMORY=f"{megabytes}M" if megabytes else environment.text("memory"),
    )
    for name, folder in _LOG_FOLDERS.items():
        variables[f"HOST_{name}_PATH"] = variables[f"ENV_{name}_PATH"] = folder
    return variables


def _read_main_defaults(conversion: HarborConversion, services: Table) -> None:
    """Read the settings with which older tasks repeat what Harbor gives `main` anyway."""
    main = services.table("main")
    log_mounts = [f"{folder}:{folder}" for folder in _LOG_FOLDERS.values()]
    scratch = replace(conversion, secrets=set())  # what is left out needs no secret
    for volume in main.get("volumes", list) or []:
        if scratch.compose_file_value(str(volume)) not in log_mounts:
            conversion.block(f"the volume {volume} in docker-compose.yaml has no equivalent")
    mode = scratch.compose_file_value(str(main.data.get("network_mode")))
    if mode == "bridge" and len(services.data) == 1:  # it would cut `main` off from any sidecar
        main.mark_read("network_mode")


def fixed_text(conversion: HarborConversion, table: Table, key: str) -> str:
    """Return a setting that no secret can stand for, with its variables filled in."""
    written = table.get(key, str, int)
    text = "" if written is None else conversion.compose_file_value(str(written))
    if is_template(text):
        raise Refusal(
            f"{table.file}: `{table.prefix}{key}` is {written}, which Harbor leaves to the host's "
            "variables: write the value, or a default as in ${NAME:-value}"
        )
    return text


def _read_common_keys(conversion: HarborConversion, service: Table) -> None:
    for key in _HARMLESS_KEYS:
        if service.get(key) is not None:
            conversion.leave_out(f"Compose's {key}")
    # A connection waits until its service is ready, so `depends_on` needs no conversion.
    if "service_completed_successfully" in str(service.get("depends_on")):
        conversion.block(f"`{service.prefix}depends_on`: nothing here waits for a sidecar to end")


def context_of(conversion: HarborConversion, service: Table) -> Path | None:
    """Return the folder that a Compose service is built from. None if it names an image."""
    build = service.get("build", str, dict)
    service.mark_read("image")  # beside `build`, it only names the result
    if build is None and fixed_text(conversion, service, "image") not in ("", _MAIN_IMAGE):
        return None
    if isinstance(build, str):
        context = fixed_text(conversion, service, "build")
    else:
        context = fixed_text(conversion, service.table("build"), "context")
    return conversion.task / "environment" / context


def image_of(conversion: HarborConversion, service: Table) -> ContainerImage:
    """Return the image that a Compose service names or builds."""
    folder = context_of(conversion, service)
    if folder is None:
        return prebuilt_image(fixed_text(conversion, service, "image"))
    is_short = isinstance(service.data.get("build"), str)
    name = "" if is_short else fixed_text(conversion, service.table("build"), "dockerfile")
    return built_image(conversion, folder, name or "Dockerfile")


def built_image(
    conversion: HarborConversion, folder: Path, name: str = "Dockerfile"
) -> ContainerImage:
    dockerfile = folder / name
    settings = parse_dockerfile(dockerfile)
    if "$" in settings.user:
        conversion.block(
            f"the USER of {dockerfile.parent.name}/{name} is a variable: write the user's name"
        )
    written_context = conversion.path(folder)  # this also blocks for files that are left out
    spec = {"dockerfile": conversion.path(dockerfile)}
    if dockerfile.parent != folder:
        spec["context"] = written_context
    return ContainerImage(spec, settings)


def prebuilt_image(reference: str) -> ContainerImage:
    # Vercel pulls a `docker` base too. A `vercel` base would mean the project's own registry.
    return ContainerImage({"base": {"docker": reference}}, inspect_image(reference))


def workdir_of(image: ContainerImage, written: str) -> str:
    """Return a sandbox's `workdir`: `/` if none is set, and not /workspace."""
    if written or image.settings.has_workdir or image.settings.unknown_base:
        return written
    return "/"


def env_of(conversion: HarborConversion, service: Table) -> dict[str, str]:
    """Convert a service's `environment`, which is a mapping or a list of NAME=VALUE."""
    written = service.get("environment", dict, list) or {}
    if isinstance(written, list):
        entries = [str(entry).partition("=") for entry in written]
        written = {name: value if sign else None for name, sign, value in entries}
    env = {}
    for name, value in written.items():
        # A name with no value takes the host's.
        text = "${" + str(name) + "}" if value is None else as_text(value)
        env[name] = conversion.compose_file_value(text)
    return env


def words_of(
    conversion: HarborConversion, service: Table, key: str, default: Sequence[str]
) -> list[str]:
    """Return the words of the service's `key`, or else those of `default`, as templates."""
    value = service.get(key, str, list)
    if value is None:
        return [escape_template(word) for word in default]
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise Refusal(f"{service.file}: `{service.prefix}{key}`: {error}") from None
    return [conversion.compose_file_value(str(word)) for word in words]


def command_of(conversion: HarborConversion, service: Table, image: ContainerImage) -> list[str]:
    """Return all that the container runs, because a sandbox ignores ENTRYPOINT and CMD."""
    # In Compose, giving an entrypoint also clears the image's CMD.
    default = () if "entrypoint" in service.data else image.settings.command
    entrypoint = words_of(conversion, service, "entrypoint", image.settings.entrypoint)
    return entrypoint + words_of(conversion, service, "command", default)


def readiness_of(conversion: HarborConversion, service: Table) -> SpecPart:
    """Return the `ready` step for a service's health check, which is empty if it has none."""
    check = service.get("healthcheck", dict) or {}
    test = check.get("test") or ["NONE"]
    kind, *words = ["CMD-SHELL", test] if isinstance(test, str) else test
    if check.get("disable") or kind == "NONE":
        return {}
    shell = ["sh", "-c"] if kind == "CMD-SHELL" else []
    return {"run": [*shell, *(conversion.compose_file_value(str(word)) for word in words)]}
