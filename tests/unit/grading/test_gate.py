"""Whether a change may merge, and what the gate says of each agent and case."""

import pytest
from made_up_trials import run, stored_run, trials
from pytest import approx

from vercel_eval.analysis.configurations import ConfigurationDifference
from vercel_eval.analysis.gate import AgentChange, AgentSide, BrokenCase, evaluate_gate
from vercel_eval.analysis.leaderboard import TrialAverages
from vercel_eval.records.types.usage import Usage


def is_met(condition, before, after):
    return bool(evaluate_gate(run(before), run(after), [condition]).fail_on[condition])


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
    (change,) = evaluate_gate(run(before), run(trials("pf ff", **costing(2))), []).agents
    assert (change.cases, change.before.pass_rate, change.difference) == (2, 0.75, approx(-0.5))
    assert (change.before.per_trial.cost_usd, change.after.per_trial.cost_usd) == (1, 2)


def test_a_lone_agent_is_held_against_the_one_that_replaces_it():
    found = evaluate_gate(run(trials("p " * 6)), run(trials("f " * 6, agent="b")), ["worse"])
    unknown = TrialAverages(tokens=None, cost_usd=None, seconds=0)
    assert found.agents == [
        AgentChange(
            before=AgentSide(agent="a", pass_rate=1, per_trial=unknown),
            after=AgentSide(agent="b", pass_rate=0, per_trial=unknown),
            cases=6,
            difference=-1,
            p_value=2 / 64,
            beyond_noise=True,
        )
    ]
    assert found.differences == [ConfigurationDifference("agents", "a", "b")]
    assert not is_met("regressed", trials("p"), trials("p", agent="b"))


def test_small_losses_of_several_agents_are_worse_together():
    before = trials("p " * 6) + trials("p " * 6, agent="b")
    after = trials("f f f p p p") + trials("p p p f f f", agent="b")
    assert is_met("worse", before, after)


def test_a_small_gain_is_never_worse():
    assert not is_met("worse", trials("ff " * 6), trials("pf " * 6))


def test_each_condition_minds_only_its_own_kind_of_loss():
    steady = trials("p", agent="b")
    assert not is_met("regressed", trials("pf") + steady, trials("ee") + steady)
    assert not is_met("worse", trials("p") + steady, trials("f") + steady)


@pytest.mark.parametrize(
    ("after", "now"), [("ppfe", "fails 1 of 3"), ("ei", "has only errors"), ("i", "has no result")]
)
def test_a_broken_case_says_what_became_of_it(after, now):
    steady = trials("p", agent="b")
    found = evaluate_gate(run(trials("p") + steady), run(trials(after) + steady), [])
    assert found.broken == [BrokenCase(spec="s", case="0", agent="a", now=now)]


def test_a_spec_that_was_left_out_as_unchanged_is_not_missing(tmp_path):
    before = run(trials("p") + trials("p", spec="t"))
    after = stored_run(tmp_path, trials("p"), flags={"changed": "main"}, unchanged=["t"])
    found = evaluate_gate(before, after, ["regressed"])
    assert (found.unchanged, found.fail_on) == (["t"], {"regressed": None})


@pytest.mark.parametrize(
    ("cases", "baseline", "changed", "stops"),
    [
        ("f", {}, "main", False),
        ("f", {"planned": 1}, "main", False),
        ("f", {}, None, True),
        ("p", {}, "main", True),
        ("f", {"planned": 2}, "main", True),
        ("f", {"status": "running"}, "main", True),
        ("f", {"status": "interrupted"}, "main", True),
        ("f", {"unchanged": ["new"]}, "main", True),
        ("f", {"flags": {"shard": (1, 2)}}, "main", True),
    ],
)
def test_only_new_specs_may_have_nothing_to_compare(tmp_path, cases, baseline, changed, stops):
    before = stored_run(tmp_path / "old", trials(cases), **baseline)
    after = stored_run(tmp_path / "new", trials("p", spec="new"), flags={"changed": changed})
    assert bool(evaluate_gate(before, after, ["worse"]).fail_on["worse"]) is stops
