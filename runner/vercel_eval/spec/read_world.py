"""Reads `images` and `sandboxes`: the world that the agent acts in."""

import posixpath
from dataclasses import replace

from vercel_eval.errors import SpecError
from vercel_eval.spec.dockerignore import docker_ignores
from vercel_eval.spec.field import Field
from vercel_eval.spec.model import BUILT_IN_TOOLS, Image, SandboxSpec, Service, Size
from vercel_eval.spec.names import Names
from vercel_eval.spec.read_steps import Setting, read_lone_step, read_steps
from vercel_eval.spec.sources import Source

START_TIMEOUT = 60.0
_RESERVED = ("seed", *BUILT_IN_TOOLS)


def _size(place: Field) -> Size:
    return Size(cpu=place["cpu"].value, memory=place["memory"].size(), disk=place["disk"].size())


def _dockerfile(place: Field) -> tuple[Source | None, Source | None]:
    if "dockerfile" not in place:
        if "context" in place:
            place.lacks("`context` goes with `dockerfile`")
        return None, None
    for key in ("base", "apt", "pip", "npm", "copy", "run"):
        if key in place:
            place[key].error(f"`{key}` cannot be combined with `dockerfile`", "say it in the Dockerfile")
    dockerfile = place["dockerfile"].source()
    if [file.name for file in dockerfile.files] != [""]:
        if dockerfile.files:
            place["dockerfile"].error("`dockerfile` names a file", "give the folder as `context`")
        return dockerfile, None
    context = place["context"]
    if "context" not in place:
        context = replace(context, value=posixpath.dirname(dockerfile.written) or ".")
    folder = place.findings.path.parent / context.value
    if folder.is_file():
        context.error("`context` names a folder")
    try:
        return dockerfile, context.source(ignored=docker_ignores(dockerfile.path, folder))
    except SpecError as error:
        place.findings.problems += error.problems
        return dockerfile, None


def read_image(name: str, place: Field, names: Names) -> Image:
    names.literal(place, "an image is built once for all cases, and without secrets")
    dockerfile, context = _dockerfile(place)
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
        dockerfile=dockerfile,
        context=context,
    )


def _service(name: str, place: Field, setting: Setting) -> Service:
    if name in _RESERVED:
        place.error(f"`{name}` is reserved", "give the service another name")
    setting.names.command(place["run"])
    setting.names.rendered(place["env"])
    timeout = place["ready"]["timeout"].seconds() or place["timeout"].seconds() or START_TIMEOUT
    ready = read_lone_step(place["ready"], setting, ("run", "read", "call")) if "ready" in place else None
    if "protocol" in place and "mcp" in place:
        place["mcp"].error("an AgentEnv server's card says where its MCP endpoint is", "remove `mcp`")
    over_http = "protocol" in place or isinstance(place["mcp"].value, dict)
    return Service(
        at=place.at,
        name=name,
        run=place["run"].command(),
        env=place["env"].env(),
        port=place["port"].value and int(place["port"].value),
        user=place["user"].value,
        ready=ready and replace(ready, timeout=timeout),
        after=tuple(sorted(place["after"].texts())),
        mcp=place["mcp"]["path"].get("/mcp") if over_http else place["mcp"].value,
        protocol=place["protocol"].value,
        timeout=timeout,
    )


def read_sandbox(name: str, place: Field, setting: Setting, images: list[str]) -> SandboxSpec:
    place["image"].refers("image", images)
    setting.names.rendered(place["env"])
    setting = replace(setting, fixed_sandbox=name)
    network = place["network"]
    own_servers = [server for server in setting.servers if server in place["services"]]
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
        reset=read_steps(place["reset"], replace(setting, servers=own_servers))[0],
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
        server = service.ready.server if service.ready else None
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
            serves = "mcp" in service or "protocol" in service
            if serves and name in found:
                service.error(f"two MCP services are named `{name}`", "tools are called by service, so rename one")
            elif serves or pruned:
                found.append(name)
    return found
