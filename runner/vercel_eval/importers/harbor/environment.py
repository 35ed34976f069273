"""Converts a task's `[environment]` and Compose file to images, sandboxes and MCP servers."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from vercel_eval.errors import Refusal
from vercel_eval.importers.conversion import SpecPart, without_empty
from vercel_eval.importers.harbor import compose
from vercel_eval.importers.harbor.compose import ContainerImage, workdir_of
from vercel_eval.importers.harbor.conversion import (
    HarborConversion,
    as_name,
    searchable_text,
    spec_user,
)
from vercel_eval.importers.harbor.image_settings import parse_dockerfile
from vercel_eval.importers.harbor.sidecars import Sidecar, read_sidecars, sidecar_sandbox
from vercel_eval.importers.harbor.table import Table
from vercel_eval.spec.model.services import RESERVED_NAMES
from vercel_eval.spec.templates.rendering import escape_template

Network = str | list[str]

_IDLE = ("sh", "-c", "sleep infinity")  # the command that Harbor gives the agent's container
# Runs a command in the background, because the end of a service would fail the trial.
_DETACHED = ("sh", "-c", '"$@" & sleep 1', "sh")
_OWN_CONTAINER = ("localhost", "127.0.0.1", "0.0.0.0", "main")  # names for the agent's container


@dataclass
class Servers:
    """A task's MCP servers, by their names in the spec."""

    names: list[str] = field(default_factory=list)
    over_stdio: dict[str, SpecPart] = field(default_factory=dict)  # in the agent's sandbox
    remote: dict[str, SpecPart] = field(default_factory=dict)


@dataclass
class ConvertedEnvironment:
    """The parts of the spec that a task's containers become."""

    images: dict[str, SpecPart]
    sandboxes: dict[str, SpecPart]
    servers: Servers
    main_image: ContainerImage
    user: str  # the user of the agent's container
    hosts: dict[str, str]  # the sandbox of each Compose service


def convert_environment(
    conversion: HarborConversion, environment: Table, compose_file: Table
) -> ConvertedEnvironment:
    services = compose_file.table("services")
    main = services.table("main")
    image = _main_image(conversion, environment, main)
    agent = sandbox_for(conversion, environment, "agent", image)
    working_dir = compose.fixed_text(conversion, main, "working_dir")
    if working_dir and not environment.text("workdir"):
        agent["workdir"] = working_dir
    env = compose.env_of(conversion, main) | agent.pop("env", {})
    if environment.text("skills_dir"):
        env["SKILLS_DIR"] = environment.text("skills_dir")
    user = spec_user(compose.fixed_text(conversion, main, "user") or image.settings.user)

    has_sidecars = bool(services.data.keys() - {"main"})
    main_text = f"{env}\n{searchable_text([conversion.task], '**/*')}" if has_sidecars else ""
    sidecars = read_sidecars(conversion, services, main_text)
    servers = convert_servers(conversion, environment, sidecars)
    agent |= without_empty(
        reach=[route for sidecar in sidecars for route in sidecar.routes()],
        env=env,
        services=servers.over_stdio | _entrypoint(conversion, main, image, user),
    )
    converted = ConvertedEnvironment(
        {"agent": image.spec}, {"agent": agent}, servers, image, user, {"main": "agent"}
    )
    for sidecar in sidecars:
        converted.images[sidecar.name] = sidecar.image
        converted.sandboxes[sidecar.name] = sidecar_sandbox(
            conversion, sidecar, sidecars, agent["network"]
        )
        converted.hosts[sidecar.host] = sidecar.name
    return converted


def network_of(table: Table, default: Network = "all") -> Network:
    """Return the `network` for `table`, which is an environment or one phase's settings."""
    is_online = table.get("allow_internet", bool)
    mode = table.text("network_mode")
    hosts = table.get("allowed_hosts", list)
    if not mode and is_online is None:
        return default
    match mode or ("public" if is_online else "no-network"):
        case "public":
            return "all"
        case "no-network":
            return "none"
        case "allowlist":
            return sorted(map(str, hosts)) if hosts else "none"
    raise Refusal(
        f"{table.file}: `network_mode` must be public, no-network or allowlist, not {mode}"
    )


def sandbox_for(
    conversion: HarborConversion, environment: Table, name: str, image: ContainerImage
) -> SpecPart:
    """Return the sandbox for the agent's or a verifier's `environment`. `name` names `image`."""
    for key in ("storage_mb", "storage"):
        if environment.get(key) is not None:
            conversion.leave_out(key)
    if environment.get("image") is not None:
        conversion.leave_out("`image`, which Harbor ignores too")
    # With these values, a setting asks for what a spec does anyway.
    for key, usual in (("gpus", 0), ("os", "linux")):
        if environment.data.get(key) == usual:
            environment.mark_read(key)
    if image.settings.unknown_base and "base" in image.spec:
        conversion.leave_out("the ENTRYPOINT and USER of an image that is not pulled")
    return without_empty(
        image=name,
        workdir=workdir_of(image, environment.text("workdir")),
        cpu=environment.number("cpus"),
        memory=_memory(environment),
        network=network_of(environment),
        env=conversion.env(environment.get("env", dict)),
    )


def _memory(environment: Table) -> str:
    """Return the memory limit as a spec writes it, such as 2GiB for 2G. It may be empty."""
    megabytes = environment.number("memory_mb")
    if megabytes:
        return f"{megabytes}MiB"
    size = environment.text("memory").upper().removesuffix("B")
    if size.endswith(("M", "K")):
        size += "iB"
    return size.replace("G", "GiB")


def _main_image(conversion: HarborConversion, environment: Table, main: Table) -> ContainerImage:
    reference = environment.text("docker_image")
    if not reference:
        return compose.image_of(conversion, main)
    image = compose.prebuilt_image(reference)
    dockerfile = conversion.task / "environment" / "Dockerfile"
    if image.settings.unknown_base and dockerfile.is_file():  # the image was built from it
        return ContainerImage(image.spec, parse_dockerfile(dockerfile))
    return image


def _entrypoint(
    conversion: HarborConversion, main: Table, image: ContainerImage, user: str
) -> dict[str, SpecPart]:
    """Return the service that runs what the agent's container would start with, if anything."""
    entrypoint = compose.words_of(conversion, main, "entrypoint", image.settings.entrypoint)
    words = entrypoint + compose.words_of(conversion, main, "command", _IDLE)
    if words == list(_IDLE):
        return {}
    ready = compose.readiness_of(conversion, main)
    return {"entrypoint": without_empty(run=[*_DETACHED, *words], user=user, ready=ready)}


def convert_servers(
    conversion: HarborConversion, environment: Table, sidecars: list[Sidecar]
) -> Servers:
    """Convert the MCP servers. A server that runs in a sidecar is added to that sidecar."""
    servers = Servers()
    for server in environment.tables("mcp_servers"):
        name = as_name(server.text("name"))
        while name in ("agent", *RESERVED_NAMES, *servers.names):
            name += "-mcp"
        transport = server.text("transport") or "sse"
        url = server.text("url")
        obstacle = None
        if transport == "stdio":
            words = [server.text("command"), *(server.get("args", list) or [])]
            servers.over_stdio[name] = {
                "run": [escape_template(str(word)) for word in words],
                "mcp": "stdio",
            }
        elif transport in ("streamable-http", "http"):
            obstacle = _add_over_http(conversion, name, server, sidecars, servers)
        else:
            obstacle = f"the {transport} transport at {url} is not supported"
        if obstacle:
            conversion.block(f"MCP server `{server.text('name')}` is left out: {obstacle}")
        else:
            servers.names.append(name)
    return servers


def _add_over_http(
    conversion: HarborConversion,
    name: str,
    server: Table,
    sidecars: list[Sidecar],
    servers: Servers,
) -> str | None:
    """Add an HTTP server to its sidecar or to `servers`. Returns why not, if that fails."""
    url = server.text("url")
    try:
        address = urlsplit(url)
        port = address.port or 80
    except ValueError as error:
        raise Refusal(f"{server.file}: the url of MCP server `{name}`: {error}") from None
    for sidecar in sidecars:
        if sidecar.host.lower() == address.hostname:
            if port in sidecar.servers:
                return "another server has its port"
            sidecar.servers[port] = (name, address.path or "/")
            sidecar.ports = list(dict.fromkeys([port, *sidecar.ports]))
            return None
    if address.hostname in _OWN_CONTAINER or "." not in (address.hostname or ""):
        return "its url names no sidecar, so write it as a service"
    written = server.get("headers", dict) or {}
    headers = {key: conversion.compose_file_value(str(value)) for key, value in written.items()}
    servers.remote[name] = without_empty(url=escape_template(url), headers=headers)
    return None
