"""Adds up the time, cost and notices of a run that has been resumed.

A segment is the part of a run that one runner process performed: the first start, or one resume.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from msgspec import structs

from vercel_eval.errors import Refusal
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import Event, Notice, ResourceChange, RunSpent, RunStart
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.usage import TimeAndCost

# The prefixes of the notices which say that some trials were not started.
FAIL_FAST_NOTICE = "--fail-fast:"
MAX_COST_NOTICE = "--max-cost:"


def with_earlier_segments(result: RunResult, run: StoredRun) -> RunResult:
    """`result` with the first start time, every segment's notices and the weakest isolation."""
    notices = []
    isolation = result.isolation
    for event in run.events():
        # A resume starts the trials that were left out, so the notice of them is stale.
        stale = (FAIL_FAST_NOTICE, MAX_COST_NOTICE)
        if isinstance(event, Notice) and not event.message.startswith(stale):
            notices.append(event.message)
        if isinstance(event, RunStart) and event.isolation == "none":
            isolation = event.isolation
    return structs.replace(
        result,
        started=run.start_event.time if run.start_event else result.started,
        notices=list(dict.fromkeys([*notices, *result.notices])),
        isolation=isolation,
    )


def spent_so_far(run: StoredRun) -> TimeAndCost:
    """The total of all segments. Call this before the last segment's `result.json` is removed."""
    segments: list[list[Event]] = []
    for event in run.events():
        if isinstance(event, RunStart):
            segments.append([])
        if segments:
            segments[-1].append(event)
    result = None
    with suppress(Refusal):  # a resume replaces a damaged result
        result = run.final_result()
    total = TimeAndCost()
    for segment in segments:
        if result and segment is segments[-1]:
            total = _add_result(total, segment, result)
        else:
            total = _add_events(total, segment)
    return total


def _add_result(total: TimeAndCost, segment: Sequence[Event], result: RunResult) -> TimeAndCost:
    is_unpriced = result.sandbox_cost is None and _made_sandboxes(segment)
    spent = TimeAndCost(
        seconds=result.seconds or 0.0,
        sandbox_cost=result.sandbox_cost,
        is_partial=bool(result.sandbox_cost_is_partial) or is_unpriced,
    )
    start = segment[0]
    # A resumed segment's result is already a total.
    if isinstance(start, RunStart) and start.earlier:
        return spent + TimeAndCost(is_partial=start.earlier.is_partial)
    return total + spent


def _add_events(total: TimeAndCost, segment: Sequence[Event]) -> TimeAndCost:
    """Add a segment that has no result: its last recorded total, plus the time after that."""
    counted_until = last_active = segment[0].time
    for event in segment:
        if isinstance(event, RunStart) and event.earlier:
            total = event.earlier
        if isinstance(event, RunSpent):
            total = event.total
            counted_until = event.time
        # `cleanup` may add these events days later.
        if not isinstance(event, ResourceChange | Notice):
            last_active = event.time
    seconds = _seconds_between(counted_until, last_active)
    return total + TimeAndCost(seconds=seconds, is_partial=_made_sandboxes(segment))


def _seconds_between(first: str, last: str) -> float:
    try:
        elapsed = datetime.fromisoformat(last) - datetime.fromisoformat(first)
    except (ValueError, TypeError):  # a damaged time is no reason to refuse a resume
        return 0.0
    return max(0.0, elapsed.total_seconds())  # the clock may have been set back


def _made_sandboxes(segment: Sequence[Event]) -> bool:
    return any(isinstance(event, ResourceChange) and event.state == "recorded" for event in segment)
