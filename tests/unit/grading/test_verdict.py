"""From the results of checks to a trial's score and status."""

import pytest
from made_up_trials import check_result
from msgspec.structs import replace

from vercel_eval.checks.verdict import breakage_name, breakage_result, decide
from vercel_eval.errors import Location
from vercel_eval.records.types.trial_files import check_log
from vercel_eval.records.types.trials import CheckResult, Failure

AT = Location("spec.yaml", 7)


@pytest.mark.parametrize(
    ("scores", "weights", "pass_at", "score", "status"),
    [
        ([1], [1], 1, 1, "pass"),
        ([0], [1], 1, 0, "fail"),
        ([0], [1], 0, 0, "pass"),
        ([1, 0], [3, 1], 0.75, 0.75, "pass"),
        ([1, 0], [3, 1], 0.76, 0.75, "fail"),
        ([1, 0], [1, 3], 0.5, 0.25, "fail"),
        ([0.5, 1], [4, 1], 1, 0.6, "fail"),
        ([1, 0], [1, 0], 1, 1, "pass"),
        ([0, 1], [0.5, 0.5], 1, 0.5, "fail"),
        # In binary, 0.1 + 0.7 is less than 0.8.
        ([1, 1, 0], [0.1, 0.7, 0.2], 0.8, 0.8, "pass"),
        ([0.1, 0.7], [1, 1], 0.4, 0.4, "pass"),
    ],
)
def test_the_weighted_mean_must_reach_pass_at(scores, weights, pass_at, score, status):
    decision = decide(list(map(check_result, scores, weights)), pass_at)
    assert (decision.score, decision.status) == (score, status)


@pytest.mark.parametrize(("verified", "status"), [(1, "pass"), (0.5, "fail"), (0, "fail")])
def test_a_verify_check_decides_the_status_and_leaves_the_score(verified, status):
    decision = decide([check_result(), check_result(verified, 0, phase="verify")], 1)
    assert (decision.score, decision.status) == (1, status)


def test_the_shortfalls_are_what_cost_points_or_must_hold():
    results = [
        check_result(1, name="passed"),
        check_result(0, 0, name="weightless"),
        check_result(0.5, name="partial"),
        check_result(0, 0, name="verified", phase="verify"),
    ]
    failures = [each.as_failure("trials/t") for each in decide(results, 1).shortfalls]
    assert [(failure.phase, failure.message) for failure in failures] == [
        ("grade", "score 0.75 is below 1; check `partial` failed: the detail"),
        ("verify", "check `verified` failed: the detail"),
    ]


def test_a_failure_points_to_the_check_and_its_log():
    (shortfall,) = decide([replace(check_result(0), at=AT)], 1).shortfalls
    failure = shortfall.as_failure("trials/t")
    assert (failure.at, failure.logs) == (AT, [check_log("trials/t", "it")])


def test_something_broken_fails_any_score():
    result = breakage_result(breakage_name("service", "db"), "grade", "it died", AT)
    assert result == CheckResult(
        name="service db still works",
        kind="intact",
        phase="grade",
        passed=False,
        score=0,
        weight=0,
        detail="it died",
        at=AT,
    )
    decision = decide([check_result(), result], 0)
    assert (decision.score, decision.status) == (1, "fail")
    failure = decision.shortfalls[0].as_failure("trials/t")
    assert failure == Failure("grade", "after the agent ran, it died", AT, [])


def test_a_trial_with_no_weight_left_scores_0():
    assert decide([check_result(1, 0)], 1).score == 0
