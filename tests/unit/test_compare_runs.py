"""How two runs' cases are paired, the test over the pairs, and when their specs differ."""

from fractions import Fraction
from pathlib import Path

import pytest
import scipy  # loads `scipy.stats` on first use, and not in every worker
from msgspec.structs import replace
from pytest import approx

from vercel_eval.analysis import pairing
from vercel_eval.analysis.comparison import compare_runs
from vercel_eval.analysis.merge import merge
from vercel_eval.analysis.pairing import sign_flip_test
from vercel_eval.analysis.results import build_result
from vercel_eval.records.types.events import RunStart
from vercel_eval.records.types.results import SpecEntry
from vercel_eval.records.types.trials import TrialResult

STATUS = {"p": "pass", "f": "fail", "e": "error"}
# Two specs that differ only in a number's spelling, and either one as an older run records it.
SHORT = SpecEntry(name="s", digest="1.1", digest_without_spelling="same")
LONG = SpecEntry(name="s", digest="1.10", digest_without_spelling="same")
INEXACT = SpecEntry(name="s", digest="same")


def trials_of(agent, case, letters):
    return [
        TrialResult(
            id=f"s.{case}.{agent}.{repeat}",
            spec="s",
            case=case,
            agent=agent,
            repeat=repeat,
            dir="",
            status=STATUS[letter],
        )
        for repeat, letter in enumerate(letters, 1)
    ]


def result(**agents):
    """One case for each word, one trial for each letter."""
    trials = []
    for agent, words in agents.items():
        for case, word in enumerate(words.split()):
            trials += trials_of(agent, str(case), word)
    return build_result(RunStart(run="r", backend={}), Path(), "fail", trials)


def runs_of(*specs):
    return [replace(result(), run=spec.digest, specs=[spec]) for spec in specs]


@pytest.mark.parametrize(("up", "down"), [(0, 5), (0, 6), (3, 3), (2, 9), (230, 270)])
def test_single_trials_give_the_exact_sign_test(up, down):
    differences = [Fraction(1)] * up + [Fraction(-1)] * down + [Fraction(0)] * 4
    assert sign_flip_test(differences) == approx(scipy.stats.binomtest(up, up + down).pvalue)


def test_against_scipy_exact_and_sampled(monkeypatch):
    twelfths = [4, -3, 12, 6, 6, -4, 8, 0, 3]
    expected = scipy.stats.permutation_test(
        [twelfths], lambda x, axis: x.sum(axis), permutation_type="samples"
    ).pvalue
    differences = [Fraction(each, 12) for each in twelfths]
    assert sign_flip_test(differences) == approx(expected)
    monkeypatch.setattr(pairing, "_MAX_STEPS", 0)
    assert sign_flip_test(differences) == approx(expected, abs=0.01)


def test_lone_agents_are_paired_whatever_their_names():
    assert compare_runs(result(a="p " * 6), result(b="f " * 6)).p_value == 2 / 64


def test_several_agents_are_paired_by_name_and_a_case_counts_once():
    found = compare_runs(result(a="p p p", b="p p p", c="p"), result(a="f f f", b="f f f"))
    assert found.paired == 6
    assert found.cases == 3
    assert found.p_value == 2 / 8
    assert len(found.unpaired) == 1


def test_runs_with_nothing_to_pair():
    apart = compare_runs(result(a="p", b="p"), result(c="p"))
    assert apart.beyond_noise is None
    assert "share no agent" in apart.warnings[0]
    assert compare_runs(result(), result()).paired == 0


def test_an_unpaired_case_says_which_side_lacks_it():
    found = compare_runs(result(a="e p e p"), result(a="p e e"))
    assert [case.reason for case in found.unpaired] == [
        "no graded trial before",
        "no graded trial after",
        "no graded trial in either run",
        "only before",
    ]
    assert compare_runs(result(a="p"), result(a="p p")).unpaired[0].reason == "only after"


def test_more_repeats_alone_are_no_evidence():
    assert compare_runs(result(a="p " * 8), result(a="ppppf " * 8)).p_value == 1


def test_a_difference_is_beyond_noise_only_in_the_direction_that_was_tested():
    before = result(a="pf " * 8)
    against = compare_runs(before, result(a="ffpppp " * 8))
    along = compare_runs(before, result(a="ppppff " * 8))
    assert against.difference == along.difference > 0
    assert against.p_value == along.p_value < 0.05
    assert against.beyond_noise is False
    assert along.beyond_noise is True
    assert "leaves out 32 graded trials" in against.warnings[0]
    assert "leaves out 32 graded trials" in along.warnings[0]


def test_compare_tells_specs_apart_only_as_far_as_both_runs_can():
    assert compare_runs(*runs_of(INEXACT, LONG)).warnings == []
    assert "`s` differs" in compare_runs(*runs_of(SHORT, LONG)).warnings[0]


def test_merge_tells_specs_apart_although_a_third_matches_both():
    assert merge(runs_of(INEXACT, LONG)).warnings == []
    differing = merge(runs_of(SHORT, INEXACT, LONG))
    assert differing.warnings == ["The spec s differs between the runs."]
