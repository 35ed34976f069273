"""Each figure of a comparison of two runs, against one worked out by hand."""

import pytest
from made_up_trials import gate, run, trials
from pytest import approx

from vercel_eval.analysis.comparison import ComparedRun, ErroredTrial
from vercel_eval.analysis.pairing import Pair, Tally, Unpaired
from vercel_eval.records.types.results import SpecEntry


def compared(before, after):
    return gate(run(trials(before), "old"), run(trials(after), "new"))


@pytest.mark.parametrize(
    ("before", "after", "difference", "differing", "p_value", "beyond_noise"),
    [
        ("p", "e", None, 0, None, None),
        ("p f", "p f", 0, 0, 1, False),
        ("p f", "f p", 0, 2, 1, False),
        ("f " * 5, "p " * 5, 1, 5, 2 / 32, False),
        ("f " * 6, "p " * 6, 1, 6, 2 / 64, True),
        ("p " * 8, "f " * 6 + "p p", -0.75, 6, 2 / 64, True),
        ("pppp", "ffff", -1, 1, 2 / 70, True),
        ("pp " * 3, "ff " * 3, -1, 3, 2 / 6**3, True),
        ("pp pf", "ff ff", -0.75, 2, 2 / 6 / 2, False),
        # Every trial counts, also where one side has more.
        ("ppp " * 3, "f " * 3, -1, 3, 2 / 4**3, True),
        ("p " * 6, "pf " * 6, -0.5, 6, 2 * (2 / 3) ** 6, False),
    ],
)
def test_the_difference_and_its_p(before, after, difference, differing, p_value, beyond_noise):
    found = compared(before, after)
    assert (found.difference, found.cases_differing) == (approx(difference), differing)
    assert (found.p_value, found.beyond_noise) == (approx(p_value), beyond_noise)


def test_the_largest_changes_come_first():
    found = compared("pp pp ff ff pf", "pf ff pf pp pf")
    assert [pair.case for pair in found.regressed] == ["1", "0"]
    assert [pair.case for pair in found.improved] == ["3", "2"]


def test_one_agent_is_compared_with_another():
    before = run(trials("pppf p"), "old")
    found = gate(before, run(trials("pff", agent="b"), "new"))
    assert found.before == ComparedRun(run="old", agents=["a"], pass_rate=0.75)
    assert found.after == ComparedRun(run="new", agents=["b"], pass_rate=1 / 3)
    tallies = {"before": Tally(passed=3, graded=4), "after": Tally(passed=1, graded=3)}
    assert found.regressed == [
        Pair(spec="s", case="0", agent="b", difference=1 / 3 - 0.75, **tallies)
    ]


def test_several_agents_are_paired_by_name_and_share_their_cases():
    before = run(trials("p f") + trials("f f", agent="b"))
    after = run(trials("f p") + trials("p p", agent="b"))
    found = gate(before, after)
    assert (found.paired, found.cases, found.cases_differing) == (4, 2, 2)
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
    found = gate(run(trials("pe", failed_phase="seed")), run(trials("ei")))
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
    ],
)
def test_runs_that_differ_get_warnings(before, after, words):
    warnings = gate(run(**before), run(**after)).warnings
    assert len(warnings) == len(words)
    assert all(word in warning for word, warning in zip(words, warnings, strict=True))
