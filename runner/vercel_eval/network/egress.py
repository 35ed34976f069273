"""Gives one sandbox the ports, names and variables for its `reach` and its list of hosts."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address
from typing import Protocol

from anyio.abc import ByteStream, TaskGroup

from vercel_eval.network.allowlist import Address, Allowlist
from vercel_eval.network.port_listeners import PortListeners, splice
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Route, SandboxSpec, Service

_LOOPBACK = "127.0.0.1"
# Each sandbox that is reached gets an address from here on, so that two may use the same port.
_FIRST_NAMED = IPv4Address("127.0.8.1")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


class ServiceRouter(Protocol):
    """The trial that a sandbox is part of."""

    async def dial(self, route: Route) -> ByteStream | None:
        """Connect to a service once it is ready. None if it takes no connection."""

    def note_refusal(self, sandbox: str, host: Address, why: str) -> None: ...

    def note_outage(self, host: Address, why: str) -> None: ...

    def note_error(self, error: BaseException) -> None: ...


class Egress:
    """They live as long as the sandbox, and lead into whichever trial has it."""

    def __init__(self, spec: SandboxSpec, sandbox: Sandbox, tasks: TaskGroup) -> None:
        self.env: dict[str, str] = {}
        self._spec = spec
        self._link = sandbox.link
        self._doors = PortListeners(sandbox.link, tasks, self._note_error)
        self._switchboard: ServiceRouter | None = None
        self._names: dict[str, str] = {}  # the address of each sandbox that is reached by name
        self._own_ports = {service.port for service in spec.services.values()}

    def plug_into(self, switchboard: ServiceRouter | None) -> None:
        """Open connections are cut, because they lead to the sandboxes of another trial."""
        self._doors.cut_connections()
        self._switchboard = switchboard

    def close(self) -> None:
        self._doors.close()

    async def open_routes(
        self, services: Mapping[Route, Service], *, on_same_loopback: Collection[str]
    ) -> None:
        """The sandboxes that are `on_same_loopback` hold their fixed ports here already."""
        taken = self._own_ports.copy()
        # Fixed ports go first, so that none of them is handed out as a free one.
        for route, service in sorted(services.items(), key=lambda pair: not pair[1].port):
            if service.port and route.sandbox in on_same_loopback:
                port = service.port
                self._names[route.sandbox] = _LOOPBACK
            else:
                wanted = service.port if service.port and service.port not in taken else 0
                port = await self._doors.open(
                    Address(_LOOPBACK, wanted), partial(self._reach, route)
                )
            taken.add(port)
            self.env[service.port_variable] = str(port)
            self.env[service.url_variable] = f"http://{_LOOPBACK}:{port}"

    async def open_names(self, services: Mapping[Route, Service]) -> None:
        """Make each fixed port answer under the name of its sandbox too."""
        for route, service in services.items():
            if not service.port or service.port in self._own_ports:
                continue
            address = self._names.setdefault(route.sandbox, str(_FIRST_NAMED + len(self._names)))
            if address != _LOOPBACK:
                await self._doors.open(Address(address, service.port), partial(self._reach, route))
        if self._names:
            with suppress(OperationFailed):  # the hosts file is read-only
                await self._link.ask("hosts", addresses=self._names)

    async def open_proxy(self) -> None:
        from vercel_eval.network.proxy import Proxy  # most trials need no HTTP parser

        hosts = Allowlist(self._spec.network)
        proxy = Proxy(hosts, self._note_refusal, self._note_outage)
        # Programs ask no proxy for loopback, so those entries are ports of their own.
        for address in hosts.on_loopback:
            await self._doors.open(address, partial(proxy.forward, address))
        port = await self._doors.open(Address(_LOOPBACK, 0), proxy.serve)
        self.env |= dict.fromkeys(_PROXY_VARIABLES, f"http://{_LOOPBACK}:{port}")
        self.env["NODE_USE_ENV_PROXY"] = "1"
        self.env["NO_PROXY"] = ",".join(self._names)

    async def _reach(self, route: Route, client: ByteStream) -> None:
        server = await self._switchboard.dial(route) if self._switchboard else None
        if server:
            async with server:
                await splice(client, server)

    def _note_refusal(self, host: Address, why: str) -> None:
        if self._switchboard:
            self._switchboard.note_refusal(self._spec.name, host, why)

    def _note_outage(self, host: Address, why: str) -> None:
        if self._switchboard:
            self._switchboard.note_outage(host, why)

    def _note_error(self, error: BaseException) -> None:
        if self._switchboard:
            self._switchboard.note_error(error)
