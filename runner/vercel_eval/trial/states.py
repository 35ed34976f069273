"""Reads a spec's `state`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from vercel_eval.checks.matching.numbers import parse_exactly
from vercel_eval.checks.workers.offload import compute
from vercel_eval.checks.workers.process import LimitExceeded
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.sandbox.session import MAX_FILE
from vercel_eval.spec.model import State
from vercel_eval.steps import Scope, StepContext, StepResult, perform_step, render_arguments
from vercel_eval.text import brief

# In characters. Parsing takes linear time, and up to here less than a trip to a worker does.
_MAX_ON_THE_LOOP = 2 * 2**20
_WORTH_REMEMBERING = 2**16


class UnreadableState(NamedTuple):
    state: State
    message: str


class _Parsing(NamedTuple):
    value: Json
    problem: str | None = None


@dataclass
class StateValues:
    values: JsonObject = field(default_factory=dict)  # by the name of each state that was read
    unreadable: list[UnreadableState] = field(default_factory=list)


async def read_states(
    states: Iterable[State], stage: StepContext, scope: Scope, *, recurs: bool = False
) -> StateValues:
    reading = StateValues()
    stage = replace(stage, limit=MAX_FILE)
    for state in states:
        result = await perform_step(state.step, render_arguments(state.step, scope), stage)
        try:
            reading.values[state.name] = await _value(state, result, recurs)
        except (ValueError, LimitExceeded) as error:
            message = f"state `{state.name}` cannot be read: {error}"
            reading.unreadable.append(UnreadableState(state, message))
    return reading


async def _value(state: State, result: StepResult, recurs: bool) -> Json:
    """Raises ValueError or `LimitExceeded`."""
    if result.missing:
        return state.default
    if result.failure:
        raise ValueError(result.failure)
    if state.format == "text":
        return result.text
    if result.saved.get("truncated"):
        raise ValueError(f"its output is past the limit of {MAX_FILE // 2**20} MiB")
    elements = _list_from_the_sdk(result)
    if elements is not None:
        return elements
    parsing = await _parsing_of(result.text, by_line=state.format != "json", recurs=recurs)
    if parsing.problem:
        raise ValueError(parsing.problem)
    return parsing.value


async def _parsing_of(text: str, *, by_line: bool, recurs: bool) -> _Parsing:
    """A text that `recurs`, as it does after seed in most trials of a run, is parsed only once."""
    if len(text) > _MAX_ON_THE_LOOP:
        return await compute(_parse, text, by_line=by_line)
    if not recurs or len(text) < _WORTH_REMEMBERING:
        return _parse(text, by_line=by_line)
    return _shared_parsing(text, by_line)


@lru_cache(maxsize=4)
def _shared_parsing(text: str, by_line: bool) -> _Parsing:
    """Many trials get the same value, so nothing may change a reading."""
    return _parse(text, by_line=by_line)


def _parse(text: str, *, by_line: bool) -> _Parsing:
    """Returns its problem, because an exception in a worker would count as the runner's own."""
    try:
        if not by_line:
            return _Parsing(_parsed(text, "it"))
        lines = enumerate(text.split("\n"), 1)
        return _Parsing([_parsed(line, f"line {number}") for number, line in lines if line.strip()])
    except ValueError as error:
        return _Parsing(None, str(error))


def _list_from_the_sdk(result: StepResult) -> list[Json] | None:
    """The list that a tool of the `mcp` SDK returned, if it returned one.

    The SDK sends one text for each element, and the whole list only as {"result": [...]}.
    """
    returned_that_mapping_itself = '"result"' in result.text[:16]
    match result.saved.get("data"):
        case {"result": list() as elements, **others}:
            if not others and not returned_that_mapping_itself:
                return elements
    return None


def _parsed(text: str, what: str) -> Json:
    try:
        return parse_exactly(text)
    except ValueError as error:
        raise ValueError(
            f"{what} is not JSON ({error}): {brief(text, 120)}; plain text needs `format: text`"
        ) from None
