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
# Each reached sandbox gets its own address, counted from this one, so two may use the same port.
_FIRST_SANDBOX_ADDRESS = IPv4Address("127.0.8.1")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


class ServiceRouter(Protocol):
    """Connects a sandbox to the services of its trial, and records its network trouble."""

    async def dial(self, route: Route) -> ByteStream | None:
        """Connect to a service once it is ready. None if it takes no connection."""

    def note_refusal(self, sandbox: str, host: Address, why: str) -> None: ...

    def note_outage(self, host: Address, why: str) -> None: ...

    def note_error(self, error: BaseException) -> None: ...


class Egress:
    """The ports through which one sandbox reaches services and hosts.

    The ports stay open when the sandbox is reused, and each trial sets its own router.
    """

    def __init__(self, spec: SandboxSpec, sandbox: Sandbox, tasks: TaskGroup) -> None:
        self.env: dict[str, str] = {}
        self._spec = spec
        self._link = sandbox.link
        self._port_listeners = PortListeners(sandbox.link, tasks, self._note_error)
        self._router: ServiceRouter | None = None
        self._addresses: dict[str, str] = {}  # the address of each sandbox that is reached by name
        self._own_ports = {service.port for service in spec.services.values()}

    def set_router(self, router: ServiceRouter | None) -> None:
        """Switch to another trial, and close the connections to the last trial's sandboxes."""
        self._port_listeners.close_connections()
        self._router = router

    def close(self) -> None:
        self._port_listeners.close()

    async def open_routes(
        self, services: Mapping[Route, Service], *, on_same_loopback: Collection[str]
    ) -> None:
        """Open a loopback port for each service, and name it in `env`.

        A sandbox in `on_same_loopback` shares this sandbox's loopback, so its services' fixed
        ports can be reached already.
        """
        taken = self._own_ports.copy()
        # Fixed ports go first, so that none of them is handed out as a free one.
        for route, service in sorted(services.items(), key=lambda pair: not pair[1].port):
            if service.port and route.sandbox in on_same_loopback:
                port = service.port
                self._addresses[route.sandbox] = _LOOPBACK
            else:
                wanted = service.port if service.port and service.port not in taken else 0
                port = await self._port_listeners.open(
                    Address(_LOOPBACK, wanted), partial(self._connect_to_service, route)
                )
            taken.add(port)
            self.env[service.port_variable] = str(port)
            self.env[service.url_variable] = f"http://{_LOOPBACK}:{port}"

    async def open_hostnames(self, services: Mapping[Route, Service]) -> None:
        """Make each fixed port answer under the name of its sandbox too."""
        for route, service in services.items():
            if not service.port or service.port in self._own_ports:
                continue
            address = self._addresses.setdefault(
                route.sandbox, str(_FIRST_SANDBOX_ADDRESS + len(self._addresses))
            )
            if address != _LOOPBACK:
                await self._port_listeners.open(
                    Address(address, service.port), partial(self._connect_to_service, route)
                )
        if self._addresses:
            with suppress(OperationFailed):  # the hosts file is read-only
                await self._link.ask("hosts", addresses=self._addresses)

    async def open_proxy(self) -> None:
        from vercel_eval.network.proxy import Proxy  # most trials need no HTTP parser

        hosts = Allowlist(self._spec.network)
        proxy = Proxy(hosts, self._note_refusal, self._note_outage)
        # Programs bypass the proxy for loopback, so each loopback entry needs its own listener.
        for address in hosts.loopback_entries:
            await self._port_listeners.open(address, partial(proxy.forward, address))
        port = await self._port_listeners.open(Address(_LOOPBACK, 0), proxy.serve)
        self.env |= dict.fromkeys(_PROXY_VARIABLES, f"http://{_LOOPBACK}:{port}")
        self.env["NODE_USE_ENV_PROXY"] = "1"
        self.env["NO_PROXY"] = ",".join(self._addresses)

    async def _connect_to_service(self, route: Route, client: ByteStream) -> None:
        server = await self._router.dial(route) if self._router else None
        if server:
            async with server:
                await splice(client, server)

    def _note_refusal(self, host: Address, why: str) -> None:
        if self._router:
            self._router.note_refusal(self._spec.name, host, why)

    def _note_outage(self, host: Address, why: str) -> None:
        if self._router:
            self._router.note_outage(host, why)

    def _note_error(self, error: BaseException) -> None:
        if self._router:
            self._router.note_error(error)
