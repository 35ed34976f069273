"""The leaderboard and the findings, against figures worked out by hand."""

import pytest
from made_up_trials import check_result, measured, trial, trials
from pytest import approx

from vercel_eval.analysis.findings import CaseOutcome, findings
from vercel_eval.analysis.intervals import interval
from vercel_eval.analysis.leaderboard import (
    BreakdownRow,
    LeaderboardRow,
    PassCounts,
    TrialAverages,
    leaderboard,
    trial_averages,
)
from vercel_eval.analysis.statistics import PassAtK
from vercel_eval.checks.verdict import breakage_result
from vercel_eval.errors import Location
from vercel_eval.records.types.trials import Failure, PhaseResult
from vercel_eval.records.types.usage import Usage


def board_of(baseline=None, **agents):
    played = [each for name, cases in agents.items() for each in trials(cases, agent=name)]
    return leaderboard(played, baseline)


def ranks(**agents):
    return [(row.agent, row.rank) for row in board_of(**agents).agents]


def test_tied_agents_share_a_rank_and_none_of_them_alone_is_best():
    board = board_of(broken="e", low="f f p", high="p p f", level="p f p")
    assert [(row.agent, row.rank, row.tied) for row in board.agents] == [
        ("high", 1, True),
        ("level", 1, True),
        ("low", 3, False),
        ("broken", None, False),
    ]
    assert (board.best, board.cases, board.baseline) == (["high", "level"], 3, None)


def test_rounding_breaks_no_tie():
    tenths = ["p" * passes + "f" * (10 - passes) for passes in range(4)]
    assert ranks(a=f"{tenths[1]} {tenths[2]}", b=f"{tenths[3]} {tenths[0]}") == [("a", 1), ("b", 1)]


def test_every_case_weighs_the_same_in_a_rank():
    assert ranks(a="pppf f", b="pf pf") == [("b", 1), ("a", 2)]


def test_an_agent_with_few_of_the_cases_has_no_rank_and_changes_no_other():
    assert ranks(lost="e", easy="p p p", low="p p p f f", high="p p f p p") == [
        ("high", 1),
        ("low", 2),
        ("easy", None),
        ("lost", None),
    ]
    apart = board_of(a="p", b="- p")
    assert (apart.best, apart.agents[1].against_best) == ([], None)


def test_skipping_a_hard_case_gains_nothing():
    assert ranks(skips="p p p p e", tries="p p p p f") == [("skips", 1), ("tries", 1)]
    assert ranks(low="p p f f f", skips="p f f f e", high="p p f f p") == [
        ("high", 1),
        ("low", 2),
        ("skips", 3),
    ]


def test_an_agent_that_a_regrade_could_not_score_is_not_compared():
    biased = trials("p p", agent="b", lost_in_regrade=True)
    board = leaderboard(biased + trials("p f"), "a")
    assert [(row.rank, row.against_baseline) for row in board.agents] == [(1, None), (None, None)]
    assert board.by_spec[0].agents["b"].interval is None


def test_the_best_was_picked_from_all_pairs_and_the_baseline_was_not():
    board = board_of("a", a="p " * 8, b="f " * 8, c="f " * 7 + "p", d="p " * 8)
    worst = board.agents[-1]
    assert (worst.agent, board.baseline, board.agents[0].against_baseline) == ("b", "a", None)
    assert worst.against_baseline.p_value == approx(2 / 256)
    assert worst.against_best.p_value == approx(2 / 256 * (1 + 3))  # b, c and d make three pairs
    assert board_of("absent", a="p").baseline is None


@pytest.mark.parametrize(("last_score", "measures"), [(0, 1), (0.5, 2)])
def test_a_score_is_a_comparison_of_its_own_unless_it_repeats_the_verdict(last_score, measures):
    played = trials("p " * 8, score=1) + trials("f " * 8, agent="b", score=0)
    played += trials("f " * 8, agent="c", score=last_score)
    assert leaderboard(played).agents[1].against_best.p_value == approx(2 / 256 * (1 + measures))


def test_the_score_and_each_metric_have_a_gap():
    played = measured([[10], [20]] * 3) + measured([[7], [17]] * 3, agent="b")
    for each in played:
        each.score, each.tags = 0.5, ["easy"]
    board = leaderboard(played, "a")
    gap = board.agents[1].against_baseline
    size = gap.metrics["size"]
    assert (gap.difference, gap.score.before, board.metrics) == (0, 0.5, ["size"])
    assert (size.before, size.after, size.difference) == (15, 12, approx(-3))
    assert (size.difference_interval[1], size.beyond_noise) == (approx(-1), True)
    assert board.by_tag[0].agents["b"].metrics == board.agents[1].metrics
    assert board.agents[1].metrics["size"].mean == 12
    assert leaderboard(measured([[None]], skipped=True)).metrics == []


def test_time_is_the_agents_own_also_in_the_runs_of_earlier_releases():
    def phases(status):
        return [PhaseResult("build", "ok", 60), PhaseResult("run", status, 4)]

    played = [
        trial("p", seconds=70, phases=phases("ok"), agent_seconds=1),
        trial("p", seconds=70, phases=phases("ok")),
        trial("e", seconds=70, phases=phases("skipped")),
    ]
    assert trial_averages(played).seconds == 2.5


def test_the_total_cost_is_the_agents_own():
    usage = {"agent": Usage(1, cost_usd=0.5), "judge": Usage(7, cost_usd=9)}
    played = trials("ppe", usage=usage) + trials("f", agent="plan") + trials("f", agent="b")
    assert [row.total_cost_usd for row in leaderboard(played).agents] == [1.5, 0, None]


def test_pass_hat_k_is_over_the_cases_that_have_k_graded_trials():
    board = leaderboard(trials("ppp ppf fff ppp eee ppe") + trials("pe", agent="b"))
    assert board.k == 3
    assert [each.over_repeats for each in board.agents] == [
        PassAtK(pass_at_k=0.75, pass_hat_k=0.5, cases=4, cases_left_out=2),
        None,
    ]


def test_an_agents_cost_is_its_own_and_is_never_guessed():
    usage = {"agent": Usage(30, 10, cost_usd=0.5), "judge": Usage(7, 7, cost_usd=9)}
    assert trial_averages(trials("pf", usage=usage, agent_seconds=2)) == TrialAverages(
        tokens=40, cost_usd=0.5, seconds=2
    )
    assert trial_averages(trials("p", usage={"agent": Usage(1, cost_usd=None)})).cost_usd is None
    assert trial_averages(trials("p")).cost_usd is None
    assert trial_averages(trials("p", agent="plan")) == TrialAverages(
        tokens=0, cost_usd=0, seconds=0
    )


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


def test_a_row_of_the_leaderboard_holds_each_figure():
    members = [
        trial("p", "0", score=1, agent_seconds=1),
        trial("f", "1", score=0.5, agent_seconds=5),
        trial("e", "2", seconds=6),
    ]
    assert leaderboard(members).agents == [
        LeaderboardRow(
            agent="a",
            rank=1,
            tied=False,
            cases=2,
            counts={"pass": 1, "fail": 1, "error": 1, "interrupted": 0},
            at_limit={},
            pass_rate=0.5,
            interval=interval([[1], [0]]),
            pass_rate_with_errors=1 / 3,
            mean_score=0.75,
            score_interval=interval([[1], [0.5]]),
            metrics={},
            over_repeats=PassAtK(pass_at_k=0.5, pass_hat_k=0.5, cases=2, cases_left_out=1),
            per_trial=TrialAverages(tokens=None, cost_usd=None, seconds=3),
            total_cost_usd=None,
            against_best=None,
            against_baseline=None,
        )
    ]


def test_a_trial_is_under_its_spec_and_each_of_its_tags():
    board = leaderboard(
        trials("ppf eei", spec="t", tags=["slow", "math"]) + trials("f", agent="b", tags=["math"])
    )
    of_a = PassCounts(passed=2, graded=3, errors=2, interval=interval([[1, 1, 0]]), metrics={})
    of_b = PassCounts(passed=0, graded=1, errors=0, interval=interval([[0]]), metrics={})
    assert board.by_spec == [
        BreakdownRow(name="s", agents={"b": of_b}),
        BreakdownRow(name="t", agents={"a": of_a}),
    ]
    assert board.by_tag == [
        BreakdownRow(name="math", agents={"a": of_a, "b": of_b}),
        BreakdownRow(name="slow", agents={"a": of_a}),
    ]


def test_errors_with_no_line_of_the_spec_are_alike_if_only_their_numbers_differ():
    messages = ["port 1 is shut", "no disk", "port 22 is shut"]
    found = findings([trial("e", failure=Failure("seed", message)) for message in messages])
    assert [(each.kind, each.what, each.trials) for each in found.causes] == [
        ("error", "seed: port N is shut", [0, 2]),
        ("error", "seed: no disk", [1]),
    ]


def test_each_failed_check_and_each_early_end_is_a_cause_of_its_own():
    died = breakage_result("db still works", "grade", "it died", Location("spec.yaml", 3))
    found = findings(
        [
            trial("f", checks=[check_result(0, name="lost"), died], agent_ended="slow\nvery\nslow"),
            trial("f", agent_ended="crashed"),
            trial("i", failure=Failure("run", "stopped")),
        ]
    )
    assert [(each.kind, each.what) for each in found.causes] == [
        ("check", "lost"),
        ("check", "db still works"),
        ("stopped", "slow"),
        ("stopped", "crashed"),
    ]


def test_an_unsolved_case_is_about_all_agents():
    assert findings(trials("f") + trials("f", agent="b")).unsolved == [
        CaseOutcome(spec="s", case="0", agent=None, passed=0, trials=[0, 1])
    ]


def test_every_agent_is_held_against_the_first():
    board = leaderboard(trials("p p") + trials("p f", agent="b") + trials("f f", agent="c"))
    assert [each.against_best.difference for each in board.agents[1:]] == [-0.5, -1]
