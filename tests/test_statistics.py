"""The summary of a run, against hand-worked values, SciPy and simulation."""

import json
import random

import pytest
from pytest import approx
from scipy import stats

from harness import grader, spec
from vercel_eval.records.statistics import interval, student, summarize
from vercel_eval.text import percent

STATUS = {"p": "pass", "f": "fail", "e": "error", "i": "interrupted"}


def trials(agent="plan", usage=None, **cases):
    same = {"spec": "s", "agent": agent, "seconds": 2, "checks": [], "usage": usage or {}}
    return [
        same | {"case": case, "status": STATUS[letter], "score": {"p": 1, "f": 0.5}.get(letter)}
        for case, letters in cases.items()
        for letter in letters
    ]


def wilson(passes, total):
    return approx(list(stats.binomtest(passes, total).proportion_ci(method="wilson")))


def test_hand_worked_values():
    found = summarize(trials(a="pppfe", b="pffi"))
    assert found["counts"] == {"pass": 4, "fail": 3, "error": 1, "interrupted": 1}
    assert [found["pass_rate"], found["pass_rate_with_errors"], found["mean_score"]] == approx([4 / 7, 0.5, 5.5 / 7])
    assert found["pass_at_k"] == approx({"1": 13 / 24, "2": 5 / 6, "3": 1, "4": None, "5": None})
    assert found["pass_hat_k"] == approx({"1": 13 / 24, "2": 1 / 4, "3": 1 / 8, "4": None, "5": None})
    assert (found["seconds"], found["groups"]) == ({"total": 18, "mean": 2}, None)


@pytest.mark.parametrize("letters", ["", "e", "ii"])
def test_nothing_graded(letters):
    found = json.loads(json.dumps(summarize(trials(a=letters)), allow_nan=False))
    assert found["pass_rate"] is found["mean_score"] is found["intervals"]["pass_rate"] is None


def test_agents_are_not_pooled_and_an_unknown_price_stays_unknown():
    priced, unpriced = ({"agent": {"prompt_tokens": 3, "cost_usd": cost}} for cost in (0.1, None))
    found = summarize(trials("one", priced, a="pp") + trials("two", unpriced, a="ff"))
    assert found["pass_hat_k"] == {"1": 0.5, "2": 0.5}
    assert found["usage"] == {"agent": {"prompt_tokens": 12, "cost_usd": None}}
    assert [(each["pass_rate"], each["usage"]["agent"]["cost_usd"]) for each in found["groups"]] == [
        (1, 0.2),
        (0, None),
    ]


def test_against_scipy():
    assert [student(n) for n in range(1, 200)] == approx(list(stats.t.ppf(0.975, range(1, 200))), rel=1e-4)
    found = summarize(trials(a="p" * 70 + "f" * 130))
    for k in found["pass_at_k"]:
        assert found["pass_at_k"][k] == approx(stats.hypergeom.sf(0, 200, 70, int(k)))
        assert found["pass_hat_k"][k] == approx(stats.hypergeom.pmf(int(k), 200, 70, int(k)))
    assert found["intervals"]["pass_rate"] == wilson(70, 200)


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("passes", [0, 3, 10])
def test_repeats_that_always_agree_add_nothing(passes, repeats):
    assert interval([[case < passes] * repeats for case in range(10)]) == wilson(passes, 10)


@pytest.mark.parametrize("cases", [3, 10, 40])
@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 0.5), (1.8, 0.2), (14, 6)])
def test_the_interval_covers_the_truth_under_related_repeats(cases, alpha, beta):
    source, covered = random.Random(1), 0
    for _ in range(1000):
        rates = [source.betavariate(alpha, beta) for _ in range(cases)]
        low, high = interval([[source.random() < rate for _ in range(source.randint(4, 10))] for rate in rates])
        covered += low <= alpha / (alpha + beta) <= high
    assert covered >= 920  # the interval is approximate, and the count has a standard error of 7


def test_rounding_hides_no_failure():
    assert [percent(rate) for rate in (0, 0.0001, 0.5, 0.9999, 1)] == ["0%", "0.1%", "50%", "99.9%", "100%"]


def test_three_pass_one_fails_one_errors(cli):
    content = spec(
        sandboxes={"main": {"persist": "tally"}},  # lets each repeat know its number
        seed=[{"run": "echo >> tally; test $(wc -l < tally) != 5"}],
        checks=[grader("test $(wc -l < tally) != 4")],
    )
    ran = cli.run(content, "--trials=5", "--jobs=1", "--keep=never")
    found = ran.result["summary"]
    assert (ran.code, found["pass_hat_k"]["2"], found["pass_hat_k"]["5"]) == (3, 0.5, None)
    assert found["checks"] == [{"spec": "test", "name": "grader", "passed": 3, "total": 4}]
    for text in (ran.text, cli("show", ran.dir).text):
        words = " ".join(text.split())
        assert "3 pass, 1 fail, 1 error" in words
        assert "pass^2 100%, 50%" in words and "pass^5 not available" in words
