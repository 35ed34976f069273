"""An HTTP client for a port in a sandbox.

The client speaks over the sandbox's stream and opens no descriptor in the runner. An
`httpx2.RequestError` therefore always comes from inside the sandbox, and any other exception is the
runner's own.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import anyio
import httpcore2
import httpx2

from vercel_eval.gateway.error_collector import report_error
from vercel_eval.sandbox.channels import Pipe
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import Sandbox

_HOST = "127.0.0.1"
_MAX_FIRST_BYTES = 256 * 1024  # of a request, sent along with the dial to save a round trip


def http_client(sandbox: Sandbox, port: int) -> httpx2.AsyncClient:
    """Return a client for `port` in the sandbox. The caller sets any time limit."""
    return httpx2.AsyncClient(
        base_url=f"http://{_HOST}:{port}",
        transport=SandboxTransport(sandbox, port),
        timeout=None,
        follow_redirects=True,
    )


@contextmanager
def _translating_errors() -> Iterator[None]:
    """Raise the server's failures as httpx's errors, and report other errors as the runner's."""
    try:
        yield
    except OperationFailed as error:
        raise httpx2.ConnectError(str(error)) from None
    except httpcore2.ProtocolError as error:
        raise httpx2.RemoteProtocolError(str(error)) from None
    except Exception as error:
        report_error(error)
        raise


class _Stream(httpcore2.AsyncNetworkStream):
    """Connects only once the request is written, so that both take one trip to the sandbox."""

    def __init__(self, sandbox: Sandbox, port: int) -> None:
        self._sandbox = sandbox
        self._port = port
        self._unsent = bytearray()
        self._pipe: Pipe | None = None

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        request, self._unsent = bytes(self._unsent), bytearray()
        if self._pipe is None:
            self._pipe = await self._sandbox.dial(self._port, first=request[:_MAX_FIRST_BYTES])
            request = request[_MAX_FIRST_BYTES:]
        await self._pipe.send(request)
        try:
            return await self._pipe.receive(max_bytes)
        except anyio.EndOfStream:
            return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer

    async def aclose(self) -> None:
        if self._pipe:
            await self._pipe.aclose()


class _Body(httpx2.AsyncByteStream):
    """A response's body. Closing it closes the connection."""

    def __init__(self, response: httpcore2.Response, stream: _Stream) -> None:
        self._response = response
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _translating_errors():
            async for chunk in self._response.aiter_stream():
                yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class SandboxTransport(httpx2.AsyncBaseTransport):
    """Sends every request to one port, whatever address it names, on a connection of its own.

    On a slow link, the server's idle timer could close a reused connection just as a request is
    sent.
    """

    def __init__(self, sandbox: Sandbox, port: int) -> None:
        self._sandbox = sandbox
        self._port = port

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        with _translating_errors():
            url = httpcore2.URL(
                scheme="http", host=_HOST, port=self._port, target=request.url.raw_path
            )
            content = await request.aread()
            outgoing = httpcore2.Request(
                request.method, url, headers=request.headers.raw, content=content
            )
            stream = _Stream(self._sandbox, self._port)
            # If it gets no response, the connection closes the stream.
            connection = httpcore2.AsyncHTTP11Connection(url.origin, stream)
            response = await connection.handle_async_request(outgoing)
            return httpx2.Response(
                response.status,
                headers=response.headers,
                stream=_Body(response, stream),
                extensions=response.extensions,
            )
