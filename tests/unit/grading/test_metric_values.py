"""The value of a metric, and the outcome of `all` and `any`, for each kind of evidence."""

from dataclasses import replace

import anyio
import pytest
from checking import conversation, evidence, load_check, load_spec

from vercel_eval.checks.evaluation import NoVerdict, evaluate, in_running_order
from vercel_eval.checks.kinds.combined import AllCheck, AnyCheck, Item
from vercel_eval.checks.metrics import (
    broken,
    measure,
    relabelled,
    skipped,
    unmeasured,
    without_evidence,
)
from vercel_eval.checks.protocol import Verdict
from vercel_eval.records.types.trials import MetricResult
from vercel_eval.text import cut_mark

SAYS_HI = "response: {contains: hi}"
NUMBER = "command: {run: ls, sandbox: agent, score: stdout}"


def metric(text=SAYS_HI, better="higher"):
    return replace(load_check(text), weight=0.0, better=better)


def measured(check, answer):
    return anyio.run(measure, check, evidence(conversation(answer)))[0]


@pytest.mark.parametrize(
    ("answer", "higher", "lower"),
    [("hi", 1, 1), ("no", 0, 0), ("no" + cut_mark(9), 0, 1), ("hi" + cut_mark(9), 1, 1)],
)
def test_a_metric_without_evidence_takes_its_worse_value(answer, higher, lower):
    for better, value in {"higher": higher, "lower": lower}.items():
        result = measured(metric(better=better), answer)
        assert (result.measured, result.score, result.passed) == (True, value, bool(value))
        assert (result.better, result.scale, result.phase) == (better, "fraction", "verify")
        assert relabelled(measured(metric(), answer), metric(better=better)).score == value


def test_why_a_metric_has_no_value():
    results = [
        without_evidence(metric(NUMBER), "why"),
        unmeasured(metric(), "why"),
        skipped(metric(), "why"),
    ]
    assert [(it.measured, it.is_missing, bool(it.skipped)) for it in results] == [
        (False, False, False),
        (False, True, False),
        (False, False, True),
    ]


@pytest.mark.parametrize(
    ("value", "of_a_check", "of_a_metric"),
    [
        (0, 0, 0),
        (1, 1, 1),
        (-2.5, None, -2.5),
        (-1e100, None, -1e100),
        (1e101, None, None),
        (-(10**400), None, None),
        (float("nan"), None, None),
        (True, None, None),
        ("1", None, None),
    ],
)
def test_only_a_metric_takes_any_number(value, of_a_check, of_a_metric):
    for check, score in ((load_check(NUMBER), of_a_check), (metric(NUMBER), of_a_metric)):
        verdict = Verdict.of_number(check, value, found="here")
        assert (verdict.score, verdict.no_evidence) == (score, score is None)


def combined(kind, items):
    """`items` is text such as "yes !no", in which ! stands for `not`."""
    test = kind(items=tuple(Item(it.lstrip("!"), it[0] == "!") for it in items.split()))
    results = {
        "yes": measured(metric(), "hi"),
        "no": measured(metric(), "no"),
        "unknown": without_evidence(metric(better="lower"), "why"),
        "off": skipped(metric(), "why"),
        "broken": unmeasured(metric(), "why"),
    }
    check = replace(load_check(SAYS_HI), test=test)
    result = anyio.run(evaluate, check, evidence(results=results), "grade").result
    if result.skipped:
        return "off"
    return ("unknown" if result.no_evidence else "no") if not result.passed else "yes"


@pytest.mark.parametrize(
    ("items", "of_all", "of_any"),
    [
        ("yes !no", "yes", "yes"),
        ("yes no", "no", "yes"),
        ("!yes no", "no", "no"),
        ("unknown", "unknown", "unknown"),
        ("!unknown", "unknown", "unknown"),
        ("unknown yes", "unknown", "yes"),
        ("unknown no", "no", "unknown"),
        ("yes off", "off", "off"),
        ("no !off", "off", "off"),
    ],
)
def test_all_and_any(items, of_all, of_any):
    assert (combined(AllCheck, items), combined(AnyCheck, items)) == (of_all, of_any)


@pytest.mark.parametrize("items", ["!broken", "!absent"])
def test_an_item_without_a_result_gives_no_verdict(items):
    with pytest.raises(NoVerdict, match="has no result"):
        combined(AnyCheck, items)


def test_a_combination_follows_its_items():
    metrics = [
        {"name": "outer", "all": [{"not": "inner"}]},
        {"name": "inner", "any": ["grader", "it"]},
        {"name": "grader", "command": {"run": "ls", "sandbox": "agent"}},
    ]
    loaded = load_spec(SAYS_HI, metrics=metrics).metrics
    assert [it.name for it in in_running_order(loaded)] == ["grader", "inner", "outer"]
    assert [it.test.is_guard for it in loaded[:2]] == [True, False]


def test_a_broken_metric_is_recorded_with_its_place_and_cause():
    check = metric()
    assert broken(check, "why") == MetricResult(
        name=check.name,
        kind="response",
        phase="verify",
        passed=False,
        score=0,
        weight=0,
        detail="why",
        at=check.at,
        better="higher",
        scale="fraction",
        measured=False,
        broken=True,
    )


def test_a_kept_value_takes_the_metrics_new_name():
    assert relabelled(measured(metric(), "hi"), replace(metric(), name="new")).name == "new"


def test_only_a_value_without_evidence_is_called_the_worse_one():
    assert without_evidence(metric(), "why").detail == "counted as its worse value: why"
    assert "worse" not in measured(metric(), "no").detail
