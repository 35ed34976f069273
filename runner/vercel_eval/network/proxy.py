"""The HTTP proxy that is the only way out of a sandbox with a list of hosts."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

import anyio
import h11
from anyio.abc import ByteStream

from vercel_eval.descriptors import require_spare_descriptors
from vercel_eval.network.allowlist import Address, Allowlist
from vercel_eval.network.port_listeners import splice

CONNECT_TIMEOUT = 30.0  # for each of a host's addresses, after which the next is tried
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


class Proxy:
    """Connects clients to listed hosts. Raises `OSError` if the runner is short of a resource."""

    def __init__(self, hosts: Allowlist, on_refusal: OnRefusal, on_outage: OnOutage) -> None:
        self._hosts = hosts
        self._on_refusal = on_refusal
        self._on_outage = on_outage

    async def serve(self, client: ByteStream) -> None:
        """Serve one connection of a program that knows that it speaks to a proxy."""
        with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            try:
                wanted = await _read_request(client)
                server = await self._connect(wanted.address)
            except _ProxyError as refusal:
                await client.send(refusal.reply())
                return
            async with server:
                if wanted.is_tunnel:
                    await client.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
                await server.send(wanted.first_bytes)
                await splice(client, server)

    async def forward(self, address: Address, client: ByteStream) -> None:
        """Join a connection to `address`, whatever its protocol."""
        with suppress(_ProxyError):
            async with await self._connect(address) as server:
                await splice(client, server)

    async def _connect(self, wanted: Address) -> ByteStream:
        if not self._hosts.is_listed(wanted):
            raise self._refuse(wanted, "it is not listed under `network`")
        require_spare_descriptors(_SPARE_DESCRIPTORS)
        # The allowlist ignores a trailing dot, with which a working name may fail to resolve.
        resolved = await _resolve(wanted._replace(host=wanted.host.removesuffix(".")))
        if not resolved:
            if self._hosts.expected_ports(wanted):
                self._on_outage(wanted, "its name has no address")
            raise _ProxyError(HTTPStatus.BAD_GATEWAY, f"{wanted.host} has no address")
        allowed = [each for each in resolved if self._hosts.allows_address(each)]
        if not allowed:
            why = f"it leads to {resolved[0]}, which is not public and not listed under `network`"
            raise self._refuse(wanted, why)
        server = await _first_connection(allowed)
        if server:
            return server
        if await self._is_down(wanted, allowed):
            self._on_outage(wanted, "it takes no connection")
        raise _ProxyError(HTTPStatus.BAD_GATEWAY, f"{wanted} takes no connection")

    async def _is_down(self, wanted: Address, tried: list[Address]) -> bool:
        """A host that serves only HTTPS is not down for a program that asks for HTTP."""
        ports = self._hosts.expected_ports(wanted)
        others = [it._replace(port=port) for it in tried for port in ports if port != wanted.port]
        server = await _first_connection(filter(self._hosts.allows_address, others))
        if server:
            await server.aclose()
        return bool(ports) and not server

    def _refuse(self, wanted: Address, why: str) -> _ProxyError:
        self._on_refusal(wanted, why)
        return _ProxyError(HTTPStatus.FORBIDDEN, f"{wanted} is refused: {why}")


async def _resolve(wanted: Address) -> list[Address]:
    try:
        found = await anyio.getaddrinfo(wanted.host, wanted.port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return []
    return [Address(place[0], wanted.port) for *_, place in found]


async def _first_connection(addresses: Iterable[Address]) -> ByteStream | None:
    """By address, since a second lookup of the name could give another answer."""
    for address in addresses:
        with suppress(OSError), anyio.move_on_after(CONNECT_TIMEOUT):
            return await anyio.connect_tcp(address.host, address.port)
    return None


async def _read_request(client: ByteStream) -> _ProxyRequest:
    parser = h11.Connection(h11.SERVER)
    try:
        while not isinstance(request := parser.next_event(), h11.Request):
            parser.receive_data(await client.receive())
        return _translate_request(request, parser.trailing_data[0])
    except (h11.RemoteProtocolError, ValueError):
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
    lines += [b"Host: " + url.netloc.rpartition("@")[2].encode(), b"Connection: close"]
    for name, value in request.headers.raw_items():
        if name.lower() not in _REPLACED_HEADERS:
            lines.append(name + b": " + value)
    return _ProxyRequest(address, False, b"\r\n".join(lines) + b"\r\n\r\n" + rest)
