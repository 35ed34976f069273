"""Each figure of a summary, against one worked out by hand or by scipy."""

import pytest
import scipy  # loads `scipy.stats` on first use, and not in every worker
from made_up_trials import check_result, trial, trials
from msgspec import UNSET
from pytest import approx

from vercel_eval.analysis.intervals import interval, t_quantile
from vercel_eval.analysis.statistics import summarize
from vercel_eval.records.types.results import CheckTally, Intervals, Seconds
from vercel_eval.records.types.usage import Usage

Z = 1.959963984540054  # the 97.5th percentile of the normal distribution


def wilson(mean, size):
    """The rates from which `mean` is Z standard errors away: the roots of a quadratic."""
    a, b, c = size + Z**2, -(2 * size * mean + Z**2), size * mean**2
    root = (b**2 - 4 * a * c) ** 0.5
    return (-b - root) / (2 * a), (-b + root) / (2 * a)


def discount(cases):
    return (Z / scipy.stats.t.ppf(0.975, cases - 1)) ** 2


@pytest.mark.parametrize(
    ("cases", "pass_rate", "with_errors"),
    [
        ("", None, None),
        ("i", None, None),
        ("e", None, 0),
        ("ppp f", 0.75, 0.75),
        ("ppf pei", 0.75, 0.6),
    ],
)
def test_pass_rates(cases, pass_rate, with_errors):
    summary = summarize(trials(cases))
    assert (summary.pass_rate, summary.pass_rate_with_errors) == (pass_rate, with_errors)


def test_each_figure_has_its_own_interval():
    summary = summarize([trial("p", score=1), trial("f", score=0.5), trial("e", case="other")])
    assert summary.counts == {"pass": 1, "fail": 1, "error": 1, "interrupted": 0}
    assert summary.mean_score == 0.75
    assert summary.intervals == Intervals(
        pass_rate=interval([[1, 0]]),
        pass_rate_with_errors=interval([[1, 0], [0]]),
        mean_score=interval([[1, 0.5]]),
    )


@pytest.mark.parametrize(
    ("cases", "any_passes", "all_pass"),
    [
        ("", {}, {}),
        ("p f p p", {"1": 0.75}, {"1": 0.75}),
        ("ppf", {"1": 2 / 3, "2": 1, "3": 1}, {"1": 2 / 3, "2": 1 / 3, "3": 0}),
        ("pff fff", {"1": 1 / 6, "2": 1 / 3, "3": 1 / 2}, {"1": 1 / 6, "2": 0, "3": 0}),
        ("pe pf", {"1": 0.75, "2": None}, {"1": 0.75, "2": None}),
    ],
)
def test_pass_at_k(cases, any_passes, all_pass):
    summary = summarize(trials(cases))
    assert (summary.pass_at_k, summary.pass_hat_k) == (approx(any_passes), approx(all_pass))


def test_many_repeats_give_only_the_usual_ks_and_their_own_number():
    assert list(summarize(trials("p" * 12)).pass_at_k) == ["1", "2", "3", "4", "5", "10", "12"]


def test_each_agent_on_each_spec_is_a_group():
    assert summarize(trials("p f")).groups is None
    groups = summarize(trials("pf") + trials("p", agent="b")).groups
    rates = [(group.spec, group.agent, group.pass_rate) for group in groups]
    assert rates == [("s", "a", 0.5), ("s", "b", 1)]


def test_checks_are_tallied_by_spec_and_name():
    members = [trial("p", checks=[check_result(score)]) for score in (1, 1, 0)]
    members.append(trial("f", spec="t", checks=[check_result(0)]))
    assert summarize(members).checks == [
        CheckTally(spec="s", name="it", passed=2, total=3),
        CheckTally(spec="t", name="it", passed=0, total=1),
    ]


def test_time_and_usage_add_up():
    summary = summarize(
        [
            trial("p", seconds=0.1, usage={"agent": Usage(1), "judge": Usage(5)}),
            trial("e", seconds=0.2, usage={"agent": Usage(2)}),
        ]
    )
    assert summary.seconds == Seconds(total=0.3, mean=0.15)
    assert summary.usage == {"agent": Usage(3), "judge": Usage(5)}
    assert summarize([]).seconds == Seconds(total=0, mean=None)


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 5, 6, 7, 30, 1000])
def test_students_t(freedom):
    tolerance = 1e-6 if freedom <= 5 else 2e-4  # a table, then a series
    assert t_quantile(freedom) == approx(scipy.stats.t.ppf(0.975, freedom), abs=tolerance)


@pytest.mark.parametrize(
    ("cases", "mean", "size"),
    [
        ([[1, 1, 1, 0]], 0.75, 4),  # one case: every trial counts
        ([[1], [1], [1], [0]], 0.75, 4),  # no repeats
        ([[1, 1], [1, 1], [0, 0]], 2 / 3, 3),  # repeats that agree count once
        ([[1] * 9] * 8, 1, 8),
        ([[0] * 9] * 8, 0, 8),
        ([[1, 1, 1], [1]], 1, 16 / 10),  # uneven cases count for less
        ([[1, 0] * 5] * 4, 0.5, 40 * discount(4)),  # cases that do not differ
        ([[0.4] * 10, [0.6] * 10] * 2, 0.5, 40 * discount(4)),  # never more than the trials
        ([[0.25] * 10, [0.75] * 10] * 3, 0.5, 20 * discount(6)),  # the mean's variance is 1/80
    ],
)
def test_the_interval_is_wilsons_at_the_effective_size(cases, mean, size):
    assert interval(cases) == approx(wilson(mean, size), abs=1e-5)


def test_the_interval_reaches_0_and_1_exactly():
    for size in range(1, 40):
        assert interval([[0] * size])[0] == 0
        assert interval([[1] * size])[1] == 1
        assert interval([[1 - 2**-53]] * size)[1] <= 1
    assert interval([]) is None


def test_each_agent_has_a_total_over_all_specs():
    totals = summarize(trials("p") + trials("f", spec="t") + trials("p", agent="b")).agents
    assert [(total.agent, total.pass_rate) for total in totals] == [("a", 0.5), ("b", 1)]


def test_a_total_of_usage_names_the_agents_that_reported_none():
    silent = trials("f", agent="silent")
    others = [
        trial("p", agent="metered", usage={"agent": Usage(1)}),
        trial("p", agent="judged", usage={"judge": Usage(1)}),
        trial("p", agent="plan"),
        trial("e", agent="unstarted"),
    ]
    assert summarize(silent + others).usage_leaves_out == ["judged", "silent"]
    assert summarize(silent).usage_leaves_out is UNSET
