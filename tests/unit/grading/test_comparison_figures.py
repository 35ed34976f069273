"""Each figure of a comparison of two runs, against one worked out by hand."""

from fractions import Fraction

import pytest
from made_up_trials import run, trials
from pytest import approx

from vercel_eval.analysis import pairing
from vercel_eval.analysis.comparison import ComparedRun, ErroredTrial, compare_runs
from vercel_eval.analysis.pairing import Pair, Tally, Unpaired
from vercel_eval.records.types.results import SpecEntry


def compared(before, after):
    return compare_runs(run(trials(before), "old"), run(trials(after), "new"))


@pytest.mark.parametrize(
    ("before", "after", "difference", "differing", "p_value", "beyond_noise"),
    [
        ("p", "e", None, 0, None, None),
        ("p f", "p f", 0, 0, 1, False),
        ("p f", "f p", 0, 2, 1, False),
        ("f " * 5, "p " * 5, 1, 5, 2 / 32, False),
        ("f " * 6, "p " * 6, 1, 6, 2 / 64, True),
        ("p " * 8, "f " * 6 + "p p", -0.75, 6, 2 / 64, True),
        ("f" * 8 + " ffffffff" * 5, "pfffffff " * 6, 1 / 8, 6, 2 / 64, True),
        # The test takes as many trials from each side, which may show another change.
        ("fppp " * 6, "p " * 6, 0.25, 6, 2 / 64, True),
        ("fppp " * 6 + "p " * 2, "p " * 6 + "pffffffff " * 2, -5 / 144, 6, 2 / 64, False),
        ("fp " * 6 + "p " * 4, "p " * 6 + "pfff " * 4, 0, 6, 2 / 64, False),
        ("p " * 6, "pf " * 6, -0.5, 0, 1, False),
    ],
)
def test_the_difference_and_its_p(before, after, difference, differing, p_value, beyond_noise):
    found = compared(before, after)
    assert (found.difference, found.cases_differing) == (approx(difference), differing)
    assert (found.p_value, found.beyond_noise) == (p_value, beyond_noise)


def test_a_p_at_the_level_is_not_beyond_noise(monkeypatch):
    monkeypatch.setattr(pairing, "SIGNIFICANCE_LEVEL", 2 / 64)
    assert compared("f " * 6, "p " * 6).beyond_noise is False


def test_trials_are_taken_in_the_order_of_their_repeats():
    found = compare_runs(run(trials("p")), run(trials("pf")[::-1]))
    assert found.cases_differing == 0


def test_the_largest_changes_come_first():
    found = compared("pp pp ff ff pf", "pf ff pf pp pf")
    assert [pair.case for pair in found.regressed] == ["1", "0"]
    assert [pair.case for pair in found.improved] == ["3", "2"]


def test_one_agent_is_compared_with_another():
    before = run(trials("pppf p"), "old")
    found = compare_runs(before, run(trials("pff", agent="b"), "new"))
    assert found.before == ComparedRun(run="old", agents=["a"], pass_rate=0.75)
    assert found.after == ComparedRun(run="new", agents=["b"], pass_rate=1 / 3)
    tallies = {"before": Tally(passed=3, graded=4), "after": Tally(passed=1, graded=3)}
    assert found.regressed == [
        Pair(spec="s", case="0", agent="b", difference=1 / 3 - 0.75, **tallies)
    ]


def test_several_agents_are_paired_by_name_and_count_as_one_case():
    before = run(trials("p f") + trials("f f", agent="b"))
    after = run(trials("f p") + trials("p p", agent="b"))
    found = compare_runs(before, after)
    assert (found.paired, found.cases, found.cases_differing) == (4, 2, 1)
    assert found.warnings == []


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ("p", "-", "only before"),
        ("-", "p", "only after"),
        ("e", "i", "no graded trial in either run"),
        ("e", "f", "no graded trial before"),
        ("f", "e", "no graded trial after"),
    ],
)
def test_why_a_case_is_unpaired(before, after, reason):
    found = compared(before, after)
    assert found.unpaired == [Unpaired(spec="s", case="0", agent="a", reason=reason)]
    assert found.warnings == []


def test_errors_are_listed():
    found = compare_runs(run(trials("pe", failed_phase="seed")), run(trials("ei")))
    names = {"spec": "s", "case": "0", "agent": "a"}
    assert found.errors == [
        ErroredTrial(run="before", trial="0.2", phase="seed", **names),
        ErroredTrial(run="after", trial="0.1", phase=None, **names),
    ]


def with_spec(name, digest):
    return {"members": [], "specs": [SpecEntry(name=name, digest=digest)]}


def played(members, name="run", status="pass"):
    return {"members": members, "name": name, "status": status}


TWO_AGENTS = played(trials("p") + trials("p", agent="b"))


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (with_spec("s", "1"), with_spec("s", "1"), []),
        (with_spec("s", "1"), with_spec("t", "2"), []),
        (with_spec("s", "1"), with_spec("s", "2"), ["spec `s` differs"]),
        (
            played([], "x", "running"),
            played([], "y", "interrupted"),
            ["run x has not", "run y has not"],
        ),
        (TWO_AGENTS, played(trials("p")), []),
        (played(trials("p")), played(trials("p", agent="c")), []),
        (TWO_AGENTS, played(trials("p", agent="c")), ["share no agent"]),
        (played(trials("p", agent="c"), "x", "running"), TWO_AGENTS, ["run x", "share no agent"]),
        (played(trials("p"), "x", "running"), played(trials("pp")), ["run x", "1 graded trial,"]),
    ],
)
def test_warnings(before, after, words):
    warnings = compare_runs(run(**before), run(**after)).warnings
    assert len(warnings) == len(words)
    assert all(word in warning for word, warning in zip(words, warnings, strict=True))


@pytest.mark.parametrize(
    ("before", "after", "disagrees"),
    [
        ("ppp p", "p pp", False),
        ("fff f", "p pp", False),
        ("fff f", "f fp", True),
        ("pfff", "p", True),
    ],
)
def test_a_warning_says_when_the_tested_trials_tell_another_story(before, after, disagrees):
    (warning,) = compared(before, after).warnings
    assert "leaves out 3 graded trials" in warning
    assert ("do not show this difference" in warning) is disagrees


@pytest.mark.parametrize(
    ("differences", "p_value"),
    [
        ("0", 1),
        ("1 1 1", 2 / 8),
        ("1/2 1/3 -1/6", 4 / 8),
        ("1/3 1/3 1/3 -1 1/2", 26 / 32),
        ("-2 -2 -2 -1 -1 1", 8 / 64),
    ],
)
def test_the_exact_p_and_the_sampled_one(differences, p_value, monkeypatch):
    terms = [Fraction(each) for each in differences.split()]
    assert pairing.sign_flip_test(terms) == p_value
    monkeypatch.setattr(pairing, "_MAX_STEPS", 0)
    sampled = pairing.sign_flip_test(terms)
    assert sampled == approx(p_value, abs=0.01)
    assert sampled == pairing.sign_flip_test(terms)


@pytest.mark.parametrize(("differences", "p_value"), [([1] * 60, 1 / 20_000), ([1, -1] * 30, 1)])
def test_a_sampled_p_counts_the_observed_signs_as_a_draw(differences, p_value, monkeypatch):
    monkeypatch.setattr(pairing, "_MAX_STEPS", 100)
    assert pairing.sign_flip_test([Fraction(each) for each in differences]) == p_value


# Three equal differences take 1 + 2 + 3 steps. The sampled p is pinned, so that two runs compare
# the same in every version.
@pytest.mark.parametrize(("max_steps", "p_value"), [(6, 0.25), (5, 0.24785)])
def test_signs_are_sampled_only_beyond_the_limit(max_steps, p_value, monkeypatch):
    monkeypatch.setattr(pairing, "_MAX_STEPS", max_steps)
    assert pairing.sign_flip_test([Fraction(1)] * 3) == p_value


def test_rounding_never_takes_p_above_1():
    assert pairing.sign_flip_test([Fraction(1), Fraction(-1)] * 29) == 1
