"""What a line on a server's stdout does to the requests that are open."""

import json
from contextlib import asynccontextmanager

import anyio
import pytest
from anyio.streams.stapled import StapledObjectStream
from mcp import types
from mcp.shared.message import SessionMessage

from vercel_eval.gateway.client import stdio
from vercel_eval.gateway.client.messages import UNREADABLE, PossibleReply

pytestmark = pytest.mark.anyio

NO_ID = '{"jsonrpc": "2.0", "result": {}}'


class Pipe(StapledObjectStream):
    async def receive(self, max_bytes):
        return await super().receive()


class Session:
    """Plays both the SDK's session and the server."""

    def __init__(self, stdout, outgoing):
        self.outcomes = {}
        self.possible_replies = 0
        self.log = []
        self._stdout = stdout
        self._outgoing = outgoing

    async def take(self, incoming):
        async for each in incoming:
            if isinstance(each, PossibleReply):
                self.possible_replies += 1
            elif isinstance(each.message, types.JSONRPCError):
                self.outcomes[each.message.id] = each.message.error.code
            else:
                self.outcomes[each.message.id] = "answered"

    async def send(self, **fields):
        message = types.jsonrpc_message_adapter.validate_python({"jsonrpc": "2.0", **fields})
        await self._outgoing.send(SessionMessage(message))
        await anyio.wait_all_tasks_blocked()

    async def print(self, line):
        await self._stdout.send(line.encode() + b"\n")
        await anyio.wait_all_tasks_blocked()

    async def answer(self, id):
        await self.print(json.dumps({"jsonrpc": "2.0", "id": id, "result": {}}))


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(stdio, "_GRACE_SECONDS", 0)


@asynccontextmanager
async def with_open_requests(*ids):
    stdout, from_server = anyio.create_memory_object_stream(100)
    to_server, stdin = anyio.create_memory_object_stream(100)
    log = []
    with stdout, from_server, to_server, stdin:
        async with (
            stdio.stdio_transport(Pipe(to_server, from_server), log.append) as (incoming, outgoing),
            anyio.create_task_group() as tasks,
        ):
            session = Session(stdout, outgoing)
            session.log = log
            tasks.start_soon(session.take, incoming)
            for id in ids:
                await session.send(id=id, method="tools/call")
            yield session
            tasks.cancel_scope.cancel()


@pytest.mark.parametrize(
    ("line", "may_be_reply"),
    [
        ("working on it", False),
        ("42", False),
        ('{"level": "info", "error": null}', False),
        ('{"id": 1, "method": "tools/call"}', False),
        ("{'jsonrpc': '2.0', 'id': 1, 'method': 'tools/call'}", True),
        ('{"jsonrpc": "2.0", "id": 1, "resu', True),
        ("called with {'seconds': 60}", False),
        ("{'seconds': 60}", False),
        ('{"id": 1, "status": "paid"}', False),
    ],
)
async def test_any_other_line_is_logged_and_ends_no_request(line, may_be_reply):
    async with with_open_requests(1) as session:
        await session.print(line)
        assert session.outcomes == {}
        await session.answer(1)
    assert session.outcomes == {1: "answered"}
    assert session.log == [line.encode() + b"\n"]
    assert session.possible_replies == may_be_reply


@pytest.mark.parametrize(
    "line",
    [
        NO_ID,
        '{"jsonrpc": "2.0", "id": 99, "result": {}}',
        "x" * 1001,
    ],
    ids=["no id", "unknown id", "too long"],
)
async def test_an_unreadable_reply_fails_the_request_that_is_left(line, monkeypatch):
    monkeypatch.setattr(stdio, "MAX_MESSAGE", 1000)
    async with with_open_requests(1, 2) as session:
        await session.print(line)
        await session.send(id=3, method="tools/call")
        assert session.outcomes == {}
        await session.answer(2)
    assert session.outcomes == {1: UNREADABLE, 2: "answered"}


@pytest.mark.parametrize(
    "line",
    [
        '{"id": 2, "result": {}}',
        '{"jsonrpc": "2.0", "id": 2, "result": {"a": %s}}' % ("[" * 300 + "]" * 300),
    ],
    ids=["no version", "too deep"],
)
async def test_an_unreadable_reply_with_an_id_fails_that_request(line):
    async with with_open_requests(1, 2) as session:
        await session.print(line)
    assert session.outcomes == {2: UNREADABLE}


async def test_a_late_reply_to_a_cancelled_request_fails_no_other():
    async with with_open_requests(1, 2) as session:
        await session.send(method="notifications/cancelled", params={"requestId": 1})
        await session.print('{"jsonrpc": "2.0", "id": 1, "result": null}')
        await session.answer(2)
    assert session.outcomes == {2: "answered"}


async def test_each_unreadable_reply_fails_one_request():
    async with with_open_requests(1, 2) as session:
        await session.print(NO_ID)
        await session.print(NO_ID)
    assert session.outcomes == {1: UNREADABLE, 2: UNREADABLE}


async def test_a_cancelled_request_does_not_pass_its_unreadable_reply_on():
    async with with_open_requests(1, 2, 3) as session:
        await session.print(NO_ID)
        await session.send(method="notifications/cancelled", params={"requestId": 1})
        await session.answer(2)
    assert session.outcomes == {2: "answered"}


async def test_a_real_reply_that_follows_at_once_counts(monkeypatch):
    monkeypatch.setattr(stdio, "_GRACE_SECONDS", 60)
    async with with_open_requests(1) as session:
        await session.print(NO_ID)
        await session.answer(1)
    assert session.outcomes == {1: "answered"}
