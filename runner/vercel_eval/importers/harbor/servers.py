"""Converts a task's MCP servers."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from vercel_eval.errors import Refusal
from vercel_eval.importers.harbor.sidecars import Sidecar
from vercel_eval.importers.harbor.state import Conversion, SpecPart, as_name, present
from vercel_eval.importers.harbor.table import Table
from vercel_eval.spec.read_sandboxes import RESERVED
from vercel_eval.spec.templates.rendering import literal

_OWN_CONTAINER = ("localhost", "127.0.0.1", "0.0.0.0", "main")


@dataclass
class Servers:
    names: list[str] = field(default_factory=list)
    over_stdio: dict[str, SpecPart] = field(default_factory=dict)  # in the agent's sandbox
    remote: dict[str, SpecPart] = field(default_factory=dict)


def convert_servers(draft: Conversion, environment: Table, sidecars: list[Sidecar]) -> Servers:
    """Those that a sidecar serves are added to it."""
    servers = Servers()
    for server in environment.tables("mcp_servers"):
        name = as_name(server.text("name"))
        while name in ("agent", *RESERVED, *servers.names):
            name += "-mcp"
        transport = server.text("transport") or "sse"
        url = server.text("url")
        obstacle = None
        if transport == "stdio":
            words = [server.text("command"), *(server.get("args", list) or [])]
            servers.over_stdio[name] = {
                "run": [literal(str(word)) for word in words],
                "mcp": "stdio",
            }
        elif transport in ("streamable-http", "http"):
            obstacle = _add_over_http(draft, name, server, sidecars, servers)
        else:
            obstacle = f"the {transport} transport at {url} is not supported"
        if obstacle:
            draft.block(f"MCP server `{server.text('name')}` is left out: {obstacle}")
        else:
            servers.names.append(name)
    return servers


def _add_over_http(
    draft: Conversion, name: str, server: Table, sidecars: list[Sidecar], servers: Servers
) -> str | None:
    """Returns what keeps the server from being added, if anything does."""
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
    headers = {key: draft.compose_value(str(value)) for key, value in written.items()}
    servers.remote[name] = present(url=literal(url), headers=headers)
    return None
