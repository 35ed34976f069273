"""Metrics that two specs give one name, and that cannot share a mean."""

import pytest
from made_up_trials import gate, measured, run

from vercel_eval.analysis.leaderboard import leaderboard
from vercel_eval.analysis.merge import merge
from vercel_eval.analysis.statistics import summarize
from vercel_eval.report.html.page import render

LOW, HIGH = "size (number, lower)", "size (number, higher)"


def both_ways(value, agent):
    cases = [[value]] * 9
    return measured(cases, agent) + measured(cases, agent, spec="t", better="higher")


def test_a_size_and_a_rate_have_no_mean_together():
    played = measured([[5]]) + measured([[1]], spec="t", better="higher", scale="fraction")
    means = {name: each.mean for name, each in summarize(played).metrics.items()}
    assert means == {LOW: 5, "size (fraction, higher)": 1}
    assert [each.metric_results[0].name for each in played] == ["size", "size"]


@pytest.mark.parametrize("other", [{}, {"scale": "fraction", "skipped": True}])
def test_metrics_that_agree_or_are_off_keep_their_name(other):
    played = measured([[5]]) + measured([[None]], spec="t", **other)
    assert list(summarize(played).metrics) == ["size"]


def test_each_direction_has_its_own_difference():
    before, after = both_ways(1, "a"), both_ways(2, "b")
    row = leaderboard(before + after, "a").agents[1]
    assert {name: each.better for name, each in row.metrics.items()} == {
        LOW: "lower",
        HIGH: "higher",
    }
    assert list(row.against_baseline.metrics) == [LOW, HIGH]
    changes = gate(before, after).metrics
    assert {name: each.is_fall for name, each in changes.items()} == {LOW: True, HIGH: False}


def test_the_trials_of_a_report_use_the_names_of_its_tables():
    report = merge([run(both_ways(1, "a"))])
    assert {name for trial in report.trials for name in trial.metrics} == {LOW, HIGH}
    assert f'"name":"{HIGH}"' in render(report)
