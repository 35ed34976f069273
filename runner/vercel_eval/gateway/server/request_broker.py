"""Brings a server's requests for roots, sampling and elicitation to an agent that speaks MCP.

They travel with one of the agent's own requests, since from 2026-07-28 on there is no other way:
the agent gets the question in place of the result, and repeats its request with the answer. The
work on a request therefore runs in a task of its own, which can outlive the request.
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
_MAX_WAITING = 64  # questions that came while the agent had no request open
_MAX_UNSENT = 1000  # reports of progress; further ones are dropped


def offered_by(context: Context) -> JsonObject:
    """Return which of `CAPABILITIES` the client has declared, with their details."""
    declared = as_json(context.session.client_capabilities)
    return {name: declared[name] for name in CAPABILITIES if name in declared}


@dataclass
class _Question:
    method: str
    params: JsonObject
    answer: JsonObject | RequestRejected | None = None
    answered: anyio.Event = field(default_factory=anyio.Event)

    def settle(self, answer: JsonObject | RequestRejected) -> None:
        self.answer = answer
        self.answered.set()

    def refuse(self) -> None:
        self.settle(
            RequestRejected(f"the agent cannot answer `{self.method}`", types.INVALID_REQUEST)
        )


@dataclass
class _Report:
    progress: float
    total: float | None
    message: str | None


class _Exchange:
    """The work on one request, and all that it has for the agent, in order."""

    def __init__(self, offered: JsonObject) -> None:
        self.offered = offered
        self.scope = anyio.CancelScope()
        self.events: list[_Question | _Report | JsonObject | RequestRejected] = []
        self._changed = anyio.Event()

    def can_answer(self, question: _Question) -> bool:
        return question.method.partition("/")[0] in self.offered

    def put(self, event: _Question | _Report | JsonObject | RequestRejected) -> None:
        self.events.append(event)
        self._changed.set()

    async def report_progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        if len(self.events) < _MAX_UNSENT:
            self.put(_Report(progress, total, message))

    async def next(self) -> _Question | _Report | JsonObject | RequestRejected:
        while not self.events:
            self._changed = anyio.Event()
            await self._changed.wait()
        return self.events.pop(0)


class RequestBroker:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._open: list[_Exchange] = []
        self._waiting: list[_Question] = []
        self._paused: dict[str, tuple[_Exchange, _Question]] = {}  # by the agent's `requestState`
        self._offered: set[str] = set()  # by any of the agent's clients

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        """Return the agent's answer to a server's request. Raises `RequestRejected`."""
        question = _Question(method, params)
        able = [each for each in self._open if each.can_answer(question)]
        may_wait = method.partition("/")[0] in self._offered and not self._open
        if able:
            able[-1].put(question)
        elif may_wait and len(self._waiting) < _MAX_WAITING:
            self._waiting.append(question)
        else:
            question.refuse()
        try:
            await question.answered.wait()
        finally:
            self._waiting = [each for each in self._waiting if each is not question]
        if isinstance(question.answer, RequestRejected):
            raise question.answer
        return question.answer or {}

    async def attend(self, context: Context, work: Work) -> JsonObject:
        """Do `work` for a request, passing on its progress and the servers' questions."""
        is_stateless = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        offered = offered_by(context)
        self._offered.update(offered)
        exchange = self._resume(context)
        is_new = exchange is None
        exchange = exchange or _Exchange(offered)
        earlier = []
        if not is_stateless or context.method in _MAY_NEED_INPUT:
            self._open.append(exchange)
            earlier = self._take_waiting(exchange)
        if is_new:
            self._tasks.start_soon(self._run, exchange, work, earlier)
        try:
            return await self._relay(context, exchange, is_stateless)
        except BaseException:
            exchange.scope.cancel()
            raise
        finally:
            if exchange in self._open:
                self._open.remove(exchange)
            for event in exchange.events:
                if isinstance(event, _Question):
                    self._waiting.append(event)
            exchange.events = [each for each in exchange.events if not isinstance(each, _Question)]

    def _take_waiting(self, exchange: _Exchange) -> list[_Question]:
        taken = [each for each in self._waiting if exchange.can_answer(each)]
        self._waiting = [each for each in self._waiting if not exchange.can_answer(each)]
        for question in taken:
            exchange.put(question)
        return taken

    def _resume(self, context: Context) -> _Exchange | None:
        """Return the exchange that the request continues, and pass on the answer that it brings."""
        params = context.params or {}
        state = params.get("requestState")
        if not isinstance(state, str):
            return None
        if state not in self._paused:
            raise MCPError(types.INVALID_PARAMS, "`requestState` is unknown, or was used before")
        exchange, question = self._paused.pop(state)
        answer = (params.get("inputResponses") or {}).get(state)
        if isinstance(answer, dict):
            question.settle(answer)
        else:
            question.refuse()
        return exchange

    async def _run(self, exchange: _Exchange, work: Work, earlier: list[_Question]) -> None:
        with exchange.scope:
            for question in earlier:  # a server may need its roots before it gets the call
                await question.answered.wait()
            try:
                exchange.put(await work(exchange.report_progress))
            except RequestRejected as error:
                exchange.put(error)
            except Exception as error:
                # Told only to the agent, it would have it graded on a broken harness.
                report_error(error)

    async def _relay(self, context: Context, exchange: _Exchange, is_stateless: bool) -> JsonObject:
        while True:
            event = await exchange.next()
            match event:
                case _Report():
                    await context.session.report_progress(
                        event.progress, event.total, event.message
                    )
                case _Question() if is_stateless:
                    return self._pause(exchange, event)
                case _Question():
                    await _put_to_agent(context, event)
                case RequestRejected():
                    raise MCPError(event.code, str(event), event.data)
                case _:
                    return event

    def _pause(self, exchange: _Exchange, question: _Question) -> JsonObject:
        state = secrets.token_hex(8)
        self._paused[state] = (exchange, question)
        request = {"method": question.method, "params": question.params}
        return {
            "resultType": "input_required",
            "inputRequests": {state: request},
            "requestState": state,
        }


async def _put_to_agent(context: Context, question: _Question) -> None:
    request: Any = types.Request[dict[str, Any], str](
        method=question.method, params=question.params
    )
    along = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        answer = await context.session.send_request(request, AnyResult, metadata=along)
        question.settle(answer.root)
    except MCPError as error:
        question.settle(RequestRejected(error.message, error.code, error.data))
    except ValidationError:
        question.settle(RequestRejected(f"the agent's answer to `{question.method}` is not valid"))
    finally:
        if not question.answered.is_set():
            question.refuse()
