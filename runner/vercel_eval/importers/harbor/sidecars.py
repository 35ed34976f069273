"""Converts the Compose services other than `main`, each to a sandbox of its own."""

import re
from dataclasses import dataclass, field

from vercel_eval.importers.conversion import SpecPart, without_empty
from vercel_eval.importers.harbor import compose
from vercel_eval.importers.harbor.conversion import (
    HarborConversion,
    as_name,
    searchable_text,
    spec_user,
)
from vercel_eval.importers.harbor.table import Table
from vercel_eval.spec.model.services import MAX_PORT, RESERVED_NAMES

_START_TIMEOUT = "5m"  # generous, because Compose sets no limit on a start
_NO_COMMAND = "echo 'write the command of this service' >&2; exit 1"


@dataclass
class Sidecar:
    """A Compose service that runs beside the agent's container."""

    host: str  # the name in the Compose file
    name: str  # the name of its sandbox and its image
    image: SpecPart
    workdir: str
    env: dict[str, str]
    process: SpecPart  # the keys of the service that runs its command
    ports: list[int]
    text: str  # its settings and its code, in which it may name other sidecars
    servers: dict[int, tuple[str, str]] = field(default_factory=dict)  # name and path, by port

    def is_named_in(self, text: str) -> bool:
        return bool(re.search(rf"(?<![\w.-]){re.escape(self.host)}(?![\w-])", text))

    def services(self) -> dict[str, SpecPart]:
        """Return a service for each port. The first runs the command; the rest only add ports."""
        own_name = f"{self.name}-service" if self.name in RESERVED_NAMES else self.name
        if not self.ports:
            return {own_name: self.process}
        found: dict[str, SpecPart] = {}
        for port in self.ports:
            name = f"{self.name}-{port}" if found else own_name
            service = dict(self.process)
            if found:
                service = {"run": "true", "after": [next(iter(found))], "ready": {"run": "true"}}
            service["port"] = port
            if port in self.servers:
                name, path = self.servers[port]
                service["mcp"] = {"path": path}
            found[name] = service
        return found

    def routes(self) -> list[str]:
        """Return the entries of `reach` that let another sandbox connect to this sidecar."""
        return [f"{self.name}.{service}" for service in self.services()] if self.ports else []


def read_sidecars(conversion: HarborConversion, services: Table, main_text: str) -> list[Sidecar]:
    """Read the sidecars. `main_text`, the task's own text, is searched for their ports."""
    sidecars = [
        _read_sidecar(conversion, host, services.table(host))
        for host in services.data
        if host != "main"
    ]
    all_text = "\n".join([main_text, *(each.text for each in sidecars)])
    for sidecar in sidecars:
        # On Compose's network every port is open, whether it is declared or not.
        named = re.findall(rf"(?<![\w.-]){re.escape(sidecar.host)}:(\d{{2,5}})\b", all_text)
        ports = dict.fromkeys([*sidecar.ports, *map(int, named)])
        sidecar.ports = [port for port in ports if 0 < port <= MAX_PORT]
    return sidecars


def sidecar_sandbox(
    conversion: HarborConversion, sidecar: Sidecar, others: list[Sidecar], network: object
) -> SpecPart:
    if not sidecar.ports:
        conversion.block(
            f"no port of sidecar `{sidecar.host}` is known: add any to `expose`, and import again"
        )
    if re.search(r"(?<![\w.-])main:\d{2,5}\b", sidecar.text):
        conversion.block(f"sidecar `{sidecar.host}` cannot connect to the agent's container")
    reached = [each for each in others if each is not sidecar and each.is_named_in(sidecar.text)]
    for other in reached:
        if set(other.ports) & set(sidecar.ports):
            conversion.block(
                f"sidecar `{sidecar.host}` cannot reach `{other.host}` on a port that it uses too"
            )
    return without_empty(
        image=sidecar.name,
        workdir=sidecar.workdir,
        network=network,
        reach=[route for other in reached for route in other.routes()],
        env=sidecar.env,
        services=sidecar.services(),
    )


def _read_sidecar(conversion: HarborConversion, host: str, service: Table) -> Sidecar:
    name = as_name(host)
    if name == "agent" or name.startswith("verifier"):
        name = f"sidecar-{name}"
    if name != host:
        conversion.block(f"sidecar `{host}` has the host name `{name}` here")
    image = compose.image_of(conversion, service)
    run = compose.command_of(conversion, service, image)
    context = compose.context_of(conversion, service)
    unknown = image.settings.unknown_base
    is_spelled_out = "entrypoint" in service.data or image.settings.entrypoint or (context and run)
    if unknown and not is_spelled_out:
        conversion.block(
            f"how {unknown} starts is not known: run `docker pull {unknown}` and import again"
        )
    elif not run:
        conversion.block(f"sidecar `{host}` has no command")
    process = without_empty(
        run=run or _NO_COMMAND,
        user=spec_user(compose.fixed_text(conversion, service, "user") or image.settings.user),
        ready=compose.readiness_of(conversion, service),
        timeout=_START_TIMEOUT,
    )
    settings = [
        service.data.get(key) for key in ("environment", "command", "entrypoint", "depends_on")
    ]
    code = searchable_text([context], "**/*") if context else ""
    return Sidecar(
        host=host,
        name=name,
        image=image.spec,
        workdir=compose.workdir_of(image, compose.fixed_text(conversion, service, "working_dir")),
        env=compose.env_of(conversion, service),
        process=process,
        ports=[*_declared_ports(conversion, service), *image.settings.ports],
        text=f"{settings}\n{run}\n{code}",
    )


def _declared_ports(conversion: HarborConversion, service: Table) -> list[int]:
    ports = []
    for entry in [*(service.get("expose", list) or []), *(service.get("ports", list) or [])]:
        inner = entry.get("target") if isinstance(entry, dict) else str(entry).rpartition(":")[2]
        port = str(inner).removesuffix("/tcp")
        if port.isdecimal() and "udp" not in str(entry):
            ports.append(int(port))
        else:
            conversion.block(
                f"`{service.prefix}expose`: only single TCP ports are carried, not {entry}"
            )
    return ports
