"""Converts `[environment]` to images and sandboxes."""

from typing import Any
from urllib.parse import urlsplit

from vercel_eval.errors import Refusal
from vercel_eval.review.harbor.compose import command_of, env_of, image_of, prebuilt
from vercel_eval.review.harbor.draft import Draft, as_name, literal, present
from vercel_eval.review.harbor.table import Table
from vercel_eval.spec.model import BUILT_IN_TOOLS


def _network(draft: Draft, environment: Table) -> str | list[str]:
    offline = environment.get("allow_internet", bool) is False
    mode = environment.text("network_mode") or ("no-network" if offline else "public")
    if mode not in ("public", "no-network", "allowlist"):
        raise Refusal(f"{environment.file}: `network_mode` must be public, no-network or allowlist, not {mode}")
    if mode == "allowlist" and (hosts := environment.get("allowed_hosts", list)):
        draft.note("`allowed_hosts` works only on Vercel: the other backends refuse a list of hosts")
        return list(hosts)
    return "all" if mode == "public" else "none"


def _main_image(draft: Draft, environment: Table, main: Table) -> dict[str, Any]:
    reference = environment.text("docker_image")
    image, dockerfile = (prebuilt(reference), {}) if reference else image_of(draft, main)
    if "USER" in dockerfile:
        draft.note("the Dockerfile's USER is not used: on docker everything runs as root")
    if "ENTRYPOINT" in dockerfile:
        draft.note("the Dockerfile's ENTRYPOINT is not run: make it a service")
    if "base" in image:
        draft.note("the image's ENTRYPOINT and USER, if it has any, are not used")
    workdir = environment.text("workdir") or main.text("working_dir")
    if workdir and workdir != dockerfile.get("WORKDIR"):
        draft.workdir = workdir
        draft.note(f"scripts start in the workdir {workdir}, but a real agent's tools start in the image's WORKDIR")
    elif "WORKDIR" not in dockerfile:
        draft.note("if the image has no WORKDIR, commands start in /workspace, not in /")
    return image


def _sidecar(draft: Draft, name: str, url: str, services: Table) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The image and the service that answer at `url`."""
    try:
        address = urlsplit(url)
        port = address.port or 80
    except ValueError as error:
        raise Refusal(f"{draft.task / 'task.toml'}: the url of MCP server `{name}`: {error}") from None
    host = next((key for key in services.data if key.lower() == address.hostname and key != "main"), None)
    if host is None:
        draft.note(f"MCP server `{name}` is left out: its url names no Compose sidecar")
        return None
    container = services.table(host)
    image, dockerfile = image_of(draft, container)
    if not (run := command_of(draft, container, dockerfile)):
        draft.note(f"MCP server `{name}` is left out: give sidecar `{host}` a `command`, as its image's is unknown")
        return None
    container.get("expose")
    draft.note(f"the agent reaches sidecar `{host}` only through its MCP tools, not by its host name")
    env, user = env_of(draft, container), container.get("user", str, int) or dockerfile.get("USER")
    return image, present(run=run, env=env, user=user and str(user), port=port, mcp={"path": address.path or "/"})


def world(draft: Draft, environment: Table, compose: Table) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """The images, the sandboxes and the names of the MCP services."""
    services = compose.table("services")
    main = services.table("main")
    main.get("depends_on")  # every service is ready before the agent starts
    images = {"agent": _main_image(draft, environment, main)}
    memory, network = environment.number("memory_mb"), _network(draft, environment)
    agent = present(
        image="agent",
        cpu=environment.number("cpus"),
        memory=f"{memory}MiB" if memory else environment.text("memory").upper().removesuffix("B").replace("G", "GiB"),
        network=network,
        env=env_of(draft, main) | draft.env(environment.get("env", dict)),
    )
    if agent.get("memory", "").endswith(("M", "K")):
        agent["memory"] += "iB"
    sandboxes, names = {"agent": agent}, list[str]()
    for server in environment.tables("mcp_servers"):
        name, transport, url = as_name(server.text("name")), server.text("transport") or "sse", server.text("url")
        while name in ("agent", "seed", *BUILT_IN_TOOLS, *names):
            name += "-mcp"
        if name != server.text("name"):
            draft.note(f"MCP server `{server.text('name')}` is named `{name}` here")
        if transport == "stdio":
            run = [literal(str(word)) for word in (server.text("command"), *(server.get("args", list) or ()))]
            agent.setdefault("services", {})[name] = {"run": run, "mcp": "stdio"}
        elif transport not in ("streamable-http", "http"):
            draft.note(f"MCP server `{name}` is left out: the {transport} transport is not supported")
            continue
        elif sidecar := _sidecar(draft, name, url, services):
            images[name] = sidecar[0]
            sandboxes[name] = {"image": name, "network": network, "services": {name: sidecar[1]}}
        else:
            continue
        names.append(name)
    return images, sandboxes, names
