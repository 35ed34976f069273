"""Connects to an A2A server in a sandbox, and tells it where the gateway is."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx2
from a2a.client import (
    A2ACardResolver,
    AgentCardResolutionError,
    Client,
    ClientConfig,
    ClientFactory,
)
from a2a.types import (
    AgentCard,
)

from vercel_eval.errors import Fault
from vercel_eval.gateway.client.sandbox_http import http_client
from vercel_eval.sandbox.session import Sandbox

MAX_REPLY = 16 * 2**20
MCP_CONFIG = "urn:agentenv:mcp-config/v1"
_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")


@dataclass(frozen=True)
class Connection:
    client: Client
    metadata: dict[str, str]  # to be sent with each message


class _Limited(httpx2.AsyncByteStream):
    """A response body that raises `Fault` once it passes `MAX_REPLY`."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > MAX_REPLY:
                raise Fault(f"a reply is past the limit of {MAX_REPLY // 2**20} MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


async def _limit(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    # A body that is compressed all the same is not unpacked: it could be of any size.
    response.headers.pop("Content-Encoding", None)
    response.stream = _Limited(response.stream)


def limited_client(sandbox: Sandbox, port: int) -> httpx2.AsyncClient:
    """Return a client that reads no reply past `MAX_REPLY`."""
    http = http_client(sandbox, port)
    # The limit counts bytes as they arrive, so they must not be compressed.
    http.headers["Accept-Encoding"] = "identity"
    http.event_hooks["response"].append(_limit)
    return http


async def handshake(http: httpx2.AsyncClient, mcp_url: str) -> Connection:
    """Read the agent's card, and give it `mcp_url` through its extension or else as metadata."""
    card = await _card(http)
    for interface in card.supported_interfaces:
        interface.url = _tunnelled(http, interface.url)
    # Polling works with every agent, and gives the task's id early enough to cancel the task.
    config = ClientConfig(
        streaming=False,
        polling=True,
        httpx_client=http,
        supported_protocol_bindings=["JSONRPC", "HTTP+JSON"],
    )
    client = ClientFactory(config).create(card)
    for extension in card.capabilities.extensions:
        if extension.uri == MCP_CONFIG:
            endpoint = str(dict(extension.params.items()).get("endpoint", "/ext/mcp-config"))
            answer = await http.post(
                _tunnelled(http, endpoint), json={"url": mcp_url, "name": "gateway"}
            )
            if not answer.is_success:
                raise Fault(
                    f"its mcp-config extension gave HTTP {answer.status_code}: {answer.text}"
                )
            return Connection(client, metadata={})
    return Connection(client, metadata={"mcp_url": mcp_url})


async def _card(http: httpx2.AsyncClient) -> AgentCard:
    resolver = A2ACardResolver(http, str(http.base_url))
    for path in _CARD_PATHS:
        try:
            return await resolver.get_agent_card(path)
        except AgentCardResolutionError as error:
            if error.status_code not in (404, 405):
                raise
    raise Fault(f"it has no card at {' or '.join(_CARD_PATHS)}")


def _tunnelled(http: httpx2.AsyncClient, url: str) -> str:
    """Return the path of `url` on the tunnel, since a card gives the agent's deployed address."""
    origin = str(http.base_url).rstrip("/")
    path = urlsplit(url).path.lstrip("/")
    return f"{origin}/{path}"
