"""The leaderboard, the findings and the gate, against figures worked out by hand."""

import pytest
from made_up_trials import check_result, run, trial, trials
from pytest import approx

from vercel_eval.analysis.causes import findings
from vercel_eval.analysis.gate import gate
from vercel_eval.analysis.leaderboard import Effort, Gap, effort, leaderboard
from vercel_eval.analysis.statistics import OverRepeats
from vercel_eval.errors import Location
from vercel_eval.records.trials import Failure
from vercel_eval.records.usage import Usage


def test_agents_are_ranked_and_held_against_the_best_on_shared_cases():
    played = {
        "broken": "e",
        "low": "f f f p",
        "high": "p p f",
        "tied": "p f p",
        "apart": "- - - - f",
    }
    board = leaderboard(
        [each for name, cases in played.items() for each in trials(cases, agent=name)]
    )
    assert [(each.agent, each.rank, each.against_best) for each in board.agents] == [
        ("high", 1, None),
        ("tied", 1, Gap(difference=0, cases=3, p_value=1, beyond_noise=False)),
        ("low", 3, Gap(difference=-2 / 3, cases=3, p_value=0.5, beyond_noise=False)),
        ("apart", 4, None),
        ("broken", None, None),
    ]


def test_pass_hat_k_is_over_the_cases_that_have_k_graded_trials():
    board = leaderboard(trials("ppp ppf fff ppp eee ppe") + trials("pe", agent="b"))
    assert board.k == 3
    assert [each.over_repeats for each in board.agents] == [
        None,
        OverRepeats(pass_at_k=0.75, pass_hat_k=0.5, cases=4, cases_left_out=2),
    ]


def test_an_agents_cost_is_its_own_and_is_never_guessed():
    usage = {"agent": Usage(30, 10, cost_usd=0.5), "judge": Usage(7, 7, cost_usd=9)}
    assert effort(trials("pf", usage=usage, seconds=2)) == Effort(
        tokens=40, cost_usd=0.5, seconds=2
    )
    assert effort(trials("p", usage={"agent": Usage(1, cost_usd=None)})).cost_usd is None
    assert effort(trials("p")).cost_usd is None
    assert effort(trials("p", agent="plan")).cost_usd == 0


def test_causes_go_by_agent_with_the_most_common_first():
    lost, idle = check_result(0, name="lost"), check_result(0, 0, name="idle")
    guard = check_result(0, 0, name="guard", phase="verify")
    at = Location("spec.yaml", 3)
    found = findings(
        [
            trial("p", checks=[lost]),
            trial("f", checks=[guard, idle], agent_ended="out of time"),
            trial("f", checks=[lost], agent="b"),
            *(trial("e", failure=Failure("seed", f"no {name}\nmore", at)) for name in "xy"),
        ]
    )
    assert [(each.agent, each.what, each.trials) for each in found.causes] == [
        ("a", "seed: no x", [3, 4]),
        ("a", "guard", [1]),
        ("a", "out of time", [1]),
        ("b", "lost", [2]),
    ]


def test_a_cause_shows_only_the_numbers_that_all_its_trials_share():
    endings = [f"turn 2: the agent exited with {code}" for code in (1, 137, 1)]
    (cause,) = findings([trial("f", agent_ended=ending) for ending in endings]).causes
    assert (cause.what, cause.trials) == ("turn 2: the agent exited with N", [0, 1, 2])


def test_flaky_and_unsolved_cases():
    found = findings(trials("pf pe ff fe ee") + trials("ff ff pp fe ee", agent="b"))
    assert [(each.case, each.agent, each.passed) for each in found.flaky] == [("0", "a", 1)]
    assert [(each.case, each.trials) for each in found.unsolved] == [("3", [6, 16])]


def is_met(condition, before, after):
    return bool(gate(run(before), run(after), [condition]).fail_on[condition])


@pytest.mark.parametrize(
    ("before", "after", "stops"),
    [
        ("pp p", "pp p", False),
        ("pp p", "pf p", True),
        ("pp p", "ee p", True),
        ("pp p", "ii p", True),
        ("pp p", "- p", True),
        ("pp p", "pe p", False),
        ("pe p", "ff p", True),
        ("pf p", "ff p", False),
        ("ee p", "ff p", False),
        ("- p", "f p", False),
        ("f", "- p", True),  # nothing is compared
    ],
)
def test_regressed(before, after, stops):
    assert is_met("regressed", trials(before), trials(after)) == stops


def test_worse():
    passing, failing = "p " * 6, "f " * 6
    assert is_met("worse", trials(passing), trials(failing))
    assert not is_met("worse", trials(failing), trials(passing))
    assert not is_met("worse", trials(passing), trials("p f f f f f"))
    assert is_met("worse", trials(passing), trials("e " * 6))
    hidden = [
        trials(passing) + trials(failing, agent="b"),
        trials(failing) + trials(passing, agent="b"),
    ]
    assert is_met("worse", *hidden)


def test_an_agent_that_now_only_errs_is_worse_whatever_the_others_do():
    steady = trials("p p", agent="b")
    assert is_met("worse", trials("p f") + steady, trials("e e") + steady)
    assert not is_met("worse", trials("e e") + steady, trials("e e") + steady)
    assert not is_met("worse", trials("p f") + steady, trials("p e") + steady)


def test_the_change_of_an_agent_is_over_its_paired_cases():
    def costing(dollars):
        return {"usage": {"agent": Usage(1, cost_usd=dollars)}}

    before = trials("pp pf", **costing(1)) + trials("- - p", **costing(100))
    (change,) = gate(run(before), run(trials("pf ff", **costing(2))), []).agents
    assert (change.cases, change.before.pass_rate, change.difference) == (2, 0.75, approx(-0.5))
    assert (change.before.per_trial.cost_usd, change.after.per_trial.cost_usd) == (1, 2)
