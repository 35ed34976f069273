"""The summary of a run, against hand-worked values, SciPy and simulation."""

import json
import random

import pytest
import scipy  # loads `scipy.stats` on first use, and not in every worker
from pytest import approx

from vercel_eval.analysis.intervals import interval, t_quantile
from vercel_eval.analysis.statistics import summarize
from vercel_eval.records.codec import to_json
from vercel_eval.records.types.results import CheckTally, Seconds
from vercel_eval.records.types.trials import CheckResult, TrialResult
from vercel_eval.records.types.usage import Usage
from vercel_eval.text import percent

STATUS = {"p": "pass", "f": "fail", "e": "error", "i": "interrupted"}
SCORE = {"p": 1, "f": 0.5}


def trials(agent="plan", usage=None, spec="s", **cases):
    """One trial for each letter of each case."""
    made = []
    for case, letters in cases.items():
        for repeat, letter in enumerate(letters, 1):
            trial = TrialResult(
                id=f"{spec}.{case}.{agent}.{repeat}",
                spec=spec,
                case=case,
                agent=agent,
                repeat=repeat,
                dir="",
                status=STATUS[letter],
                score=SCORE.get(letter),
                seconds=2,
                usage=usage or {},
            )
            made.append(trial)
    return made


def wilson(passes, total):
    return approx(tuple(scipy.stats.binomtest(passes, total).proportion_ci(method="wilson")))


def test_hand_worked_values():
    found = summarize(trials(a="pppfe", b="pffi"))
    assert found.counts == {"pass": 4, "fail": 3, "error": 1, "interrupted": 1}
    assert found.pass_rate == approx(4 / 7)
    assert found.pass_rate_with_errors == approx(0.5)
    assert found.mean_score == approx(5.5 / 7)
    assert found.pass_at_k == approx({"1": 13 / 24, "2": 5 / 6, "3": 1, "4": None, "5": None})
    assert found.pass_hat_k == approx({"1": 13 / 24, "2": 1 / 4, "3": 1 / 8, "4": None, "5": None})
    assert found.seconds == Seconds(total=18, mean=2)
    assert found.groups is None


@pytest.mark.parametrize("letters", ["", "e", "ii"])
def test_nothing_graded(letters):
    found = json.loads(json.dumps(to_json(summarize(trials(a=letters))), allow_nan=False))
    assert found["pass_rate"] is None
    assert found["mean_score"] is None
    assert found["intervals"]["pass_rate"] is None


def test_agents_are_not_pooled_and_an_unknown_price_stays_unknown():
    priced = {"agent": Usage(prompt_tokens=3, cost_usd=0.1)}
    unpriced = {"agent": Usage(prompt_tokens=3, cost_usd=None)}
    found = summarize(trials("one", priced, a="pp") + trials("two", unpriced, a="ff"))
    assert found.pass_hat_k == {"1": 0.5, "2": 0.5}
    assert found.usage == {"agent": Usage(prompt_tokens=12, cost_usd=None)}
    assert [group.pass_rate for group in found.groups] == [1, 0]
    assert [group.usage["agent"].cost_usd for group in found.groups] == [0.2, None]


def test_checks_of_one_name_are_tallied_apart_for_each_spec():
    made = trials(spec="one", a="ppf") + trials(spec="two", a="f")
    for trial in made:
        passed = trial.status == "pass"
        trial.checks = [
            CheckResult(
                name="c", kind="command", phase="grade", passed=passed, score=0, weight=1, detail=""
            )
        ]
    assert summarize(made).checks == [
        CheckTally(spec="one", name="c", passed=2, total=3),
        CheckTally(spec="two", name="c", passed=0, total=1),
    ]


def test_against_scipy():
    freedoms = range(1, 200)
    assert [t_quantile(n) for n in freedoms] == approx(
        list(scipy.stats.t.ppf(0.975, freedoms)), rel=1e-4
    )
    found = summarize(trials(a="p" * 70 + "f" * 130))
    assert list(found.pass_at_k) == ["1", "2", "3", "4", "5", "10", "20", "50", "100", "200"]
    for k in found.pass_at_k:
        assert found.pass_at_k[k] == approx(scipy.stats.hypergeom.sf(0, 200, 70, int(k)))
        assert found.pass_hat_k[k] == approx(scipy.stats.hypergeom.pmf(int(k), 200, 70, int(k)))
    assert found.intervals.pass_rate == wilson(70, 200)


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("passes", [0, 3, 10])
def test_repeats_that_always_agree_add_nothing(passes, repeats):
    assert interval([[case < passes] * repeats for case in range(10)]) == wilson(passes, 10)


@pytest.mark.parametrize("cases", [3, 10, 40])
@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 0.5), (1.8, 0.2), (14, 6)])
def test_the_interval_covers_the_truth_under_related_repeats(cases, alpha, beta):
    source = random.Random(1)

    def outcomes(rate):
        return [source.random() < rate for _ in range(source.randint(4, 10))]

    covered = 0
    for _ in range(1000):
        rates = [source.betavariate(alpha, beta) for _ in range(cases)]
        low, high = interval([outcomes(rate) for rate in rates])
        if low <= alpha / (alpha + beta) <= high:
            covered += 1
    assert covered >= 920  # the interval is approximate, and the count has a standard error of 7


def test_rounding_hides_no_failure():
    shown = [percent(rate) for rate in (0, 0.0001, 0.5, 0.9999, 1)]
    assert shown == ["0%", "0.1%", "50%", "99.9%", "100%"]
