"""Carries MCP messages over a server's stdin and stdout.

Servers also print logs to stdout, and a log line cannot be told from a garbled reply. So a line is
an unreadable reply only if it is past the size limit, or is a JSON object with the keys of a reply.
Every other line that is no message goes to the log and ends no request.
"""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ByteStream, ObjectSendStream, TaskGroup
from mcp import types
from mcp.shared.message import SessionMessage

from vercel_eval.gateway.client.messages import (
    MAX_MESSAGE,
    MAX_QUOTE,
    TOO_LONG,
    PossibleReply,
    parse_messages,
    unreadable_reply_error,
)
from vercel_eval.gateway.error_collector import reporting_errors
from vercel_eval.json_types import Json

# These two limits keep a noisy server from filling its log.
_MAX_LOGGED_LINES = 1000
_MAX_LOGGED_BYTES = 1000  # of each line
# If an unreadable reply was only a debugging print, the real reply follows within this time.
_GRACE_SECONDS = 0.5


async def _lines(pipe: ByteStream) -> AsyncIterator[bytes]:
    """Yield each line, cut to one byte more than `MAX_MESSAGE`."""
    line = bytearray()
    while True:
        # All that has arrived is taken at once: a pipe that is read too slowly is closed.
        *ends, rest = (await pipe.receive(4 * MAX_MESSAGE)).split(b"\n")
        for end in ends:
            line += end
            del line[MAX_MESSAGE + 1 :]
            yield bytes(line)
            line.clear()
        line += rest
        del line[MAX_MESSAGE + 1 :]


def _has_the_keys_of_a_reply(value: Json) -> bool:
    if not isinstance(value, dict) or "method" in value:
        return False
    return "jsonrpc" in value or ("id" in value and ("result" in value or "error" in value))


class _StdioTransport:
    """Passes messages between the pipe and the SDK's session, and tracks the open requests."""

    def __init__(
        self,
        pipe: ByteStream,
        log: Callable[[bytes], None],
        to_session: ObjectSendStream[SessionMessage | Exception],
        tasks: TaskGroup,
    ) -> None:
        self._pipe = pipe
        self._log = log
        self._to_session = to_session
        self._tasks = tasks
        self._logged_lines = 0
        # Ids are kept as text, because some servers echo a number as a string.
        self._sent_ids: set[str] = set()
        self._open: dict[str, types.RequestId] = {}
        # The problem of each unreadable reply that has not yet failed a request, and the requests
        # that were open when those replies came.
        self._unreadable: list[str] = []
        self._affected_ids: set[str] = set()

    async def send(self, message: types.JSONRPCMessage) -> None:
        match message:
            case types.JSONRPCRequest():
                self._sent_ids.add(str(message.id))
                if message.method != "subscriptions/listen":  # which is never answered
                    self._open[str(message.id)] = message.id
            case types.JSONRPCNotification(params={"requestId": cancelled}):
                self._open.pop(str(cancelled), None)
                if str(cancelled) in self._affected_ids:
                    self._affected_ids.remove(str(cancelled))
                    del self._unreadable[:1]  # the reply may have been to the cancelled request
        line = message.model_dump_json(by_alias=True, exclude_unset=True)
        await self._pipe.send(line.encode() + b"\n")

    async def receive(self, line: bytes) -> None:
        if len(line) > MAX_MESSAGE:
            await self._on_unreadable_reply(line, TOO_LONG)
            return
        try:
            messages = parse_messages(line)
        except ValueError as error:
            await self._on_other_line(line, str(error))
            return
        for message in messages:
            await self._on_message(line, message)

    async def _on_message(self, line: bytes, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            if str(message.id) not in self._sent_ids:
                quote = line[:MAX_QUOTE].decode(errors="replace")
                await self._on_unreadable_reply(line, f"its id is that of no request: {quote}")
                return
            self._open.pop(str(message.id), None)
        await self._to_session.send(SessionMessage(message))
        await self._fail_unanswered()

    async def _on_other_line(self, line: bytes, problem: str) -> None:
        try:
            # Only the keys and the id matter, so an integer too long for `int` must not raise.
            value = json.loads(line.decode(errors="replace"), parse_int=str)
        except (ValueError, RecursionError):
            self._write_log(line)
            if b"jsonrpc" in line:  # every reply has this key
                await self._to_session.send(PossibleReply(problem))
            return
        if _has_the_keys_of_a_reply(value):
            await self._on_unreadable_reply(line, problem, str(value.get("id")))
        else:
            self._write_log(line)

    async def _on_unreadable_reply(self, line: bytes, problem: str, id: str = "") -> None:
        self._write_log(line)
        if id in self._sent_ids and id not in self._open:  # a late reply to a cancelled request
            return
        await self._to_session.send(PossibleReply(problem))
        if self._open:
            candidates = {id} if id in self._open else set(self._open)
            self._tasks.start_soon(self._count_after_grace, problem, candidates)

    async def _count_after_grace(self, problem: str, open_ids: set[str]) -> None:
        await anyio.sleep(_GRACE_SECONDS)
        if not open_ids.isdisjoint(self._open):
            self._unreadable.append(problem)
            self._affected_ids |= open_ids
            with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                await self._fail_unanswered()

    async def _fail_unanswered(self) -> None:
        """Fail the affected requests once there is an unreadable reply for each that is left."""
        self._affected_ids.intersection_update(self._open)
        if len(self._affected_ids) > len(self._unreadable):
            return
        errors = [
            unreadable_reply_error(self._open.pop(id), problem)
            for id, problem in zip(self._affected_ids, self._unreadable, strict=False)
        ]
        self._affected_ids.clear()
        self._unreadable.clear()
        for error in errors:
            await self._to_session.send(SessionMessage(error))

    def _write_log(self, line: bytes) -> None:
        self._logged_lines += 1
        if self._logged_lines <= _MAX_LOGGED_LINES:
            self._log(line[:_MAX_LOGGED_BYTES] + b"\n")


@asynccontextmanager
async def stdio_transport(pipe: ByteStream, log: Callable[[bytes], None]) -> AsyncIterator[Any]:
    """Speak MCP over `pipe`. `log` gets each line that is not a message."""
    to_session, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()

    async def read(transport: _StdioTransport) -> None:
        with to_session, reporting_errors(), suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            async for line in _lines(pipe):
                await transport.receive(line)

    async def write(transport: _StdioTransport) -> None:
        with from_session, reporting_errors():
            async for each in from_session:
                await transport.send(each.message)

    with incoming, outgoing:
        async with anyio.create_task_group() as tasks:
            transport = _StdioTransport(pipe, log, to_session, tasks)
            tasks.start_soon(read, transport)
            tasks.start_soon(write, transport)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()
