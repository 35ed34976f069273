"""Whether a change may merge, and what the gate says of each agent and case."""

import pytest
from made_up_trials import (
    check_result,
    gate,
    measured,
    metric_result,
    run,
    side,
    stored_run,
    trials,
)
from msgspec.structs import replace
from pytest import approx

from vercel_eval.analysis.changes import Fall
from vercel_eval.analysis.comparison import AgentSide, Side
from vercel_eval.analysis.configurations import ConfigurationDifference
from vercel_eval.analysis.gate import BrokenCase, evaluate_gate
from vercel_eval.analysis.leaderboard import TrialAverages, leaderboard
from vercel_eval.checks.verdict import breakage_result
from vercel_eval.records.types.usage import Usage

BOTH = ("regressed", "worse")


def is_met(condition, before, after):
    return bool(gate(before, after, condition).fail_on[condition])


def why_worse(before, after):
    return gate(before, after, "worse").fail_on["worse"]


def checked(cases, **scores):
    """Failing trials, each with checks that have these scores."""
    checks = [check_result(score, name=name) for name, score in scores.items()]
    return trials(cases, checks=checks, score=sum(scores.values()) / len(scores))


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
    ],
)
def test_which_changes_meet_the_condition_regressed(before, after, stops):
    steady = " p" * 4  # leaves enough to judge
    assert is_met("regressed", trials(before + steady), trials(after + steady)) == stops


def test_which_changes_meet_the_condition_worse():
    passing, failing = "p " * 6, "f " * 6
    assert is_met("worse", trials(passing), trials(failing))
    assert not is_met("worse", trials(failing), trials(passing))
    assert not is_met("worse", trials(passing), trials("p f f f f f"))
    assert is_met("worse", trials(passing), trials("e " * 6))


def test_a_gain_of_one_agent_does_not_hide_the_loss_of_another():
    passing, failing = "p " * 7, "f " * 7
    before = trials(passing) + trials(failing, agent="b")
    after = trials(failing) + trials(passing, agent="b")
    assert why_worse(before, after) == "the pass rate of a fell beyond noise"


def test_repeats_add_power():
    assert why_worse(trials("pppppp " * 5), trials("ffffff " * 5)).startswith(
        "the pass rate of a fell beyond noise; the pass rate of a fell beyond noise in case s / 0"
    )
    assert why_worse(trials("pp " * 3), trials("ff " * 3)) == "the pass rate of a fell beyond noise"


def test_a_fall_in_the_score_is_worse_where_no_trial_ever_passed():
    before, after = trials("f " * 6, score=0.75), trials("f " * 6, score=0.7)
    assert why_worse(before, after) == "the score of a fell beyond noise"
    assert not why_worse(after, before)


def test_a_check_that_broke_is_worse_although_another_was_mended():
    found = gate(checked("f " * 8, one=1, two=0), checked("f " * 8, one=0, two=1), "worse")
    assert found.fail_on == {"worse": "check `one` of a fell beyond noise"}
    names = {"kind": "check", "name": "one", "scale": "fraction", "agent": "a", "spec": "s"}
    # Either check could have fallen this far, and the checks have a fifth of the 5%.
    assert found.falls == [Fall(**names, case=None, before=1, after=0, p_value=approx(10 / 256))]
    assert [(each.name, each.difference) for each in found.checks] == [("one", -1), ("two", 1)]
    assert (found.score.difference, found.metrics) == (0, {})


@pytest.mark.parametrize(("better", "verb"), [("lower", "rose"), ("higher", "fell")])
def test_a_metric_is_worse_by_its_own_direction(better, verb):
    small, large = (measured([[size]] * 6, better=better) for size in (100, 120))
    good, bad = (small, large) if better == "lower" else (large, small)
    assert why_worse(good, bad) == f"metric `size` of a {verb} beyond noise"
    assert not why_worse(bad, good)
    assert gate(small, large).metrics["size"].difference == approx(20)


def test_one_broken_case_is_worse_although_another_was_mended():
    found = gate(trials("pppppp ffffff pfpfpp"), trials("ffffff pppppp pppfpp"), "worse")
    assert found.fail_on == {"worse": "the pass rate of a fell beyond noise in case s / 0"}
    names = {"kind": "pass_rate", "name": None, "scale": "fraction", "agent": "a", "spec": "s"}
    p_value = approx(2 / 924 * 5 / 1.5)  # two cases could have fallen this far
    assert found.falls == [Fall(**names, case="0", before=1, after=0, p_value=p_value)]


def test_cases_that_cannot_fall_beyond_noise_cost_no_power():
    others = " pppp ffff ppfp" * 50
    before, after = trials("pppp" + others, score=1), trials("ffff" + others, score=1)
    assert [fall.case for fall in gate(before, after).falls] == ["0"]
    assert not gate(trials("pppp ppff" + others), trials("ffff ppff" + others)).falls


def test_figures_that_move_in_step_are_one_test():
    def scored(letter, score):
        return trials(f"{letter} " * 6, score=score, checks=[check_result(score)])

    assert gate(scored("p", 1), scored("f", 0.5)).p_value == approx(2 / 64)
    one_case = gate(trials("pppp", score=1), trials("ffff", score=0.5))
    assert [fall.kind for fall in one_case.falls if fall.case] == ["pass_rate"]


@pytest.mark.parametrize(("better", "sign"), [("lower", 1), ("higher", -1)])
def test_a_metric_can_be_worse_in_one_case(better, sign):
    def falls(*sides):
        steady = [[sign * 5] * 2] * 2
        before, after = (
            measured([[sign * it for it in values], *steady], better=better) for values in sides
        )
        return [(fall.name, fall.after) for fall in gate(before, after).falls if fall.case]

    assert falls([1, 2, 3, 4], [5, 6, 7, 8]) == [("size", sign * 6.5)]
    assert falls([5, 6, 7, 8], [1, 2, 3, 4]) == []
    assert falls([1] * 11 + [13], [2] * 12) == []  # the ranks are worse, and the mean is not


def test_a_broken_service_is_not_a_check_to_compare():
    died = breakage_result("db still works", "grade", "it died", None)
    assert not why_worse(trials("f", checks=[died]), trials("f"))


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("f f f f f", "f f f f e", None),
        ("f f f f f", "f f f f", None),
        ("fffff fffff", "f f", None),  # fewer repeats are no loss
        ("f", "f e e e", None),  # nor are new cases
        ("f f f f e", "f f f f f", None),
        (
            "f f f f",
            "f f f e",
            "the later run graded 75% of the 4 cases of a, and a gate needs 80%",
        ),
        ("f f f f", "f", "the later run graded 25% of the 4 cases of a"),
        ("ff ff", "fe fe", "the later run graded 50% of the 2 cases of a"),
        ("f e e e", "f f f f", "the earlier run graded 25% of the 4 cases of a"),
        ("f", "- f", "no case was graded on both sides"),
    ],
)
def test_four_fifths_of_the_cases_must_be_graded(before, after, words):
    found = gate(trials(before), trials(after), *BOTH)
    for why in found.fail_on.values():
        assert why.startswith(f"too little to judge: {words}") if words else why is None


@pytest.mark.parametrize("after", ["e e", ""])
def test_each_agent_must_be_graded_whatever_the_others_do(after):
    steady = trials("p " * 20, agent="b")
    assert "0% of the 2 cases of a" in why_worse(trials("p f") + steady, trials(after) + steady)
    assert not why_worse(steady, trials(after) + steady)


@pytest.mark.parametrize(
    ("played", "start", "words"),
    [
        (trials("f " * 9), {"planned": 10}, "run cut was cut short after 9 of 10 trials"),
        (trials("f " * 9 + "i"), {"planned": 10}, "run cut was cut short after 9 of 10 trials"),
        (trials("f " * 10), {"status": "interrupted"}, "run cut has not finished"),
        (trials("f " * 10), {"flags": {"shard": (1, 2)}}, "run lacks 1 shard: 2/2"),
        (trials("f " * 10, lost_in_regrade=True), {}, "the regrade cut could not score"),
    ],
)
def test_an_incomplete_run_fails_on_either_side(tmp_path, played, start, words):
    whole, cut = run(trials("f " * 10)), stored_run(tmp_path / "cut", played, **start)
    for found in (gate(whole, cut, *BOTH), gate(cut, whole, *BOTH)):
        assert all(words in why for why in found.fail_on.values())
        assert found.warnings == found.too_little


def test_shards_pass_together_or_each_against_its_like(tmp_path):
    one, two, three = (
        stored_run(tmp_path / str(index), trials("f", spec=str(index)), flags={"shard": (index, 3)})
        for index in (1, 2, 3)
    )
    whole = side(run(one.trials + two.trials + three.trials))
    assert evaluate_gate(whole, side(one, two, three), BOTH).too_little == []
    assert evaluate_gate(whole, side(one, two, three), BOTH).after.run == "1, 2, 3"
    assert gate(two, two).too_little == []
    assert evaluate_gate(side(one, three), side(one, three), BOTH).too_little == [
        "the earlier run lacks 1 shard: 2/3",
        "the later run lacks 1 shard: 2/3",
    ]


def test_a_check_or_metric_that_is_no_longer_measured_is_worse():
    found = gate(checked("f f", one=1, two=1), checked("f f", one=1), *BOTH)
    assert found.fail_on == {
        "regressed": None,
        "worse": "check `two` of spec s is no longer measured for a",
    }
    assert "`size` of spec s is no longer" in why_worse(measured([[1, 1]]), measured([[None]]))
    elsewhere = measured([[1]], spec="t")
    assert "of spec s" in why_worse(measured([[1]]) + elsewhere, trials("p") + elsewhere)
    assert not why_worse(checked("f f", one=1), checked("f f", one=1, two=0.9))


def test_what_few_trials_measured_may_be_missing_unless_the_spec_was_edited(tmp_path):
    before = stored_run(tmp_path / "old", measured([[1], [None]]))
    assert not why_worse(before, stored_run(tmp_path / "same", trials("p p")))
    assert why_worse(before, stored_run(tmp_path / "new", trials("p p"), specs={"s": {"a": 1}}))


def test_a_metric_that_an_edit_turns_off_in_one_case_is_worse(tmp_path):
    before = stored_run(tmp_path / "old", measured([[0], [0]]))
    later = measured([[0]]) + measured([[], [None]], skipped=True)
    edited = stored_run(tmp_path / "new", later, specs={"s": {"a": 1}})
    assert why_worse(before, edited) == "metric `size` is no longer measured in case s / 1"
    assert not why_worse(before, stored_run(tmp_path / "same", later))
    assert not why_worse(stored_run(tmp_path / "off", later), edited)


def test_the_metric_of_a_case_that_erred_is_not_lost(tmp_path):
    before = stored_run(tmp_path / "old", measured([[1]]) + trials("- p p p p"))
    after = stored_run(tmp_path / "new", trials("e p p p p"), specs={"s": {"a": 1}})
    assert not why_worse(before, after)


def test_leaving_nothing_to_measure_is_worse_and_a_metric_that_is_off_is_not():
    before = measured([[1]] * 9)
    assert why_worse(before, measured([[1]] + [[None]] * 8)) == (
        "the share of trials with a value for `size` of a fell beyond noise"
    )
    assert not why_worse(before, measured([[]] + [[None]] * 8, skipped=True) + measured([[1]]))


def test_a_gate_names_three_reasons_and_counts_the_rest():
    why = why_worse(checked("f " * 8, a=1, b=1, c=1, d=1), checked("f " * 8, a=0, b=0, c=0, d=0))
    assert why.endswith("check `b` of a fell beyond noise; and 2 more")


def test_agents_are_compared_with_a_baseline_as_on_the_leaderboard():
    plain = trials("pp pp pf pp pp")
    others = trials("ff ff ff ff ff", agent="b") + trials("pp pp pp pp pf", agent="c")
    runs = [run(plain + others)]
    found = evaluate_gate(Side(runs, plain), Side(runs, others), ["worse"], is_baseline=True)
    assert found.fail_on == {"worse": "the pass rate of b fell beyond noise"}
    assert (found.difference, found.pass_rate, found.paired) == (None, None, 10)
    gaps = {row.agent: row.against_baseline for row in leaderboard(plain + others, "a").agents}
    assert [(each.difference_interval, each.p_value) for each in found.agents] == [
        (gaps[agent].difference_interval, gaps[agent].p_value) for agent in "bc"
    ]


def test_the_change_of_an_agent_is_over_its_paired_cases():
    def costing(dollars):
        return {"usage": {"agent": Usage(1, cost_usd=dollars)}}

    before = trials("pp pf", **costing(1)) + trials("- - p", **costing(100))
    (change,) = gate(before, trials("pf ff", **costing(2))).agents
    assert (change.cases, change.before.pass_rate, change.difference) == (2, 0.75, approx(-0.5))
    assert (change.before.per_trial.cost_usd, change.after.per_trial.cost_usd) == (1, 2)


def test_a_lone_agent_is_held_against_the_one_that_replaces_it():
    found = gate(trials("p " * 6), trials("f " * 6, agent="b"))
    unknown = TrialAverages(tokens=None, cost_usd=None, seconds=0)
    (change,) = found.agents
    assert change.before == AgentSide(agent="a", pass_rate=1, per_trial=unknown)
    assert change.after == AgentSide(agent="b", pass_rate=0, per_trial=unknown)
    assert (change.difference, change.p_value, change.beyond_noise) == (-1, 2 / 64, True)
    assert change.difference_interval == found.difference_interval == (-1, approx(-1 / 3))
    assert found.differences == [ConfigurationDifference("agents", "a", "b")]
    assert not is_met("regressed", trials("p"), trials("p", agent="b"))


def test_small_losses_of_several_agents_are_worse_together():
    before = trials("p " * 6) + trials("p " * 6, agent="b")
    after = trials("f f f p p p") + trials("p p p f f f", agent="b")
    assert why_worse(before, after) == "the pass rate of all agents together fell beyond noise"


def test_a_small_gain_is_never_worse():
    assert not is_met("worse", trials("ff " * 6), trials("pf " * 6))


def test_each_condition_minds_only_its_own_kind_of_loss():
    assert not is_met("regressed", trials("pppf " * 6), trials("ffff " * 6))
    assert not is_met("worse", trials("p"), trials("f"))


@pytest.mark.parametrize(
    ("after", "now"), [("ppfe", "fails 1 of 3"), ("ei", "has only errors"), ("i", "has no result")]
)
def test_a_broken_case_says_what_became_of_it(after, now):
    steady = trials("p", agent="b")
    found = gate(trials("p") + steady, trials(after) + steady)
    assert found.broken == [BrokenCase(spec="s", case="0", agent="a", now=now)]


def test_a_spec_that_was_left_out_as_unchanged_is_not_missing(tmp_path):
    before = run(trials("p") + trials("p", spec="t"))
    after = stored_run(tmp_path, trials("p"), flags={"changed": "main"}, unchanged=["t"])
    found = gate(before, after, "regressed")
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
    assert bool(why_worse(before, after)) is stops


@pytest.mark.parametrize(
    ("before", "after", "stops"),
    [("e e", "p p", False), ("f f", "", False), ("p f", "", True), ("f f", "e e", True)],
)
def test_a_pull_request_may_mend_a_broken_spec_or_remove_one_that_never_passed(
    tmp_path, before, after, stops
):
    steady = trials("p", spec="t")
    played = trials(after) + steady
    changed = stored_run(tmp_path, played, flags={"changed": "main"})
    assert bool(why_worse(trials(before) + steady, changed)) is stops
    assert why_worse(trials(before) + steady, played)


@pytest.mark.parametrize("cases", ["pppp", "p " * 6])
def test_a_metric_that_a_broken_agent_improves_does_not_hide_its_collapse(cases):
    def played(letters, length):
        result = metric_result(length, better="lower", scale="number")
        return trials(letters, metric_results=[result])

    found = gate(played(cases, 200), played(cases.replace("p", "f"), 0), "worse")
    assert found.fail_on["worse"] == "the pass rate of a fell beyond noise"
    assert [each.too_few_trials for each in found.metrics.values()] == [True]


def test_a_check_that_an_edit_turns_off_in_one_case_is_worse(tmp_path):
    applied = check_result()
    before = stored_run(tmp_path / "old", trials("p p", checks=[applied]))
    later = trials("p", checks=[applied]) + trials("- p", checks=[replace(applied, skipped=True)])
    after = stored_run(tmp_path / "new", later, specs={"s": {"a": 1}})
    assert gate(before, after).no_longer_measured == [
        "check `it` is no longer measured in case s / 1"
    ]
