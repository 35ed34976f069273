"""Reads the values of a spec's `state`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vercel_eval.errors import Fault
from vercel_eval.gateway.interface import McpServer, StateInDoubt, ToolResult
from vercel_eval.gateway.mocks.server import MockServer
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.sandbox.session import MAX_FILE
from vercel_eval.spec.model import State
from vercel_eval.steps import Scope, StepContext, StepResult, perform_step, render_arguments
from vercel_eval.trial.state_parsing import parse_reading
from vercel_eval.workers.process import LimitExceeded


class UnreadableState(NamedTuple):
    state: State
    message: str


@dataclass
class StateValues:
    values: JsonObject = field(default_factory=dict)  # by the name of each state that was read
    unreadable: list[UnreadableState] = field(default_factory=list)


async def read_states(
    states: Iterable[State], context: StepContext, scope: Scope, *, is_seed: bool = False
) -> StateValues:
    """Read each of `states`. Raises `Fault` if one may have been lost with an MCP session.

    Set `is_seed` for the readings after seed, which later readings are likely to resemble.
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
            reading.values[state.name] = await _state_value(state, result, is_seed)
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


async def _state_value(state: State, result: StepResult, is_seed: bool) -> Json:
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
    return await parse_reading(state, result.text, is_seed=is_seed)
