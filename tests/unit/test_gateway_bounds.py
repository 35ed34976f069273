"""What one agent can take of the runner is bounded."""

import logging

import anyio
import pytest

from vercel_eval.gateway import tools
from vercel_eval.gateway.error_collector import ErrorCollector
from vercel_eval.gateway.interface import Tool, ToolResult
from vercel_eval.gateway.tools import Gateway
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.text import parse_json

pytestmark = pytest.mark.anyio


class Counting:
    tools = (Tool("a.b", {}),)

    def __init__(self):
        self.calls = 0
        self.may_answer = anyio.Event()

    async def call(self, tool, args):
        self.calls += 1
        await self.may_answer.wait()
        return ToolResult("done")


async def test_calls_past_the_limit_wait_their_turn():
    server = Counting()
    gateway = Gateway({"a": server}, ["*"], Transcript("agent"))
    async with anyio.create_task_group() as tasks:
        for _ in range(1000):
            tasks.start_soon(gateway.call, "a.b", {})
        await anyio.wait_all_tasks_blocked()
        assert server.calls == tools.MAX_CALLS_AT_ONCE
        server.may_answer.set()
    assert server.calls == 1000


async def test_unusable_arguments_are_refused_and_the_attempt_is_recorded(monkeypatch):
    monkeypatch.setattr(tools, "MAX_RECORDED", 30_000)
    server = Counting()
    server.may_answer.set()
    transcript = Transcript("agent")
    gateway = Gateway({"a": server}, ["*"], transcript)
    deepest = parse_json("[" * 99 + "]" * 99)
    values = [deepest, [deepest], float("nan"), 10**5000, "x" * 20_000, "x" * 20_000]
    results = [await gateway.call("a.b", {"x": value}) for value in values]
    made = [True, False, False, False, True, False]
    assert [not result.is_error for result in results] == made
    assert [bool(call.args) for call in transcript.calls] == made
    assert server.calls == 2


def test_a_shortage_that_the_sdk_only_logs_is_raised():
    watch = ErrorCollector()
    with watch.active():
        for error in (ValueError(), MemoryError()):
            logging.getLogger("mcp.client").error("swallowed", exc_info=error)
    with pytest.raises(MemoryError):
        watch.check()
