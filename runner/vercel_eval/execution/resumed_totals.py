"""Adds up what a run took before a resume. Each runner that worked on it made one part."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from msgspec import structs

from vercel_eval.errors import Refusal
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import Event, Notice, ResourceChange, RunSpent, RunStart
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.usage import TimeAndCost

FAIL_FAST_NOTICE = "--fail-fast:"  # how the notice of trials that were not started begins
MAX_COST_NOTICE = "--max-cost:"  # likewise


def with_earlier_parts(result: RunResult, run: StoredRun) -> RunResult:
    """`result` with the run's first start, every part's notices and the weakest isolation."""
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
        started=run.start.time if run.start else result.started,
        notices=list(dict.fromkeys([*notices, *result.notices])),
        isolation=isolation,
    )


def spent_so_far(run: StoredRun) -> TimeAndCost:
    """The total of all parts. Call it while the last part's `result.json` is still there."""
    parts: list[list[Event]] = []
    for event in run.events():
        if isinstance(event, RunStart):
            parts.append([])
        if parts:
            parts[-1].append(event)
    result = None
    with suppress(Refusal):  # a resume replaces a damaged result
        result = run.final_result()
    total = TimeAndCost()
    for part in parts:
        if result and part is parts[-1]:
            total = _add_result(total, part, result)
        else:
            total = _add_events(total, part)
    return total


def _add_result(total: TimeAndCost, part: Sequence[Event], result: RunResult) -> TimeAndCost:
    is_unpriced = result.sandbox_cost is None and _made_sandboxes(part)
    spent = TimeAndCost(
        seconds=result.seconds or 0.0,
        sandbox_cost=result.sandbox_cost,
        is_partial=bool(result.sandbox_cost_is_partial) or is_unpriced,
    )
    start = part[0]
    if isinstance(start, RunStart) and start.earlier:  # then its result is a total already
        return spent + TimeAndCost(is_partial=start.earlier.is_partial)
    return total + spent


def _add_events(total: TimeAndCost, part: Sequence[Event]) -> TimeAndCost:
    """For a part without a result: the last total that it recorded, and the time after that."""
    counted_until = alive_until = part[0].time
    for event in part:
        if isinstance(event, RunStart) and event.earlier:
            total = event.earlier
        if isinstance(event, RunSpent):
            total = event.total
            counted_until = event.time
        if not isinstance(event, ResourceChange | Notice):  # `cleanup` may add these days later
            alive_until = event.time
    seconds = _seconds_between(counted_until, alive_until)
    return total + TimeAndCost(seconds=seconds, is_partial=_made_sandboxes(part))


def _seconds_between(first: str, last: str) -> float:
    try:
        elapsed = datetime.fromisoformat(last) - datetime.fromisoformat(first)
    except (ValueError, TypeError):  # a damaged time is no reason to refuse a resume
        return 0.0
    return max(0.0, elapsed.total_seconds())  # the clock may have been set back


def _made_sandboxes(part: Sequence[Event]) -> bool:
    return any(isinstance(event, ResourceChange) and event.state == "recorded" for event in part)
