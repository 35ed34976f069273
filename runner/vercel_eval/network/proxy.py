"""The HTTP proxy that is the only way out of a sandbox with a list of hosts."""

import math
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

import anyio
import h11
from anyio.abc import ByteStream

from vercel_eval.descriptors import require_spare_descriptors
from vercel_eval.loopback import is_this_machine
from vercel_eval.network.allowlist import Address, Allowlist
from vercel_eval.network.port_listeners import splice
from vercel_eval.network.upstream import CONNECT_TIMEOUT, Upstream, UpstreamFailed, upstream_for

_LOOKUP_TIMEOUT = 5.0  # behind a proxy, the runner's name server may never answer
# With these, the runner's proxy may be saying that it cannot reach a host.
_UNREACHED = (502, 503, 504)
_SPARE_DESCRIPTORS = 16  # so that the runner's shortage is not mistaken for the host's outage
_REPLACED_HEADERS = (b"host", b"connection", b"proxy-connection", b"proxy-authorization")

OnRefusal = Callable[[Address, str], None]  # the host, and the reason
OnOutage = Callable[[Address, str], None]


class _ProxyError(Exception):
    """The proxy answers the client with an HTTP error."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def reply(self) -> bytes:
        body = f"vercel-eval: {self}\n".encode()
        head = f"HTTP/1.1 {self.status.value} {self.status.phrase}\r\nConnection: close\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


class _ProxyRequest(NamedTuple):
    address: Address
    is_tunnel: bool
    first_bytes: bytes  # to send to the host once it is connected
    for_upstream: h11.Request | None = None  # a plain request, as the runner's proxy must get it


class _Route(NamedTuple):
    """The way to a listed host: through the runner's proxy, or else straight to an address."""

    wanted: Address
    addresses: list[Address]
    upstream: Upstream | None


class Proxy:
    """Connects clients to listed hosts. Raises `OSError` if the runner is short of a resource."""

    def __init__(self, hosts: Allowlist, on_refusal: OnRefusal, on_outage: OnOutage) -> None:
        self._hosts = hosts
        self._on_refusal = on_refusal
        self._on_outage = on_outage

    async def serve(self, client: ByteStream) -> None:
        """Serve one connection of a program that knows that it speaks to a proxy."""
        with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            parser = h11.Connection(h11.SERVER)
            try:
                wanted = await _read_request(parser, client)
                with self._blaming_upstream(wanted.address):
                    await self._serve_request(wanted, parser, client)
            except _ProxyError as refusal:
                await client.send(refusal.reply())

    async def _serve_request(
        self, wanted: _ProxyRequest, parser: h11.Connection, client: ByteStream
    ) -> None:
        route = await self._route(wanted.address, is_tunnel=wanted.is_tunnel)
        if route.upstream and wanted.for_upstream:
            if wanted.for_upstream.method.upper() == b"TRACE":
                why = "TRACE is refused, since it would show the login of the runner's proxy"
                raise _ProxyError(HTTPStatus.METHOD_NOT_ALLOWED, why)
            response = await route.upstream.exchange(wanted.for_upstream, parser, client)
            if not response or response.status_code in _UNREACHED:
                await self._note_if_down(route, tried_port=None)
            elif response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                await route.upstream.check_login(route.wanted)
            return
        async with await self._connect(route) as server:
            if wanted.is_tunnel:
                await client.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await server.send(wanted.first_bytes)
            await splice(client, server)

    async def forward(self, address: Address, client: ByteStream) -> None:
        """Join a connection to `address`, whatever its protocol."""
        with suppress(_ProxyError):
            async with await self._connect(await self._route(address, is_tunnel=True)) as server:
                await splice(client, server)

    async def _route(self, wanted: Address, *, is_tunnel: bool) -> _Route:
        """Decide how to reach `wanted`. Raises `_ProxyError` if it is refused or has no address."""
        if not self._hosts.is_listed(wanted):
            raise self._refuse(wanted, "it is not listed under `network`")
        require_spare_descriptors(_SPARE_DESCRIPTORS)
        # The allowlist ignores a trailing dot, with which a working name may fail to resolve.
        named = wanted._replace(host=wanted.host.removesuffix("."))
        upstream = upstream_for(named, is_tunnel=is_tunnel)
        resolved = await _resolve(named, _LOOKUP_TIMEOUT if upstream else math.inf)
        if any(is_this_machine(each.host) for each in resolved):
            upstream = None
        if not (resolved or upstream):
            if self._hosts.expected_ports(wanted):
                self._on_outage(wanted, "its name has no address")
            raise _ProxyError(HTTPStatus.BAD_GATEWAY, f"{wanted.host} has no address")
        allowed = [each for each in resolved if self._hosts.allows_address(each)]
        barred = [each for each in resolved if each not in allowed]
        # The runner's proxy looks the name up again, and may choose any of its addresses.
        if barred and (upstream or not allowed):
            why = f"it leads to {barred[0]}, which is not public and not listed under `network`"
            raise self._refuse(wanted, why)
        return _Route(named, allowed, upstream)

    async def _connect(self, route: _Route) -> ByteStream:
        server = await self._dial(route, route.wanted.port)
        if server:
            return server
        await self._note_if_down(route, tried_port=route.wanted.port)
        raise _ProxyError(HTTPStatus.BAD_GATEWAY, f"{route.wanted} takes no connection")

    async def _dial(self, route: _Route, port: int) -> ByteStream | None:
        if route.upstream:
            return await route.upstream.tunnel(route.wanted._replace(port=port))
        addresses = [each._replace(port=port) for each in route.addresses]
        return await _first_connection(filter(self._hosts.allows_address, addresses))

    async def _note_if_down(self, route: _Route, *, tried_port: int | None) -> None:
        """A host that serves only HTTPS is not down for a program that asks for HTTP."""
        ports = self._hosts.expected_ports(route.wanted)
        for port in ports:
            if port != tried_port and (server := await self._dial(route, port)):
                await server.aclose()
                return
        if ports:
            way = " through the runner's proxy" if route.upstream else ""
            self._on_outage(route.wanted, f"it takes no connection{way}")

    @contextmanager
    def _blaming_upstream(self, wanted: Address) -> Iterator[None]:
        """Record a failure of the runner's proxy in the block as an outage of `wanted`."""
        try:
            yield
        except UpstreamFailed as failure:
            self._on_outage(wanted, str(failure))
            raise _ProxyError(HTTPStatus.BAD_GATEWAY, str(failure)) from None

    def _refuse(self, wanted: Address, why: str) -> _ProxyError:
        self._on_refusal(wanted, why)
        return _ProxyError(HTTPStatus.FORBIDDEN, f"{wanted} is refused: {why}")


async def _resolve(wanted: Address, timeout: float) -> list[Address]:
    with suppress(socket.gaierror, UnicodeError), anyio.move_on_after(timeout):
        found = await anyio.getaddrinfo(wanted.host, wanted.port, type=socket.SOCK_STREAM)
        return [Address(place[0], wanted.port) for *_, place in found]
    return []


async def _first_connection(addresses: Iterable[Address]) -> ByteStream | None:
    """Connect by address, since a second lookup of the name could give another answer."""
    for address in addresses:
        with suppress(OSError), anyio.move_on_after(CONNECT_TIMEOUT):
            return await anyio.connect_tcp(address.host, address.port)
    return None


async def _read_request(parser: h11.Connection, client: ByteStream) -> _ProxyRequest:
    try:
        while not isinstance(request := parser.next_event(), h11.Request):
            parser.receive_data(await client.receive())
        return _translate_request(request, parser.trailing_data[0])
    except (h11.ProtocolError, ValueError):
        why = "this proxy takes CONNECT, or a request for an http:// URL"
        raise _ProxyError(HTTPStatus.BAD_REQUEST, why) from None


def _translate_request(request: h11.Request, rest: bytes) -> _ProxyRequest:
    """Return the destination and the bytes to send there. Raises ValueError for a bad target."""
    is_tunnel = request.method == b"CONNECT"
    target = request.target.decode("ascii")
    url = urlsplit(f"http://{target}" if is_tunnel else target)
    if url.scheme != "http" or not url.hostname:
        raise ValueError(target)
    address = Address(url.hostname, url.port or 80)
    if is_tunnel:
        return _ProxyRequest(address, True, rest)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    lines = [b"%s %s HTTP/%s" % (request.method, path.encode(), request.http_version)]
    # The URL decides the host, and the client's next request may be for another.
    host = url.netloc.rpartition("@")[2]
    headers = [(b"Host", host.encode()), (b"Connection", b"close")]
    headers += [it for it in request.headers.raw_items() if it[0].lower() not in _REPLACED_HEADERS]
    lines += [name + b": " + value for name, value in headers]
    # Rebuilt from the address that is checked, since another parser may read an odd URL otherwise.
    checked = str(address).removesuffix(":80")
    for_upstream = h11.Request(
        method=request.method,
        target=f"http://{checked}{path}",
        headers=[(b"Host", checked.encode()), *headers[1:]],
    )
    return _ProxyRequest(address, False, b"\r\n".join(lines) + b"\r\n\r\n" + rest, for_upstream)
