"""Reads and parses the values of a spec's `state`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from vercel_eval.checks.matching.numbers import parse_exactly
from vercel_eval.errors import Fault
from vercel_eval.gateway.interface import McpServer, StateInDoubt, ToolResult
from vercel_eval.gateway.mocks.server import MockServer
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.sandbox.session import MAX_FILE
from vercel_eval.spec.model import State
from vercel_eval.steps import Scope, StepContext, StepResult, perform_step, render_arguments
from vercel_eval.text import brief
from vercel_eval.workers.offload import compute
from vercel_eval.workers.process import LimitExceeded

# Up to this many characters, parsing on the event loop is quicker than a trip to a worker.
_MAX_INLINE_LENGTH = 2 * 2**20
_MIN_CACHED_LENGTH = 2**16  # characters; a shorter text is cheap to parse again


class UnreadableState(NamedTuple):
    state: State
    message: str


class _ParseResult(NamedTuple):
    value: Json
    problem: str | None = None


@dataclass
class StateValues:
    values: JsonObject = field(default_factory=dict)  # by the name of each state that was read
    unreadable: list[UnreadableState] = field(default_factory=list)


async def read_states(
    states: Iterable[State], context: StepContext, scope: Scope, *, cache_parsing: bool = False
) -> StateValues:
    """Read each of `states`. Raises `Fault` if one may have been lost with an MCP session.

    Set `cache_parsing` if many trials are likely to read the same text, as they do after seed.
    """
    reading = StateValues()
    context = replace(context, max_output=MAX_FILE)
    for state in states:
        mock = context.servers.get(state.name)
        if isinstance(mock, MockServer):
            reading.values[state.name] = await mock.data()
            continue
        arguments = render_arguments(state.step, scope)
        result = await perform_step(state.step, arguments, context)
        await _confirm_with_server(state, arguments, result, context)
        try:
            reading.values[state.name] = await _state_value(state, result, cache_parsing)
        except (ValueError, LimitExceeded) as error:
            message = f"state `{state.name}` cannot be read: {error}"
            reading.unreadable.append(UnreadableState(state, message))
    return reading


async def _confirm_with_server(
    state: State, arguments: JsonObject, result: StepResult, context: StepContext
) -> None:
    server = context.servers.get(state.step.server or "")
    if isinstance(server, McpServer):
        text = None if result.failure else result.text
        try:
            await server.confirm_state(state.step.target, arguments, text)
        except StateInDoubt as doubt:
            raise Fault(f"state `{state.name}` may be incomplete: {doubt}", at=state.at) from None


async def _state_value(state: State, result: StepResult, cache_parsing: bool) -> Json:
    """The state's value, from the result of its step. Raises `ValueError` or `LimitExceeded`."""
    if result.missing:
        return state.default
    if result.failure:
        raise ValueError(result.failure)
    if state.format == "text":
        return result.text
    if result.saved.get("truncated"):
        raise ValueError(f"its output is past the limit of {MAX_FILE // 2**20} MiB")
    elements = ToolResult(result.text, data=result.saved.get("data")).sdk_list
    if elements is not None:
        return elements
    parsed = await _parse_state(
        result.text, by_line=state.format != "json", cache_parsing=cache_parsing
    )
    if parsed.problem:
        raise ValueError(parsed.problem)
    return parsed.value


async def _parse_state(text: str, *, by_line: bool, cache_parsing: bool) -> _ParseResult:
    if len(text) > _MAX_INLINE_LENGTH:
        return await compute(_parse, text, by_line=by_line)
    if not cache_parsing or len(text) < _MIN_CACHED_LENGTH:
        return _parse(text, by_line=by_line)
    return _parse_cached(text, by_line)


@lru_cache(maxsize=4)
def _parse_cached(text: str, by_line: bool) -> _ParseResult:
    """Many trials get the same object from this cache, so no caller may modify a state's value."""
    return _parse(text, by_line=by_line)


def _parse(text: str, *, by_line: bool) -> _ParseResult:
    """Parse JSON or JSON Lines.

    A problem is returned and not raised, because an exception in a worker counts as a runner bug.
    """
    try:
        if not by_line:
            return _ParseResult(_parse_json(text, "it"))
        lines = enumerate(text.split("\n"), 1)
        return _ParseResult(
            [_parse_json(line, f"line {number}") for number, line in lines if line.strip()]
        )
    except ValueError as error:
        return _ParseResult(None, str(error))


def _parse_json(text: str, what: str) -> Json:
    try:
        return parse_exactly(text)
    except ValueError as error:
        raise ValueError(
            f"{what} is not JSON ({error}): {brief(text, 120)}; plain text needs `format: text`"
        ) from None
