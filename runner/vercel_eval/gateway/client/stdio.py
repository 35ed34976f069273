"""Carries MCP messages over a server's stdin and stdout."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import anyio
from anyio.abc import ByteStream, ObjectSendStream, TaskGroup
from mcp import types
from mcp.shared.message import SessionMessage

from vercel_eval.gateway.client.messages import MAX_MESSAGE, TOO_LONG, parse_all, unreadable
from vercel_eval.gateway.error_collector import reporting_errors

_MAX_STRAY_LINES = 1000
_EDGE = 1000  # bytes at each end of a bad line that are looked at, and that the log gets
# A server that prints a reply for debugging sends the real one within this time.
_GRACE_SECONDS = 0.5
_REPLY = re.compile(rb"""["']jsonrpc["']\s*:|^\s*\{\s*["']result["']\s*:""")
_BARE_REPLY = re.compile(rb"""^\s*\{\s*["']id["']\s*:\s*\d+\s*,\s*["'](result|error)["']""")
_METHOD = re.compile(rb"""["']method["']\s*:""")
_VERSION = rb"""["']jsonrpc["']\s*:\s*["']2\.0["']"""
_ID = rb"""["']id["']\s*:\s*"?(\d+)"?"""
_FIRST_ID = re.compile(rb"^[^{]*\{\s*(?:%b\s*,\s*)?%b\s*," % (_VERSION, _ID))
_LAST_ID = re.compile(rb"%b\s*,\s*%b\s*\}\s*$" % (_VERSION, _ID))


class _Line(NamedTuple):
    data: bytes  # of a line that is too long, only its two ends
    is_too_long: bool


async def _lines(pipe: ByteStream) -> AsyncIterator[_Line]:
    line = bytearray()
    is_too_long = False
    while True:
        # All that has arrived is taken at once: a pipe that is read too slowly is closed.
        *ends, rest = (await pipe.receive(4 * MAX_MESSAGE)).split(b"\n")
        for end in ends:
            line += end
            if len(line) > MAX_MESSAGE:
                is_too_long = True
            if is_too_long:
                del line[_EDGE:-_EDGE]
            yield _Line(bytes(line), is_too_long)
            line.clear()
            is_too_long = False
        line += rest
        if len(line) > MAX_MESSAGE:
            is_too_long = True
            del line[_EDGE:-_EDGE]


def _looks_like_reply(line: _Line) -> bool:
    head = line.data[:_EDGE]
    if _METHOD.search(re.split(b'"result"|"error"', head)[0]):
        return False
    if line.is_too_long:
        return True
    if b"{" not in head:
        return False
    edges = (head, line.data[-_EDGE:])
    return any(_REPLY.search(edge) for edge in edges) or bool(_BARE_REPLY.search(head))


def _id_in(line: _Line) -> str | None:
    found = _FIRST_ID.search(line.data[:_EDGE]) or _LAST_ID.search(line.data[-_EDGE:])
    return found[1].decode() if found else None


class _BadReply(NamedTuple):
    cause: str
    suspects: frozenset[str]  # the requests that it may have answered


class _Wire:
    def __init__(
        self,
        pipe: ByteStream,
        stray: Callable[[bytes], None],
        client: ObjectSendStream[SessionMessage | Exception],
        tasks: TaskGroup,
    ) -> None:
        self._pipe = pipe
        self._stray = stray
        self._client = client
        self._tasks = tasks
        self._strays = 0
        self._sent: set[str] = set()
        self._open: dict[str, types.RequestId] = {}  # by the id as text, which servers may echo
        self._bad: list[_BadReply] = []
        self._indented = bytearray()  # the two ends of an object that is spread over lines

    async def send(self, message: types.JSONRPCMessage) -> None:
        match message:
            case types.JSONRPCRequest():
                self._sent.add(str(message.id))
                if message.method != "subscriptions/listen":  # it is never answered
                    self._open[str(message.id)] = message.id
            case types.JSONRPCNotification(params={"requestId": cancelled}):
                self._open.pop(str(cancelled), None)
        line = message.model_dump_json(by_alias=True, exclude_unset=True)
        await self._pipe.send(line.encode() + b"\n")

    async def receive(self, line: _Line) -> None:
        try:
            if line.is_too_long:
                raise ValueError(TOO_LONG)
            messages = parse_all(line.data)
        except ValueError as error:
            self._note(line.data)
            self._follow_indented(line.data)
            if _looks_like_reply(line):
                self._suspect(_id_in(line), str(error))
            return
        for message in messages:
            await self._deliver(message, line)

    async def _deliver(self, message: types.JSONRPCMessage, line: _Line) -> None:
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            if str(message.id) not in self._sent:
                self._note(line.data)
                quoted = line.data[:200].decode(errors="replace")
                self._suspect(None, f"its id is that of no request: {quoted}")
                return
            self._open.pop(str(message.id), None)
        await self._client.send(SessionMessage(message))
        await self._settle()

    def _follow_indented(self, data: bytes) -> None:
        """Notice a reply that is spread over lines, none of which looks like one by itself."""
        data = data.rstrip()
        if data == b"{":
            self._indented = bytearray(data)
        elif self._indented:
            self._indented += data
            del self._indented[_EDGE:-_EDGE]
            if data == b"}":
                whole = _Line(bytes(self._indented), is_too_long=False)
                self._indented.clear()
                if _looks_like_reply(whole):
                    self._suspect(_id_in(whole), "it is spread over several lines")

    def _suspect(self, id: str | None, cause: str) -> None:
        suspects = {id} if id is not None and id in self._sent else set(self._open)
        if not suspects.isdisjoint(self._open):
            self._tasks.start_soon(self._settle_soon, _BadReply(cause, frozenset(suspects)))

    async def _settle_soon(self, reply: _BadReply) -> None:
        await anyio.sleep(_GRACE_SECONDS)
        self._bad.append(reply)
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            await self._settle()

    async def _settle(self) -> None:
        """Fail the requests that are left over once the other suspects have had their answers."""
        errors = []
        for reply in self._bad:
            left = reply.suspects & self._open.keys()
            rivals = [each for each in self._bad if each.suspects & self._open.keys() <= left]
            if len(left) <= sum(not each.suspects.isdisjoint(left) for each in rivals):
                errors += [unreadable(self._open.pop(id), reply.cause) for id in left]
        self._bad = [each for each in self._bad if not each.suspects.isdisjoint(self._open)]
        for error in errors:
            await self._client.send(SessionMessage(error))

    def _note(self, line: bytes) -> None:
        self._strays += 1
        if self._strays <= _MAX_STRAY_LINES:
            self._stray(line[:_EDGE] + b"\n")


@asynccontextmanager
async def stdio_transport(pipe: ByteStream, stray: Callable[[bytes], None]) -> AsyncIterator[Any]:
    """Speak MCP over `pipe`. `stray` gets the other lines, such as a server's debugging prints."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read(wire: _Wire) -> None:
        with to_client, reporting_errors(), suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            async for line in _lines(pipe):
                await wire.receive(line)

    async def write(wire: _Wire) -> None:
        with from_client, reporting_errors():
            async for each in from_client:
                await wire.send(each.message)

    with incoming, outgoing:
        async with anyio.create_task_group() as tasks:
            wire = _Wire(pipe, stray, to_client, tasks)
            tasks.start_soon(read, wire)
            tasks.start_soon(write, wire)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()
