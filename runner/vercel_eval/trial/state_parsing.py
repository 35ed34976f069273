"""Parses the text of a reading, and reuses what it has in common with a recent reading after seed.

Readings of many trials therefore share objects, so no caller may modify a state's value.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

import anyio
from anyio.lowlevel import RunVar

from vercel_eval.checks.matching.numbers import parse_exactly
from vercel_eval.json_types import Json
from vercel_eval.spec.model import State
from vercel_eval.text import brief
from vercel_eval.trial.incremental_json import (
    MAX_INLINE_MEMBERS,
    NeedsFullParse,
    ParsedJson,
    parse_changed_lines,
    parse_changes,
)
from vercel_eval.workers.offload import compute

# Up to this many characters, parsing on the event loop is quicker than a trip to a worker.
_MAX_INLINE_LENGTH = 2 * 2**20
_MIN_CACHED_LENGTH = 2**16  # characters; a shorter text is cheap to parse again
_MAX_CACHED_SEEDS = 4


class _ParseResult(NamedTuple):
    value: Json
    problem: str | None = None


class _Seed(NamedTuple):
    state_name: str
    format: str
    parsed: ParsedJson


# The most recently used comes first. Runs on other threads share this list, so each change is one
# assignment.
_recent_seeds: list[_Seed] = []
_locks_by_source = RunVar[WeakValueDictionary[bytes, anyio.Lock]]("locks of readings after seed")


async def parse_reading(state: State, text: str, *, is_seed: bool) -> Json:
    """The value of a JSON or JSON Lines state. Raises `ValueError` or `LimitExceeded`."""
    if len(text) < _MIN_CACHED_LENGTH:
        return await _parse_whole(state, text)
    source = text.encode(errors="surrogatepass")
    if not is_seed:
        return await _parse_with_cache(state, text, source)
    async with _one_at_a_time(source):
        value = await _parse_with_cache(state, text, source)
        _remember(_Seed(state.name, state.format, ParsedJson(source, value)))
    return value


@asynccontextmanager
async def _one_at_a_time(source: bytes) -> AsyncIterator[None]:
    """A run's first trials read the same seed at once. One parses it, and the others wait."""
    if _locks_by_source.get(None) is None:
        _locks_by_source.set(WeakValueDictionary())
    async with _locks_by_source.get().setdefault(source, anyio.Lock()):
        yield


def _remember(seed: _Seed) -> None:
    others = [each for each in _recent_seeds if each.parsed.value is not seed.parsed.value]
    _recent_seeds[:] = [seed, *others][:_MAX_CACHED_SEEDS]


async def _parse_with_cache(state: State, text: str, source: bytes) -> Json:
    seeds = [
        each.parsed
        for each in _recent_seeds
        if each.state_name == state.name and each.format == state.format
    ]
    for seed in seeds:
        if seed.source == source:
            return seed.value
    if seeds:
        parse = parse_changes if state.format == "json" else parse_changed_lines
        with suppress(NeedsFullParse):
            return parse(source, seeds[0], limit=_MAX_INLINE_LENGTH)
    return await _parse_whole(state, text)


async def _parse_whole(state: State, text: str) -> Json:
    by_line = state.format != "json"
    if len(text) > _MAX_INLINE_LENGTH or (by_line and text.count("\n") > MAX_INLINE_MEMBERS):
        parsed = await compute(_parse, text, by_line=by_line)
    else:
        parsed = _parse(text, by_line=by_line)
    if parsed.problem:
        raise ValueError(parsed.problem)
    return parsed.value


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
