"""Reads `servers`, and checks each sandbox's `reach`."""

from collections.abc import Collection, Mapping

from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import RemoteServer, SandboxSpec
from vercel_eval.spec.read_sandboxes import RESERVED, START_TIMEOUT
from vercel_eval.spec.templates.names import TemplateNames


def read_servers(
    place: SpecValue, names: TemplateNames, services: Collection[str]
) -> dict[str, RemoteServer]:
    """`services` are the MCP services of the sandboxes."""
    servers = {}
    for name, each in place.items():
        if name in RESERVED:
            each.error(f"`{name}` is reserved", "give the server another name")
        if name in services:
            hint = "tools are called by service, so rename one"
            each.error(f"an MCP service is named `{name}` too", hint)
        if "url" not in each:
            each.lacks("`url` is missing")
        names.rendered(each["url"])
        names.rendered(each["headers"])
        servers[name] = RemoteServer(
            at=each.at,
            name=name,
            url=each["url"].get(""),
            headers=each["headers"].env(),
            timeout=each["timeout"].seconds() or START_TIMEOUT,
            disposable=each["disposable"].get(False),
        )
    return servers


def check_reach(
    place: SpecValue, sandbox: SandboxSpec, sandboxes: Mapping[str, SandboxSpec]
) -> None:
    owners = {service.port_variable: name for name, service in sandbox.services.items()}
    for entry in place:
        target, name = str(entry.value).split(".")
        if target == sandbox.name:
            entry.error("a sandbox reaches its own services anyway", "remove this entry")
            continue
        if not entry.refers("sandbox", sandboxes, target):
            continue
        services = sandboxes[target].services
        if not entry.refers(f"service in sandbox `{target}` named", services, name):
            continue
        service = services[name]
        if service.mcp == "stdio":
            entry.error(f"`{name}` speaks over stdio, so it has no port to reach")
        owner = owners.setdefault(service.port_variable, entry.value)
        if owner != entry.value:
            message = f"`{entry.value}` and `{owner}` would both have ${service.port_variable}"
            entry.error(message, "rename one of the services")
