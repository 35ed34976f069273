"""The MCP client of a server that runs elsewhere."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus

import anyio
import httpx2

from vercel_eval.errors import Fault, explain
from vercel_eval.gateway.client.connection import Transport
from vercel_eval.gateway.client.http import http_transport
from vercel_eval.gateway.client.mcp_client import McpClient
from vercel_eval.loopback import is_wrongly_proxied

CONNECT_TIMEOUT = 10.0
PAUSES = (0.5, 1.0, 2.0)  # before each further try
# The server has not acted on such a request, so it is safe to send again.
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_OUTAGES = (*_BUSY, HTTPStatus.UNAUTHORIZED, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
# These answer what is in a request, so an agent can bring them about with its arguments.
_BAD_REQUEST = (400, 413, 414, 422, 431)
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


def remote_server(name: str, url: str, headers: Mapping[str, str]) -> McpClient:
    """Raises `Fault` if `url` or a header cannot be sent."""
    way = _Way(name, url, headers)

    def connect() -> Transport:
        return http_transport(_Carrier(way, lambda fault: server.faults.append(fault)), url)

    server = McpClient(name, way.confirm_reachable, connect, has_sessions=True)
    return server


class _Way:
    """How to get to the server, and why that has failed, if it has."""

    def __init__(self, name: str, url: str, headers: Mapping[str, str]) -> None:
        self.name = name
        self.outage: str | None = None
        self.headers = {key: value.strip() for key, value in headers.items()}
        for key, value in self.headers.items():
            if not (value.isascii() and value.isprintable()):
                raise Fault(f"the header {key} of server `{name}` must be one line of ASCII")
        try:
            self.url = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise Fault(f"the `url` of server `{name}` is not valid: {error}") from None
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise Fault(f"the `url` of server `{name}` needs https:// or http://, and a host")

    async def confirm_reachable(self) -> None:
        outage, self.outage = self.outage, None
        if outage:
            raise Fault(f"server `{self.name}` cannot be reached: {outage}")

    @contextmanager
    def watching(self, request: httpx2.Request) -> Iterator[None]:
        """Note a broken connection as an outage."""
        try:
            yield
        except httpx2.RequestError as error:
            self.note(request, explain(error) or type(error).__name__)
            raise

    def note(self, request: httpx2.Request, outage: str) -> None:
        """Only a request that waits for a reply counts: the stream of news may come and go."""
        if "id" in json.loads(request.content or "{}"):
            self.outage = outage


class _Body(httpx2.AsyncByteStream):
    def __init__(self, way: _Way, request: httpx2.Request, response: httpx2.Response) -> None:
        self._way = way
        self._request = request
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._way.watching(self._request):
            async for chunk in self._response.aiter_raw():
                yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


class _Carrier(httpx2.AsyncBaseTransport):
    """Adds the headers, and sends requests to the server's own address and to no other."""

    def __init__(self, way: _Way, note_fault: Callable[[str], None]) -> None:
        self._way = way
        self._note_fault = note_fault
        # A client that is given its transport uses no proxy.
        direct = httpx2.AsyncHTTPTransport() if is_wrongly_proxied(str(way.url)) else None
        self._client = httpx2.AsyncClient(transport=direct)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._client.aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        way = self._way
        await request.aread()
        with way.watching(request):
            if (request.url.scheme, request.url.netloc) != (way.url.scheme, way.url.netloc):
                raise httpx2.ConnectError(f"it redirects to {request.url.host}, another address")
            response = await self._send_patiently(request)
        if response.status_code in _OUTAGES:
            way.note(request, f"it answers with status {response.status_code}")
        elif method := _failed_method(request, response):
            status = response.status_code
            self._note_fault(f"server `{way.name}` answered {method} with status {status}")
        body = _Body(way, request, response)
        return httpx2.Response(response.status_code, headers=response.headers, stream=body)

    async def _send_patiently(self, request: httpx2.Request) -> httpx2.Response:
        for pause in PAUSES:
            try:
                response = await self._send(request)
            except _NOT_SENT:
                pass
            else:
                if response.status_code not in _BUSY:
                    return response
                await response.aclose()
            await anyio.sleep(pause)
        return await self._send(request)

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        headers = request.headers.copy()
        headers.update(self._way.headers)
        outgoing = self._client.build_request(
            request.method,
            request.url,
            headers=headers,
            content=request.content,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
        )
        return await self._client.send(outgoing, stream=True)


def _failed_method(request: httpx2.Request, response: httpx2.Response) -> str | None:
    """The method of a request that failed through the server's fault.

    Only tools that the server has listed are called. A resource or a prompt may not exist, and a
    handshake tries what the server may not know.
    """
    method = str(json.loads(request.content or "{}").get("method"))
    if method == "tools/call":
        has_failed = response.is_error and response.status_code not in _BAD_REQUEST
    else:
        has_failed = response.is_server_error and method.startswith(("resources/", "prompts/"))
    return method if has_failed else None
