"""Passes a server's requests for roots, sampling and elicitation to an agent that speaks MCP.

A server's request travels with one of the agent's own, since from 2026-07-28 on there is no other
way: the agent gets the server's request in place of a result, and repeats its own request with the
answer. The work on an agent's request therefore runs in a task that can outlive that request.
"""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from vercel_eval.gateway.client.connection import AnyResult, as_json
from vercel_eval.gateway.error_collector import report_error
from vercel_eval.gateway.interface import ProgressCallback, RequestRejected
from vercel_eval.json_types import JsonObject

Context = ServerRequestContext[Any]
Work = Callable[[ProgressCallback], Awaitable[JsonObject]]

CAPABILITIES = ("roots", "sampling", "elicitation")
_MAY_NEED_INPUT = ("tools/call", "resources/read", "prompts/get")
_MAX_WAITING = 64  # bounds the servers' requests that wait for the agent's next request
_MAX_UNSENT = 1000  # bounds the queued progress updates; further updates are dropped


def client_capabilities(context: Context) -> JsonObject:
    """Return which of `CAPABILITIES` the client has declared, with their details."""
    declared = as_json(context.session.client_capabilities)
    return {name: declared[name] for name in CAPABILITIES if name in declared}


@dataclass
class _ServerRequest:
    """A server's request, which waits for the agent's answer."""

    method: str
    params: JsonObject
    answer: JsonObject | RequestRejected | None = None
    answered: anyio.Event = field(default_factory=anyio.Event)

    def resolve(self, answer: JsonObject | RequestRejected) -> None:
        self.answer = answer
        self.answered.set()

    def refuse(self) -> None:
        self.resolve(
            RequestRejected(f"the agent cannot answer `{self.method}`", types.INVALID_REQUEST)
        )


@dataclass
class _ProgressUpdate:
    progress: float
    total: float | None
    message: str | None


_Event = _ServerRequest | _ProgressUpdate | JsonObject | RequestRejected


class _AgentRequest:
    """One request of the agent's, with its queue: progress, servers' requests and the result."""

    def __init__(self, offered: JsonObject) -> None:
        self.offered = offered
        self.scope = anyio.CancelScope()
        self.events: list[_Event] = []
        self._changed = anyio.Event()

    def can_answer(self, server_request: _ServerRequest) -> bool:
        return server_request.method.partition("/")[0] in self.offered

    def put(self, event: _Event) -> None:
        self.events.append(event)
        self._changed.set()

    async def report_progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        if len(self.events) < _MAX_UNSENT:
            self.put(_ProgressUpdate(progress, total, message))

    async def next(self) -> _Event:
        while not self.events:
            self._changed = anyio.Event()
            await self._changed.wait()
        return self.events.pop(0)


class RequestBroker:
    """Pairs each request of a server with an open request of the agent."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._open: list[_AgentRequest] = []
        self._waiting: list[_ServerRequest] = []
        self._paused: dict[str, tuple[_AgentRequest, _ServerRequest]] = {}  # by `requestState`
        self._offered: set[str] = set()  # the capabilities of all the agent's clients

    async def ask_agent(self, method: str, params: JsonObject) -> JsonObject:
        """Return the agent's answer to a server's request. Raises `RequestRejected`."""
        server_request = _ServerRequest(method, params)
        candidates = [each for each in self._open if each.can_answer(server_request)]
        may_wait = method.partition("/")[0] in self._offered and not self._open
        if candidates:
            candidates[-1].put(server_request)
        elif may_wait and len(self._waiting) < _MAX_WAITING:
            self._waiting.append(server_request)
        else:
            server_request.refuse()
        try:
            await server_request.answered.wait()
        finally:
            self._waiting = [each for each in self._waiting if each is not server_request]
        if isinstance(server_request.answer, RequestRejected):
            raise server_request.answer
        return server_request.answer or {}

    async def handle(self, context: Context, work: Work) -> JsonObject:
        """Do `work` for a request, passing on its progress and the servers' requests."""
        is_stateless = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        offered = client_capabilities(context)
        self._offered.update(offered)
        agent_request = self._resume(context)
        is_new = agent_request is None
        agent_request = agent_request or _AgentRequest(offered)
        earlier = []
        if not is_stateless or context.method in _MAY_NEED_INPUT:
            self._open.append(agent_request)
            earlier = self._take_waiting(agent_request)
        if is_new:
            self._tasks.start_soon(self._run, agent_request, work, earlier)
        try:
            return await self._relay(context, agent_request, is_stateless)
        except BaseException:
            agent_request.scope.cancel()
            raise
        finally:
            if agent_request in self._open:
                self._open.remove(agent_request)
            for event in agent_request.events:
                if isinstance(event, _ServerRequest):
                    self._waiting.append(event)
            agent_request.events = [
                each for each in agent_request.events if not isinstance(each, _ServerRequest)
            ]

    def _take_waiting(self, agent_request: _AgentRequest) -> list[_ServerRequest]:
        taken = [each for each in self._waiting if agent_request.can_answer(each)]
        self._waiting = [each for each in self._waiting if not agent_request.can_answer(each)]
        for server_request in taken:
            agent_request.put(server_request)
        return taken

    def _resume(self, context: Context) -> _AgentRequest | None:
        """If the request repeats a paused one, pass on its answer and return the paused request."""
        params = context.params or {}
        state = params.get("requestState")
        if not isinstance(state, str):
            return None
        if state not in self._paused:
            raise MCPError(types.INVALID_PARAMS, "`requestState` is unknown, or was used before")
        agent_request, server_request = self._paused.pop(state)
        answer = (params.get("inputResponses") or {}).get(state)
        if isinstance(answer, dict):
            server_request.resolve(answer)
        else:
            server_request.refuse()
        return agent_request

    async def _run(
        self, agent_request: _AgentRequest, work: Work, earlier: list[_ServerRequest]
    ) -> None:
        with agent_request.scope:
            for server_request in earlier:  # a server may need its roots before it gets the call
                await server_request.answered.wait()
            try:
                agent_request.put(await work(agent_request.report_progress))
            except RequestRejected as error:
                agent_request.put(error)
            except Exception as error:
                # If only the agent heard of the error, it would be graded on a broken harness.
                report_error(error)

    async def _relay(
        self, context: Context, agent_request: _AgentRequest, is_stateless: bool
    ) -> JsonObject:
        while True:
            event = await agent_request.next()
            match event:
                case _ProgressUpdate():
                    await context.session.report_progress(
                        event.progress, event.total, event.message
                    )
                case _ServerRequest() if is_stateless:
                    return self._pause(agent_request, event)
                case _ServerRequest():
                    await _send_to_agent(context, event)
                case RequestRejected():
                    raise MCPError(event.code, str(event), event.data)
                case _:
                    return event

    def _pause(self, agent_request: _AgentRequest, server_request: _ServerRequest) -> JsonObject:
        state = secrets.token_hex(8)
        self._paused[state] = (agent_request, server_request)
        request = {"method": server_request.method, "params": server_request.params}
        return {
            "resultType": "input_required",
            "inputRequests": {state: request},
            "requestState": state,
        }


async def _send_to_agent(context: Context, server_request: _ServerRequest) -> None:
    request: Any = types.Request[dict[str, Any], str](
        method=server_request.method, params=server_request.params
    )
    metadata = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        answer = await context.session.send_request(request, AnyResult, metadata=metadata)
        server_request.resolve(answer.root)
    except MCPError as error:
        server_request.resolve(RequestRejected(error.message, error.code, error.data))
    except ValidationError:
        server_request.resolve(
            RequestRejected(f"the agent's answer to `{server_request.method}` is not valid")
        )
    finally:
        if not server_request.answered.is_set():
            server_request.refuse()
