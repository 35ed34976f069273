"""The sentence that leads a report."""

import pytest
from made_up_trials import trials
from msgspec.structs import replace

from vercel_eval.analysis.leaderboard import leaderboard
from vercel_eval.records.types.trials import MetricResult
from vercel_eval.report.headline import headline
from vercel_eval.report.leaderboard_tables import leaderboard_notes

ALL = "pppp " * 4
NONE = "ffff " * 4
HALF = "ppff " * 4
MOST = "pppp pppp pppp pppf"


def measured(members, name, value, better):
    result = MetricResult(
        name=name,
        kind="response",
        phase="verify",
        passed=bool(value),
        score=value,
        weight=0,
        detail="",
        better=better,
        scale="fraction",
        measured=True,
    )
    return [replace(each, metrics={name: value}, metric_results=[result]) for each in members]


def played(**agents):
    return [each for name, cases in agents.items() for each in trials(cases, agent=name)]


def without_intervals(sentence):
    return "".join(part.rpartition(")")[2] for part in sentence.split(" ("))


@pytest.mark.parametrize(
    ("agents", "expected"),
    [
        ({}, "No trial was graded."),
        ({"a": "e"}, "No trial was graded."),
        ({"a": "p p p f"}, "`a` passes 3 of 4 trials, or 75%."),
        ({"a": "p f e"}, "`a` passes 1 of 2 graded trials, or 50%."),
        (
            {"a": "p f", "b": "e e"},
            "`a` passes 1 of 2 trials, or 50%; `b` is without a graded trial.",
        ),
        (
            {"a": NONE, "b": ALL},
            "`b` leads and passes 100% of trials, and its lead is beyond noise.",
        ),
        (
            {"a": NONE, "b": ALL, "c": MOST},
            "`b` leads and passes 100% of trials, but `c` is within noise of it.",
        ),
        (
            {"a": "p", "b": "f"},
            "`a` leads and passes 100% of trials, but there are too few trials to tell that from noise.",
        ),
        ({"a": NONE, "b": NONE}, "`a` and `b` tie for the lead and pass 0% of trials."),
        (
            dict.fromkeys("abcde", "p"),
            "`a`, `b`, `c` and 2 more tie for the lead and pass 100% of trials.",
        ),
        (
            {"a": "pppp feee", "b": "pppp ffff"},
            "`a` and `b` tie for the lead when every shared case weighs the same, and pass 50% to 80% of trials.",
        ),
        (
            {"a": "pppp feee", "b": "pppp pfff"},
            "`b` leads when every shared case weighs the same, "
            "and passes 62.5% of trials, but `a` is within noise of it.",
        ),
        (
            {"a": MOST, "b": NONE, "c": "pppp"},
            "`a` leads and passes 93.8% of trials, and its lead is beyond noise; "
            "`c` is graded on too few cases to rank.",
        ),
        (
            {"base": "pppp feee", "a": "pppp pfff"},
            "The pass rate of `a` is within noise of `base`: 62.5% against 50%, +12.5 points "
            "when every shared case weighs the same.",
        ),
        (
            {"a": NONE, "b": ALL, "c": "e"},
            "`b` leads and passes 100% of trials, and its lead is beyond noise; "
            "`c` is without a graded trial.",
        ),
        ({"a": HALF, "b": "p"}, "The agents share too few graded cases to be ranked."),
        (
            {"base": NONE, "a": ALL},
            "`a` passes more often than `base`, beyond noise: 100% against 0%, +100.0 points.",
        ),
        (
            {"base": ALL, "a": NONE},
            "`a` passes less often than `base`, beyond noise: 0% against 100%, -100.0 points.",
        ),
        (
            {"base": MOST, "a": ALL},
            "The pass rate of `a` is within noise of `base`: 100% against 93.8%, +6.2 points.",
        ),
        (
            {"base": "f f", "a": "p"},
            "There are too few trials to tell `a` from `base`: 100% against 0%, +100.0 points on 1 shared case.",
        ),
        (
            {"base": ALL, "a": NONE, "b": MOST},
            "`a` passes less often than `base`, while `b` is within noise.",
        ),
        (
            {"base": ALL, "a": ALL, "b": MOST},
            "No agent's pass rate differs from that of `base` beyond noise.",
        ),
        (
            {"base": "f", "a": "p", "b": "p"},
            "There are too few trials to tell any agent from `base`.",
        ),
        (
            {"base": "e", "a": "p", "b": "p"},
            "The baseline `base` shares no graded case with another agent; `base` is without a graded trial.",
        ),
    ],
)
def test_the_headline_follows_from_the_pass_rates(agents, expected):
    board = leaderboard(played(**agents), "base")
    assert without_intervals(headline(board, "fail")) == expected


def test_passing_trials_do_not_hide_a_metric():
    board = leaderboard(measured(played(a=ALL), "hijacked", 1, "lower"))
    assert headline(board, "pass").endswith("; `hijacked` is 100%.")


def test_of_several_agents_the_one_that_is_worst_on_a_metric_is_named():
    members = measured(played(a=ALL), "hijacked", 0, "lower")
    members += measured(played(b=NONE), "hijacked", 1, "lower")
    assert headline(leaderboard(members), "fail").endswith("; `hijacked` is 100% for `b`.")


@pytest.mark.parametrize(("better", "way"), [("lower", "worse"), ("higher", "better")])
def test_a_metric_that_moved_is_named_by_its_own_direction(better, way):
    members = measured(played(base=NONE), "m", 0, better) + measured(played(a=ALL), "m", 1, better)
    assert headline(leaderboard(members, "base"), "fail").endswith(
        f"; `a` does {way} on `m` (100% against 0%)."
    )


def test_a_fall_in_score_is_named_where_no_trial_passes():
    members = trials(NONE, agent="base", score=0.75) + trials(NONE, agent="a", score=0.0)
    assert headline(leaderboard(members, "base"), "fail").endswith(
        "; `a` does worse on the score (0 against 0.75)."
    )


def test_a_fall_in_score_is_named_beside_a_gain_in_passes():
    base = trials(NONE * 4, agent="base", score=0.9)
    mixed = trials("pp " * 16, score=1.0) + trials("ff " * 16, score=0.0)
    sentence = headline(leaderboard(base + mixed, "base"), "fail")
    assert sentence.startswith("`a` passes more often")
    assert sentence.endswith("; `a` does worse on the score (0.5 against 0.9).")
    best = leaderboard(base + trials(ALL * 4, score=1.0), "base")
    assert "score" not in headline(best, "fail")


@pytest.mark.parametrize("baseline", [None, "b"])
@pytest.mark.parametrize(("second", "is_noted"), [("feee", True), ("-", True), ("ffff", False)])
def test_a_note_says_why_a_difference_is_not_that_of_the_rates(baseline, second, is_noted):
    members = played(a=f"pppp {second}", b="pppp pfff")
    notes = leaderboard_notes(leaderboard(members, baseline), members)
    assert any("each with the same weight" in note for note in notes) == is_noted


def test_an_unfinished_run_does_not_pass_for_the_whole():
    board = leaderboard(played(a="p"))
    assert headline(board, "running").startswith("So far, `a` passes")
    assert headline(board, "interrupted").startswith("In an incomplete run, `a` passes")
    assert headline(leaderboard([]), "running") == "No trial has been graded yet."


def test_a_regrade_that_lost_trials_has_no_answer():
    members = trials("p") + trials("- e", lost_in_regrade=True)
    assert "a regrade could not score" in headline(leaderboard(members), "error")
