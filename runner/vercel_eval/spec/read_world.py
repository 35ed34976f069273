"""Reads `images` and `sandboxes`: the world that the agent acts in."""

from dataclasses import replace

from vercel_eval.spec.field import Field
from vercel_eval.spec.model import Image, SandboxSpec, Service, Size
from vercel_eval.spec.names import Names
from vercel_eval.spec.read_steps import Setting, read_lone_step

START_TIMEOUT = 60.0
_RESERVED = ("seed", "terminal", "process", "files")


def _size(place: Field) -> Size:
    return Size(cpu=place["cpu"].value, memory=place["memory"].size(), disk=place["disk"].size())


def read_image(name: str, place: Field, names: Names) -> Image:
    names.literal(place, "an image is built once for all cases, and without secrets")
    return Image(
        at=place.at,
        name=name,
        base=place["base"].get("linux"),
        apt=tuple(sorted(place["apt"].texts())),
        pip=place["pip"].texts(),
        npm=place["npm"].texts(),
        copy={target: each.source() for target, each in place["copy"].items()},
        run=place["run"].texts(),
        builder=_size(place["builder"]),
    )


def _service(name: str, place: Field, setting: Setting) -> Service:
    if name in _RESERVED:
        place.error(f"`{name}` is reserved", "give the service another name")
    setting.names.command(place["run"])
    setting.names.rendered(place["env"])
    timeout = place["ready"]["timeout"].seconds() or place["timeout"].seconds() or START_TIMEOUT
    ready = read_lone_step(place["ready"], setting, ("run", "read", "call")) if "ready" in place else None
    return Service(
        at=place.at,
        name=name,
        run=place["run"].command(),
        env=place["env"].env(),
        port=place["port"].value and int(place["port"].value),
        user=place["user"].value,
        ready=ready and replace(ready, timeout=timeout),
        after=tuple(sorted(place["after"].texts())),
        mcp=place["mcp"]["path"].get("/mcp") if isinstance(place["mcp"].value, dict) else place["mcp"].value,
        timeout=timeout,
    )


def read_sandbox(name: str, place: Field, setting: Setting, images: list[str]) -> SandboxSpec:
    place["image"].refers("image", images)
    setting.names.rendered(place["env"])
    setting = replace(setting, fixed_sandbox=name)
    network = place["network"]
    sandbox = SandboxSpec(
        at=place.at,
        name=name,
        image=place["image"].value,
        size=_size(place),
        network=(tuple(sorted(network.texts())) or "none") if isinstance(network.value, list) else network.get("none"),
        env=place["env"].env(),
        services={key: _service(key, each, setting) for key, each in place["services"].items()},
        tags=place["tags"].env(),
        broker={host: headers.env() for host, headers in place["broker"].items()},
        persist=place["persist"].value,
    )
    setting.names.rendered(place["broker"])
    setting.names.literal(place["persist"])
    for host, headers in place["broker"].items():
        if sandbox.network != "all" and (sandbox.network == "none" or host not in sandbox.network):
            headers.error(f"the sandbox cannot reach {host}", "list it under `network`")
    claimed: dict[object, str] = {}
    for key, each in place["services"].items():
        service = sandbox.services[key]
        for earlier in each["after"]:
            if earlier.value not in (*sandbox.services, "seed"):
                message = f"there is no service `{earlier.value}` in sandbox `{name}`"
                earlier.error(message, "a service reaches only its own sandbox, so it can wait only for services there")
        if key in sandbox.waits_for(key):
            each["after"].error(f"`{key}` waits for itself", "break the cycle in `after`")
        if service.ready and service.ready.kind == "call":
            server = service.ready.target.partition(".")[0]
            if server in setting.servers and server not in (key, *sandbox.waits_for(key)):
                each["ready"].error(f"`{server}` may not have started yet", "list it in `after`")
        for claim in filter(None, (service.port, service.port_variable)):
            if claimed.setdefault(claim, key) != key:
                noun = "port" if claim == service.port else "the variable"
                each.error(f"`{key}` and `{claimed[claim]}` would both have {noun} {claim}")
    return sandbox


def mcp_services(sandboxes: Field) -> list[str]:
    found: list[str] = []
    for _, sandbox in sandboxes.items():
        for name, service in sandbox["services"].items():
            pruned = any(place[: len(service.where)] == service.where for place in service.damaged)
            if "mcp" in service and name in found:
                service.error(f"two MCP services are named `{name}`", "tools are called by service, so rename one")
            elif "mcp" in service or pruned:
                found.append(name)
    return found
