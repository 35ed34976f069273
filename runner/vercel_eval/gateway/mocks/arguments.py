"""Checks the arguments of a call of a mock's tool, and completes them."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from vercel_eval.gateway.mocks.data import Allowance, PastLimit, ToolError
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.tool_arguments import may_be_costly, misfit, validator_of
from vercel_eval.workers.offload import compute, move_to_worker
from vercel_eval.workers.process import LimitExceeded

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_ARGUMENTS = 2**20  # characters; more than a model can write
_MAX_EXACT = 2**53  # as an integer, a larger float has other digits than were written


async def accepted_arguments(schema: JsonObject, args: Mapping[str, Json]) -> JsonObject:
    """A copy of `args`, with the schema's defaults. Raises `ToolError` unless they fit."""
    try:
        given = Allowance(MAX_ARGUMENTS, "their size").copy(args)
        problem = await compute(_misfit, json.dumps(schema), given)
    except (PastLimit, LimitExceeded) as error:
        raise ToolError(f"the arguments cannot be checked: {error}") from None
    if problem:
        raise ToolError(f"invalid arguments: {problem}")
    accepted: JsonObject = _with_whole_numbers(given, schema)
    for name, each in schema.get("properties", {}).items():
        if isinstance(each, dict) and "default" in each:
            accepted.setdefault(name, each["default"])
    return accepted


def _misfit(schema: str, args: JsonObject) -> str | None:
    validator, is_costly = _prepared(schema)
    if is_costly:
        move_to_worker()
    try:
        return misfit(validator, args)
    except OverflowError:
        return "a number is too large"


@lru_cache(maxsize=1024)
def _prepared(text: str) -> tuple["Validator", bool]:
    schema = json.loads(text)
    return validator_of(schema), may_be_costly(schema)


def _with_whole_numbers(value: Json, schema: Json) -> Json:
    """JSON Schema takes 2.0 for an integer, but Python does not count or slice with it."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        return {key: _with_whole_numbers(it, properties.get(key)) for key, it in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(each, schema.get("items")) for each in value]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= _MAX_EXACT
    return int(value) if is_whole and schema.get("type") != "number" else value
