"""Reads a spec's `state`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from vercel_eval.sandbox.session import MAX_FILE
from vercel_eval.spec.model import State
from vercel_eval.steps import Outcome, Stage, arguments, perform
from vercel_eval.text import brief, parse_json


def _parse(state: State, outcome: Outcome) -> Any:
    """Raises ValueError."""
    if outcome.missing:
        return state.default
    if outcome.failure:
        raise ValueError(outcome.failure)
    if state.format == "text":
        return outcome.text
    if outcome.saved.get("truncated"):
        raise ValueError(f"its output is past the limit of {MAX_FILE // 2**20} MiB")
    match outcome.saved.get("data"):
        case {"result": list() as elements, **others} if not others and '"result"' not in outcome.text[:16]:
            return elements  # the `mcp` SDK sends a list as one text for each element, and whole only here
    pieces = outcome.text.split("\n") if state.format == "jsonl" else [outcome.text]
    values = []
    for number, piece in enumerate(pieces, 1):
        try:
            if piece.strip() or state.format == "json":
                values.append(parse_json(piece))
        except ValueError as error:
            what = f"line {number} is" if state.format == "jsonl" else "it is"
            raise ValueError(
                f"{what} not JSON ({error}): {brief(piece, 120)}; plain text needs `format: text`"
            ) from None
    return values if state.format == "jsonl" else values[0]


async def read_states(
    states: Iterable[State], stage: Stage, scope: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The value of each state that could be read, and what is wrong with each other."""
    values, problems = {}, {}
    for state in states:
        outcome = await perform(state.step, arguments(state.step, scope), replace(stage, limit=MAX_FILE))
        try:
            values[state.name] = _parse(state, outcome)
        except ValueError as error:
            problems[state.name] = f"state `{state.name}` cannot be read: {error}"
    return values, problems
