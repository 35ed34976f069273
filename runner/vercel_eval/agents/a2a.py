"""An agent that is an A2A server in the agent's sandbox."""

import logging
import math
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import anyio
import httpx2
from a2a.client import A2ACardResolver, AgentCardResolutionError, Client, ClientConfig, ClientFactory
from a2a.helpers import get_data_parts, get_text_parts
from a2a.types import (
    AgentCard,
    Artifact,
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    Task,
    TaskState,
)
from a2a.utils.errors import MethodNotFoundError, VersionNotSupportedError
from anyio.abc import TaskStatus

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.errors import Fault, explain
from vercel_eval.gateway.encoding import encodable
from vercel_eval.gateway.serve import serve
from vercel_eval.gateway.upstream import http_client
from vercel_eval.records.transcript import Usage
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.text import clip

HANDSHAKE = 60
MAX_REPLY = 16 * 2**20
MCP_CONFIG = "urn:agentenv:mcp-config/v1"

_BUSY = (TaskState.TASK_STATE_UNSPECIFIED, TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
_GAVE_UP = {
    TaskState.TASK_STATE_FAILED: "failed",
    TaskState.TASK_STATE_REJECTED: "was rejected",
    TaskState.TASK_STATE_CANCELED: "was cancelled",
    TaskState.TASK_STATE_AUTH_REQUIRED: "needs credentials",
}

# The SDK logs what is reported here as an outcome.
logging.getLogger("a2a").addHandler(logging.NullHandler())


async def a2a(assignment: Assignment) -> None:
    name, sandbox = assignment.spec.a2a, assignment.sandbox
    if name is None:
        raise Fault("the spec has no `agent.a2a`")
    async with serve(assignment.gateway, sandbox) as url, _lasting_client(sandbox, assignment.ports[name]) as http:
        try:
            with assignment.off_the_clock(), anyio.fail_after(HANDSHAKE):
                client, metadata = await _handshake(http, url)
        except Exception as error:
            await sandbox.link.ask("ping")
            why = f"no answer within {HANDSHAKE}s" if isinstance(error, TimeoutError) else _brief(error)
            raise Fault(f"the A2A handshake with `{name}` failed: {why}", at=assignment.spec.at) from None
        conversation = _Conversation(assignment, client, metadata)
        message: str | None = assignment.prompt
        while message is not None:
            message = await assignment.respond(await conversation.turn(message))


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if (size := size + len(chunk)) > MAX_REPLY:
                raise Fault(f"a reply is past the limit of {MAX_REPLY // 2**20} MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


async def _limit(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Limited(response.stream)


@asynccontextmanager
async def _lasting_client(sandbox: Sandbox, port: int) -> AsyncIterator[httpx2.AsyncClient]:
    """Its tunnel outlives the agent's time limit, so that the task can still be cancelled through it."""
    shield = anyio.CancelScope(shield=True)

    async def hold(*, task_status: TaskStatus[httpx2.AsyncClient]) -> None:
        with shield:
            async with http_client(sandbox, port) as http:
                http.headers["Accept-Encoding"] = "identity"  # the limit counts bytes as they arrive
                http.event_hooks["response"].append(_limit)
                task_status.started(http)
                await anyio.sleep_forever()

    async with anyio.create_task_group() as tasks:
        try:
            with anyio.CancelScope(shield=True):  # a cancelled `start` would wait for `hold` for ever
                http = await tasks.start(hold)
            yield http
        finally:
            shield.cancel()


async def _handshake(http: httpx2.AsyncClient, mcp_url: str) -> tuple[Client, dict[str, str]]:
    """A client, and the metadata for each message."""
    card = await _card(http)
    for interface in card.supported_interfaces:
        interface.url = _tunnelled(http, interface.url)
    # Polled, not streamed: every agent can be, and the task's id is known in time to cancel it.
    config = ClientConfig(
        streaming=False, polling=True, httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
    )
    client = ClientFactory(config).create(card)
    for extension in card.capabilities.extensions:
        if extension.uri == MCP_CONFIG:
            endpoint = str(dict(extension.params.items()).get("endpoint", "/ext/mcp-config"))
            answer = await http.post(_tunnelled(http, endpoint), json={"url": mcp_url, "name": "gateway"})
            if not answer.is_success:
                raise Fault(f"its mcp-config extension gave HTTP {answer.status_code}: {answer.text}")
            return client, {}
    return client, {"mcp_url": mcp_url}


async def _card(http: httpx2.AsyncClient) -> AgentCard:
    resolver = A2ACardResolver(http, str(http.base_url))
    for path in ("/.well-known/agent-card.json", "/.well-known/agent.json"):
        try:
            return await resolver.get_agent_card(path)
        except AgentCardResolutionError as error:
            if error.status_code not in (404, 405):
                raise
    raise Fault("it has no card at /.well-known/agent-card.json or /.well-known/agent.json")


def _tunnelled(http: httpx2.AsyncClient, url: str) -> str:
    """A card names the address that the agent has where it is deployed. Only the path holds here."""
    return f"{str(http.base_url).rstrip('/')}/{urlsplit(url).path.lstrip('/')}"


class _Conversation:
    def __init__(self, assignment: Assignment, client: Client, metadata: dict[str, str]) -> None:
        self._assignment, self._client, self._metadata = assignment, client, metadata
        self._context = ""
        self._accepted = False  # whether the agent has ever taken a message
        self._task: Task | None = None  # kept between turns only while it waits for input
        self._heard: list[Artifact] = []  # a task that goes on repeats the artifacts of its earlier turns

    async def turn(self, text: str) -> str:
        at = self._assignment.spec.at
        try:
            answer = await self._exchange(text)
        except anyio.get_cancelled_exc_class():
            await self._abandon()
            raise
        except Exception as error:
            await self._assignment.sandbox.link.ask("ping")  # a lost sandbox is not the agent's doing
            if not (self._accepted or self._assignment.transcript.calls) and _misaddressed(error):
                raise Fault(f"the agent does not serve A2A as its card says: {_brief(error)}", at=at) from None
            self._last_words()
            raise Stopped(f"the agent broke off: {_brief(error)}", at) from None
        if isinstance(answer, Message):
            return self._read([answer])
        if ending := _GAVE_UP.get(answer.status.state):
            said = self._last_words()
            raise Stopped(f"the agent's task {ending}" + (f": {clip(said, 300)}" if said else ""), at)
        said = self._read(self._news(answer))
        if answer.status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
            self._heard = list(answer.artifacts)
        else:
            self._task, self._heard = None, []
        return said

    async def _exchange(self, text: str) -> Message | Task:
        message = Message(
            message_id=str(uuid.uuid4()),
            role=Role.ROLE_USER,
            parts=[Part(text=encodable(text))],
            context_id=self._context,
            task_id=self._task.id if self._task else "",
            metadata=self._metadata,
        )
        asked, self._task = self._task, None
        (response,) = [each async for each in self._client.send_message(SendMessageRequest(message=message))]
        self._accepted = True
        self._context = self._context or response.task.context_id or response.message.context_id
        if response.HasField("message"):
            return response.message
        task, delay = response.task, 0.05
        # Until the agent takes up the reply, a task that goes on still shows the question.
        while task.status.state in _BUSY or (
            asked and asked.status.HasField("message") and task.status == asked.status
        ):
            self._task = task
            await anyio.sleep(delay)
            delay = min(delay * 1.5, 1)
            task = await self._client.get_task(GetTaskRequest(id=task.id))
        self._task = task
        return task

    async def _abandon(self) -> None:
        self._last_words()
        if self._task:
            with anyio.move_on_after(5, shield=True), suppress(Exception):
                await self._client.cancel_task(CancelTaskRequest(id=self._task.id))

    def _last_words(self) -> str:
        """Not through `respond`, which would ask the user for a reply that nobody reads."""
        if said := self._read(self._news(self._task)) if self._task else "":
            self._assignment.transcript.say("agent", said)
        return said

    def _news(self, task: Task) -> list[Message | Artifact]:
        return [task.status.message, *(each for each in task.artifacts if each not in self._heard)]

    def _read(self, news: Sequence[Message | Artifact]) -> str:
        """Records the usage, and returns the text. Agents often give both twice, as status and as artifact."""
        for data in get_data_parts([part for each in news for part in each.parts]):
            if isinstance(data, dict) and isinstance(usage := data.get("usage"), dict):
                self._assignment.transcript.spend("agent", _usage(usage))
                break
        # An artifact may arrive in chunks, each as little as one token.
        texts = (("" if isinstance(each, Artifact) else "\n").join(get_text_parts(each.parts)) for each in news)
        return "\n".join(dict.fromkeys(filter(None, texts)))


def _usage(reported: dict[str, object]) -> Usage:
    def amount(*keys: str) -> float | None:
        values = (reported.get(key) for key in keys)
        return next((each for each in values if isinstance(each, int | float) and 0 <= each < math.inf), None)

    return Usage(
        int(amount("input_tokens", "prompt_tokens") or 0),
        int(amount("output_tokens", "completion_tokens") or 0),
        int(amount("cached_tokens") or 0),
        amount("cost_usd"),
    )


def _misaddressed(error: Exception) -> bool:
    """Whether the message was turned away before any agent saw it."""
    if isinstance(cause := error.__cause__, httpx2.HTTPStatusError):
        return cause.response.status_code in (401, 403, 404, 405, 501)
    return isinstance(error, MethodNotFoundError | VersionNotSupportedError)


def _brief(error: Exception) -> str:
    return clip(explain(error).partition("\n")[0], 300)
