"""Reads `sandboxes` and their services."""

from collections.abc import Collection
from dataclasses import replace

from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import BUILT_IN_TOOLS, SandboxSpec, Service
from vercel_eval.spec.read_images import read_size
from vercel_eval.spec.read_steps import read_lone_step, read_steps

START_TIMEOUT = 60.0
_MAX_PORT = 65535
RESERVED = ("seed", *BUILT_IN_TOOLS)


def mcp_services(sandboxes: SpecValue) -> list[str]:
    """The names of the services that steps can call, which must be known before any is read."""
    found: list[str] = []
    for _, sandbox in sandboxes.items():
        for name, service in sandbox["services"].items():
            serves = "mcp" in service or "protocol" in service
            # The schema may have pruned its `mcp`, and each call of it would be a further error.
            pruned = any(place[: len(service.where)] == service.where for place in service.damaged)
            if serves and name in found:
                hint = "tools are called by service, so rename one"
                service.error(f"two MCP services are named `{name}`", hint)
            elif serves or pruned:
                found.append(name)
    return found


def read_sandbox(
    name: str, place: SpecValue, declared: Declarations, images: Collection[str]
) -> SandboxSpec:
    place["image"].refers("image", images)
    declared.names.rendered(place["env"])
    declared.names.rendered(place["broker"])
    declared.names.literal(place["persist"])
    declared.names.literal(place["workdir"])
    declared = replace(declared, fixed_sandbox=name)
    services = {key: _service(key, each, declared) for key, each in place["services"].items()}
    own_servers = [server for server in declared.servers if server in services]
    reset, _ = read_steps(place["reset"], replace(declared, servers=own_servers))
    sandbox = SandboxSpec(
        at=place.at,
        name=name,
        image=place["image"].value,
        size=read_size(place),
        network=_network(place["network"]),
        env=place["env"].env(),
        services=services,
        tags=place["tags"].env(),
        broker={host: headers.env() for host, headers in place["broker"].items()},
        persist=place["persist"].value,
        reset=reset,
        reach=tuple(sorted(set(place["reach"].texts()))),
        workdir=place["workdir"].value,
    )
    _check_broker(place["broker"], sandbox)
    _check_start_order(place["services"], sandbox, declared)
    _check_ports(place["services"], sandbox)
    return sandbox


def _network(place: SpecValue) -> str | tuple[str, ...]:
    if isinstance(place.value, list):
        for entry in place:
            port = str(entry.value).partition(":")[2]
            if port and not 1 <= int(port) <= _MAX_PORT:
                entry.error(f"a port is from 1 to {_MAX_PORT}")
        return tuple(sorted(place.texts())) or "none"
    return str(place.get("none"))


def _service(name: str, place: SpecValue, declared: Declarations) -> Service:
    if name in RESERVED:
        place.error(f"`{name}` is reserved", "give the service another name")
    declared.names.command(place["run"])
    declared.names.rendered(place["env"])
    timeout = place["ready"]["timeout"].seconds() or place["timeout"].seconds() or START_TIMEOUT
    ready = None
    if "ready" in place:
        step = read_lone_step(place["ready"], declared, ("run", "read", "call"))
        ready = replace(step, timeout=timeout)
    return Service(
        at=place.at,
        name=name,
        run=place["run"].command(),
        env=place["env"].env(),
        port=int(place["port"].value) if "port" in place else None,
        user=place["user"].value,
        ready=ready,
        after=tuple(sorted(place["after"].texts())),
        mcp=_mcp(place),
        protocol=place["protocol"].value,
        timeout=timeout,
    )


def _mcp(service: SpecValue) -> str | None:
    """`stdio`, the path of an HTTP endpoint, or None for a service that has no tools."""
    mcp = service["mcp"]
    if "protocol" in service and "mcp" in service:
        mcp.error("an AgentEnv server's card says where its MCP endpoint is", "remove `mcp`")
    if "protocol" in service or isinstance(mcp.value, dict):
        return str(mcp["path"].get("/mcp"))
    return str(mcp.value) if mcp.value else None


def _check_broker(broker: SpecValue, sandbox: SandboxSpec) -> None:
    if sandbox.network == "all":
        return
    for host, headers in broker.items():
        if sandbox.network == "none" or host not in sandbox.network:
            headers.error(f"the sandbox cannot reach {host}", "list it under `network`")


def _check_start_order(services: SpecValue, sandbox: SandboxSpec, declared: Declarations) -> None:
    for name, place in services.items():
        for earlier in place["after"]:
            if earlier.value not in (*sandbox.services, "seed"):
                earlier.error(
                    f"there is no service `{earlier.value}` in sandbox `{sandbox.name}`",
                    "a service waits only for those of its own sandbox; "
                    "a connection through `reach` waits by itself",
                )
        awaited = sandbox.waits_for(name)
        if name in awaited:
            place["after"].error(f"`{name}` waits for itself", "break the cycle in `after`")
        ready = sandbox.services[name].ready
        called = ready.server if ready else None
        if called in declared.servers and called != name and called not in awaited:
            place["ready"].error(f"`{called}` may not have started yet", "list it in `after`")


def _check_ports(services: SpecValue, sandbox: SandboxSpec) -> None:
    """Two services may share neither a port nor the variable that holds one."""
    owners: dict[str, str] = {}
    for name, place in services.items():
        service = sandbox.services[name]
        claims = [f"the variable {service.port_variable}"]
        if service.port:
            claims.append(f"port {service.port}")
        for claim in claims:
            owner = owners.setdefault(claim, name)
            if owner != name:
                place.error(f"`{name}` and `{owner}` would both have {claim}")
