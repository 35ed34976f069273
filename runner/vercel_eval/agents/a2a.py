"""An agent that is an A2A server in the agent's sandbox."""

import logging
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import anyio
import httpx2
from a2a.client import (
    A2ACardResolver,
    AgentCardResolutionError,
    Client,
    ClientConfig,
    ClientFactory,
)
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

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.errors import Fault, explain, is_shortage
from vercel_eval.gateway.client.sandbox_http import http_client
from vercel_eval.gateway.error_collector import ErrorCollector
from vercel_eval.gateway.server.serve import serve
from vercel_eval.gateway.surrogates import encodable
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.usage import Usage
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.text import clip

_HANDSHAKE_SECONDS = 60  # the wait is off the agent's clock, so it needs a limit of its own
_MAX_REPLY = 16 * 2**20  # bytes; a reply is held in the runner's memory
_MCP_CONFIG_EXTENSION = "urn:agentenv:mcp-config/v1"
_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_UNFINISHED_STATES = (
    TaskState.TASK_STATE_UNSPECIFIED,
    TaskState.TASK_STATE_SUBMITTED,
    TaskState.TASK_STATE_WORKING,
)
_FAILED_STATES = {
    TaskState.TASK_STATE_FAILED: "failed",
    TaskState.TASK_STATE_REJECTED: "was rejected",
    TaskState.TASK_STATE_CANCELED: "was cancelled",
    TaskState.TASK_STATE_AUTH_REQUIRED: "needs credentials",
}

_MISADDRESSED_STATUSES = (401, 403, 404, 405, 501)  # the message reached no agent
# Polling starts fast, for agents that answer at once, and slows down for long tasks.
_FIRST_POLL_SECONDS = 0.05
_MAX_POLL_SECONDS = 1
_POLL_GROWTH = 1.5
_CANCEL_SECONDS = 5  # an agent that ignores the cancellation must not hold up the trial
_MAX_QUOTE = 300  # characters of an error, or of the agent's words, in a message
_MAX_AMOUNT = 2**53  # tokens or dollars; a sum of larger amounts could overflow

# The SDK logs errors that the runner reports in its own way.
logging.getLogger("a2a").addHandler(logging.NullHandler())


async def a2a(assignment: Assignment) -> None:
    """Send the prompt, and then each reply of the user, to the service that `agent.a2a` names."""
    name = assignment.spec.a2a
    sandbox = assignment.sandbox
    if name is None:
        raise Fault("the spec has no `agent.a2a`")
    async with (
        serve(assignment.gateway, sandbox) as url,
        _size_limited_client(sandbox, assignment.ports[name]) as http,
    ):
        try:
            with assignment.off_the_clock(), anyio.fail_after(_HANDSHAKE_SECONDS):
                connection = await _handshake(http, url)
        except Exception as error:
            await sandbox.ping()  # raises if the whole sandbox is lost
            message = f"the A2A handshake with `{name}` failed: {_handshake_problem(error)}"
            raise Fault(message, at=assignment.spec.at) from None
        conversation = _Conversation(assignment, connection)
        text: str | None = assignment.prompt
        while text is not None:
            answer = await conversation.turn(text)
            text = await assignment.respond(answer)


def _handshake_problem(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {_HANDSHAKE_SECONDS}s"
    return _first_line(error)


@dataclass(frozen=True)
class _Connection:
    client: Client
    metadata: dict[str, str]  # to be sent with each message


class _SizeLimitedStream(httpx2.AsyncByteStream):
    """A response body that raises `Fault` once it passes `_MAX_REPLY`."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > _MAX_REPLY:
                raise Fault(f"a reply is past the limit of {_MAX_REPLY // 2**20} MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


async def _limit_body_size(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    # If the server compresses the body anyway, it is not unpacked: it could be of any size.
    response.headers.pop("Content-Encoding", None)
    response.stream = _SizeLimitedStream(response.stream)


def _size_limited_client(sandbox: Sandbox, port: int) -> httpx2.AsyncClient:
    """Return a client that reads no reply past `_MAX_REPLY`."""
    http = http_client(sandbox, port)
    # The limit counts bytes as they arrive, so they must not be compressed.
    http.headers["Accept-Encoding"] = "identity"
    http.event_hooks["response"].append(_limit_body_size)
    return http


async def _handshake(http: httpx2.AsyncClient, mcp_url: str) -> _Connection:
    """Read the agent's card, and give it `mcp_url` through its extension or else as metadata."""
    card = await _fetch_card(http)
    for interface in card.supported_interfaces:
        interface.url = _tunnel_url(http, interface.url)
    # Polling works with every agent, and gives the task's id early enough to cancel the task.
    config = ClientConfig(
        streaming=False,
        polling=True,
        httpx_client=http,
        supported_protocol_bindings=["JSONRPC", "HTTP+JSON"],
    )
    client = ClientFactory(config).create(card)
    for extension in card.capabilities.extensions:
        if extension.uri == _MCP_CONFIG_EXTENSION:
            endpoint = str(dict(extension.params.items()).get("endpoint", "/ext/mcp-config"))
            answer = await http.post(
                _tunnel_url(http, endpoint), json={"url": mcp_url, "name": "gateway"}
            )
            if not answer.is_success:
                raise Fault(
                    f"its mcp-config extension gave HTTP {answer.status_code}: {answer.text}"
                )
            return _Connection(client, metadata={})
    return _Connection(client, metadata={"mcp_url": mcp_url})


async def _fetch_card(http: httpx2.AsyncClient) -> AgentCard:
    resolver = A2ACardResolver(http, str(http.base_url))
    for path in _CARD_PATHS:
        try:
            return await resolver.get_agent_card(path)
        except AgentCardResolutionError as error:
            if error.status_code not in (404, 405):
                raise
    raise Fault(f"it has no card at {' or '.join(_CARD_PATHS)}")


def _tunnel_url(http: httpx2.AsyncClient, url: str) -> str:
    """Return the path of `url` on the tunnel, since a card gives the agent's deployed address."""
    origin = str(http.base_url).rstrip("/")
    path = urlsplit(url).path.lstrip("/")
    return f"{origin}/{path}"


class _ExchangeFailed(Exception):
    """The agent hung up, or answered with an error or with something that is not A2A."""

    def __init__(self, error: Exception) -> None:
        super().__init__(_first_line(error))
        self.is_misaddressed = _is_misaddressed(error)


@contextmanager
def _agent_request() -> Iterator[None]:
    """Raise a failed call of the SDK as `_ExchangeFailed`, unless the runner caused the failure.

    The exception's type cannot show whose failure it is: after a malformed reply, the SDK may
    raise almost any type.
    """
    watch = ErrorCollector()
    try:
        with watch.active():
            yield
    except Exception as error:
        watch.check()
        if is_shortage(error):
            raise
        raise _ExchangeFailed(error) from None


class _Conversation:
    """Sends the user's messages to an A2A agent, and reads its answers."""

    def __init__(self, assignment: Assignment, connection: _Connection) -> None:
        self._assignment = assignment
        self._client = connection.client
        self._metadata = connection.metadata
        self._context = ""
        self._accepted = False  # whether the agent has ever taken a message
        self._task: Task | None = None  # kept between turns only while it waits for input
        # A task that goes on repeats the artifacts of its earlier turns.
        self._seen_artifacts: list[Artifact] = []

    async def turn(self, text: str) -> str:
        """Send `text` and return the agent's answer. Raises `Stopped` if the agent gives up."""
        at = self._assignment.spec.at
        try:
            answer = await self._send_and_wait(text)
        except anyio.get_cancelled_exc_class():
            await self._cancel_task()
            raise
        except _ExchangeFailed as error:
            # This raises if the sandbox is lost, which is not the agent's doing.
            await self._assignment.sandbox.ping()
            has_started = self._accepted or bool(self._assignment.transcript.calls)
            if not has_started and error.is_misaddressed:
                raise Fault(
                    f"the agent does not serve A2A as its card says: {error}", at=at
                ) from None
            self._record_unfinished_output()
            raise Stopped(f"the agent broke off: {error}", at) from None
        if isinstance(answer, Message):
            return self._read_output([answer])
        if answer.status.state in _FAILED_STATES:
            reason = f"the agent's task {_FAILED_STATES[answer.status.state]}"
            reply = self._record_unfinished_output()
            if reply:
                reason += f": {clip(reply, _MAX_QUOTE)}"
            raise Stopped(reason, at)
        reply = self._read_output(self._new_output(answer))
        if answer.status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
            self._seen_artifacts = list(answer.artifacts)
        else:
            self._task = None
            self._seen_artifacts = []
        return reply

    async def _send_and_wait(self, text: str) -> Message | Task:
        """Send `text`, and return the agent's message, or its task once that stops working."""
        greeting = "" if self._accepted else encodable(self._assignment.greeting)
        message = Message(
            message_id=str(uuid.uuid4()),
            role=Role.ROLE_USER,
            parts=[Part(text=encodable(text))],
            context_id=self._context,
            task_id=self._task.id if self._task else "",
            metadata=self._metadata | ({"greeting": greeting} if greeting else {}),
        )
        waiting_task = self._task
        self._task = None
        request = SendMessageRequest(message=message)
        with _agent_request():
            (response,) = [each async for each in self._client.send_message(request)]
        self._accepted = True
        self._context = self._context or response.task.context_id or response.message.context_id
        if response.HasField("message"):
            return response.message
        task = response.task
        delay = _FIRST_POLL_SECONDS
        while task.status.state in _UNFINISHED_STATES or _shows_old_question(task, waiting_task):
            self._task = task
            await anyio.sleep(delay)
            delay = min(delay * _POLL_GROWTH, _MAX_POLL_SECONDS)
            with _agent_request():
                task = await self._client.get_task(GetTaskRequest(id=task.id))
        self._task = task
        return task

    async def _cancel_task(self) -> None:
        self._record_unfinished_output()
        if self._task:
            with anyio.move_on_after(_CANCEL_SECONDS, shield=True), suppress(Exception):
                await self._client.cancel_task(CancelTaskRequest(id=self._task.id))

    def _record_unfinished_output(self) -> str:
        """Record and return what an unfinished task has said.

        `respond` is not used, because it would ask the user for a reply that nobody reads.
        """
        if not self._task:
            return ""
        reply = self._read_output(self._new_output(self._task))
        if reply:
            self._assignment.transcript.add_message("agent", reply)
        return reply

    def _new_output(self, task: Task) -> list[Message | Artifact]:
        new_artifacts = [each for each in task.artifacts if each not in self._seen_artifacts]
        return [task.status.message, *new_artifacts]

    def _read_output(self, output: Sequence[Message | Artifact]) -> str:
        """Record the usage that `output` reports, and return its text.

        Agents often send usage and text twice, in the status and in an artifact. Each counts once.
        """
        usage = _first_usage(output)
        if usage is not None:
            self._assignment.transcript.add_usage("agent", usage)
        texts = [_text_of(each) for each in output]
        distinct = dict.fromkeys(text for text in texts if text)
        return "\n".join(distinct)


def _shows_old_question(task: Task, waiting_task: Task | None) -> bool:
    """Tell whether `task` shows its last question, as it does until the agent reads the reply."""
    if waiting_task is None or not waiting_task.status.HasField("message"):
        return False
    return task.status == waiting_task.status


def _text_of(item: Message | Artifact) -> str:
    # An artifact may arrive in chunks, each as small as one token.
    separator = "" if isinstance(item, Artifact) else "\n"
    return separator.join(get_text_parts(item.parts))


def _first_usage(output: Sequence[Message | Artifact]) -> Usage | None:
    parts: list[Part] = []
    for item in output:
        parts.extend(item.parts)
    for part in parts:
        match _data_of(part):
            case [{"usage": dict(reported)}]:
                return _usage(reported)
    return None


def _data_of(part: Part) -> list[Json]:
    try:
        return get_data_parts([part])
    except ValueError:  # protobuf parses NaN and infinity, but cannot convert them back
        return []


def _usage(reported: JsonObject) -> Usage:
    def amount(*keys: str) -> float | None:
        for key in keys:
            value = reported.get(key)
            if isinstance(value, int | float) and 0 <= value < _MAX_AMOUNT:
                return value
        return None

    return Usage(
        int(amount("input_tokens", "prompt_tokens") or 0),
        int(amount("output_tokens", "completion_tokens") or 0),
        int(amount("cached_tokens") or 0),
        amount("cost_usd"),
    )


def _is_misaddressed(error: Exception) -> bool:
    """Tell whether the server rejected the message before any agent saw it."""
    cause = error.__cause__
    if isinstance(cause, httpx2.HTTPStatusError):
        return cause.response.status_code in _MISADDRESSED_STATUSES
    return isinstance(error, MethodNotFoundError | VersionNotSupportedError)


def _first_line(error: Exception) -> str:
    """Return the start of an error's message, short enough to quote."""
    return clip(explain(error).partition("\n")[0], _MAX_QUOTE)
