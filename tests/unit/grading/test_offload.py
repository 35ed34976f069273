"""Where a check's work is done, and what stops it."""

import os
import re
import threading
from contextlib import nullcontext
from dataclasses import replace

import anyio
import psutil
import pytest
from checking import conversation, evidence, load_check, verdict_of

from time_slices import CALLS_IN_A_SLICE_AND_A_HALF
from vercel_eval.checks.costly_values import compute_verdict
from vercel_eval.checks.matching.apply import verdict_on
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.checks.matching.pairing import maximum_matching
from vercel_eval.checks.protocol import Verdict
from vercel_eval.errors import Fault
from vercel_eval.records.types.transcript import Call
from vercel_eval.workers import offload, pool
from vercel_eval.workers.offload import (
    compute,
    move_to_worker,
    render_off_loop,
)

ENDLESS = "a" * 60 + "!"
LARGE = {"rows": [0] * 10**4}


def pid(*_):
    return os.getpid()


def pid_of_a_worker():
    move_to_worker()
    return os.getpid()


@pytest.mark.anyio
async def test_only_small_work_is_done_on_the_spot():
    assert await compute(pid, {"a": [1] * 100}, "x" * 1000) == os.getpid()
    worker = await compute(pid_of_a_worker)
    assert worker != os.getpid()
    for large in ("x" * 10**5, {"a": [[0] * 100] * 100}, Call("tool", {"x" * 10**5: 0})):
        assert await compute(pid, large) == worker


def pid_from_depth(depth):
    return pid_from_depth(depth - 1) if depth else os.getpid()


@pytest.mark.anyio
async def test_work_that_is_too_deep_for_the_runner_moves_to_a_worker():
    assert await compute(pid_from_depth, depth=3000) != os.getpid()


@pytest.mark.anyio
async def test_arguments_may_go_by_name():
    assert await compute_verdict(Verdict, True, detail="fine") == Verdict(True, "fine")


@pytest.mark.anyio
async def test_only_a_template_that_can_grow_is_rendered_off_the_loop():
    def thread(value, scope):
        return threading.get_ident()

    assert await render_off_loop(thread, ["{{ word }}"], {}) == threading.get_ident()
    assert await render_off_loop(thread, ["{{ word * 9 }}"], {}) != threading.get_ident()


def test_long_lists_that_sorting_pairs_up_need_no_worker(no_workers):
    expected = [number * 7 % 30 for number in range(30)]
    answer = [number * 11 % 30 + 0.05 for number in range(30)]
    options = f"equals: {expected}, unordered: true, tolerance: 0.1"
    assert verdict_of("response", options, evidence(conversation(str(answer)))).passed


@pytest.mark.parametrize(
    "options",
    [
        "schema: {minItems: 1}",
        "matches: 'se.*ch'",
        "path: '$..search', equals: [1]",
        "path: '$[?@.search == $[0].search].search', equals: [1]",
    ],
)
def test_quick_work_needs_no_worker_however_it_is_written(options, no_workers):
    assert verdict_of("state", f"of: s, {options}", evidence(after={"s": [{"search": 1}]})).passed


@pytest.mark.anyio
async def test_a_deep_answer_to_a_recursive_schema_fails_at_any_depth_of_the_stack():
    items = {"allOf": [{"oneOf": [{"$ref": "#"}]}]}
    wanted = Matchers(schema={"anyOf": [{"type": "integer"}, {"type": "array", "items": items}]})

    async def verdict_below(frames):
        if frames:
            return await verdict_below(frames - 1)
        return await compute_verdict(verdict_on, wanted, "[" * 99 + '"x"' + "]" * 99)

    for frames in range(14):
        assert not (await verdict_below(frames)).passed


def pid_after_a_slice(paused):
    with offload.pause_time_slice() if paused else nullcontext():
        for _ in range(CALLS_IN_A_SLICE_AND_A_HALF):
            pid()
    offload.check_time_slice()
    return os.getpid()


@pytest.mark.anyio
async def test_work_moves_to_a_worker_when_its_time_slice_is_used_up(call_clock):
    assert await compute(pid_after_a_slice, paused=False) != os.getpid()
    assert await compute(pid_after_a_slice, paused=True) == os.getpid()


def nested(depth):
    return [nested(depth - 1)] if depth else 1


# Each of these takes about a second on a small state, so a broken limit fails the test and does not hang.
DOUBLING = "allOf: [{items: {$ref: '#'}}, {items: {$ref: '#'}}]"
DRAFT_7 = "'http://json-schema.org/draft-07/schema#'"
SLOW = {
    "matches": ("matches: '^(a|aa)+$'", "a" * 34 + "!"),
    "pattern": ("schema: {pattern: '^(a+)+$'}", "a" * 26 + "!"),
    "key pattern": ("schema: {patternProperties: {'^(a+)+$': {}}}", {"a" * 26 + "!": 1}),
    "references": (f"schema: {{{DOUBLING}}}", nested(14)),
    "many choices": (
        f"schema: {{items: {{anyOf: {[{'const': n} for n in range(150)]}}}}}",
        [149] * 700,
    ),
    "other draft": (
        f"schema: {{$ref: '#/$defs/a', $defs: {{a: {{$schema: {DRAFT_7}, "
        f"{DOUBLING.replace('#', '#/$defs/a')}}}}}}}",
        nested(14),
    ),
    "=~": ("path: '$[?@ =~ /(a+)+/]', equals: []", ["a" * 26 + "!"]),
    "match()": ("""path: '$[?match(@, "(a|aa)+")]', equals: []""", ["a" * 34 + "!"]),
    "search()": ("""path: '$[?search(@, "^(a|aa)+$")]', equals: []""", ["a" * 34 + "!"]),
    "descents": ("path: '$..*..*..*..*.none', equals: []", nested(35)),
    "repeated selectors": (f"path: '${'[0,0]' * 18}.none', equals: []", nested(18)),
    "inside a filter": ("path: '$[?@..*..*..*..*.none]', equals: []", nested(35)),
    "pairing": (f"equals: {[0] * 499 + [9]}, unordered: true, tolerance: 1", [0.5] * 500),
}


@pytest.mark.anyio
@pytest.mark.parametrize(("options", "state"), SLOW.values(), ids=SLOW)
async def test_slow_work_on_a_small_value_soon_leaves_the_event_loop(
    options, state, call_clock, monkeypatch
):
    async def in_worker(work):
        return Verdict(False, "moved")

    monkeypatch.setattr(pool, "in_worker", in_worker)
    check = load_check(f"state: {{of: s, {options}}}")

    async def apply():
        assert (await check.test.apply(check, evidence(after={"s": state}))).detail == "moved"

    assert await call_clock.calls_made_by(apply) < CALLS_IN_A_SLICE_AND_A_HALF


@pytest.mark.anyio
async def test_a_long_search_for_pairs_leaves_the_event_loop(no_workers):
    with pytest.raises(pytest.fail.Exception, match="it went to a worker"):
        await offload.compute_from_loop(lambda: maximum_matching([range(300)] * 600))


@pytest.mark.parametrize(
    ("options", "before"),
    [
        ("same_as: plan", None),
        ("unchanged: true", LARGE),
        ("changed_only: [$.n]", LARGE | {"n": 1}),
    ],
)
def test_a_large_state_that_is_plainly_right_needs_no_worker(options, before, no_workers):
    planned = {"s": LARGE} if "same_as" in options else {}
    found = evidence(before={"s": before}, after={"s": LARGE}, planned=planned)
    assert verdict_of("state", f"of: s, {options}", found).passed


@pytest.mark.parametrize(("status", "passes"), [("paid", True), ("lost", False)])
@pytest.mark.parametrize("test", ["equals: paid", "unchanged: true", "same_as: plan"])
def test_a_small_part_of_a_large_state_needs_no_worker(test, status, passes, no_workers):
    right, after = ({"s": LARGE | {"by": {"#7": each, "8": LARGE}}} for each in ("paid", status))
    found = evidence(before=right, after=after, planned=right)
    assert verdict_of("state", f"of: s, path: \"$.by['#7']\", {test}", found).passed == passes


def test_only_what_a_check_reads_counts_towards_its_size(no_workers):
    found = replace(evidence(before={"s": LARGE}, after={"s": 1}), scope=LARGE)
    assert verdict_of("state", "of: s, equals: 1", found).passed


@pytest.mark.anyio
async def test_cancellation_kills_the_worker():
    worker = await compute(pid_of_a_worker)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(compute, re.search, "^(a+)+$", "a" * 10**5 + "!")
        await anyio.wait_all_tasks_blocked()
        tasks.cancel_scope.cancel()
    assert not psutil.pid_exists(worker)


@pytest.mark.anyio
@pytest.mark.parametrize(
    "check",
    [
        "response: {matches: '^(a|aa)+$'}",
        "response: {schema: {pattern: '^(a+)+$'}}",
        "state: {of: s, changed_only: ['$[?@ =~ /^(a+)+$/]']}",
    ],
)
async def test_endless_work_fails(check, monkeypatch):
    monkeypatch.setattr(pool, "BASE_SECONDS", 0.1)
    loaded = load_check(check)
    found = evidence(conversation(ENDLESS), {"s": []}, {"s": [ENDLESS]})
    verdict = await loaded.test.apply(loaded, found)
    assert verdict.passed is False
    assert "too costly to check: it was stopped after" in verdict.detail


def test_the_cpu_budget_grows_with_the_data_and_shrinks_only_late():
    assert pool.cpu_budget(0, now=100, time_left=4) == (5, 0.2, 101)
    assert pool.cpu_budget(2**20, now=0, time_left=400) == (15, 10.2, 100)
    assert pool.cpu_budget(2**24, now=0, time_left=4) == (60, 2.2, 1)
    assert pool.cpu_budget(2**24, now=0, time_left=-4) == (60, 0.2, -1)


def test_an_authors_mistake_is_an_error_in_a_worker_too():
    with pytest.raises(Fault, match="does not exist"):
        verdict_of("response", "schema: {$ref: '#/nope', pattern: a}", evidence(conversation("1")))


def test_a_template_with_a_loop_is_rendered():
    options = "equals: '{% for each in words %}{{ each }}{% endfor %}'"
    assert verdict_of("response", options, evidence(conversation("ab"))).passed


def test_the_deepest_state_can_be_checked():
    state = 1
    for _ in range(100):
        state = [state]
    found = evidence(before={"s": state}, after={"s": state})
    for options in ("schema: {items: {$ref: '#'}}", "path: '$..[?@ == 1]', equals: [1]"):
        assert verdict_of(
            "state", f"of: s, unchanged: true, unordered: true, {options}", found
        ).passed
