"""`compare`: how cases are paired, and the test over the pairs."""

import json
from fractions import Fraction

import pytest
from pytest import approx
from scipy import stats

from harness import grader, spec
from vercel_eval.records import comparison
from vercel_eval.records.comparison import compare_runs, sign_flip


def result(**agents):
    """One case for each word, one trial for each letter."""
    trials = [
        {"spec": "s", "case": str(case), "agent": agent, "repeat": n, "status": "pass" if letter == "p" else "fail"}
        for agent, words in agents.items()
        for case, word in enumerate(words.split())
        for n, letter in enumerate(word)
    ]
    return {"run": "r", "status": "fail", "specs": [], "trials": trials}


@pytest.mark.parametrize(("up", "down"), [(0, 5), (0, 6), (3, 3), (2, 9), (230, 270)])
def test_single_trials_give_the_exact_sign_test(up, down):
    differences = [Fraction(1)] * up + [Fraction(-1)] * down + [Fraction(0)] * 4
    assert sign_flip(differences) == approx(stats.binomtest(up, up + down).pvalue)


def test_against_scipy_exact_and_sampled(monkeypatch):
    twelfths = [4, -3, 12, 6, 6, -4, 8, 0, 3]
    expected = stats.permutation_test([twelfths], lambda x, axis: x.sum(axis), permutation_type="samples").pvalue
    differences = [Fraction(each, 12) for each in twelfths]
    assert sign_flip(differences) == approx(expected)
    monkeypatch.setattr(comparison, "_MAX_STEPS", 0)
    assert sign_flip(differences) == approx(expected, abs=0.01)


def test_how_agents_are_paired():
    assert compare_runs(result(a="p " * 6), result(b="f " * 6))["p_value"] == 2 / 64
    shared = compare_runs(result(a="p p p", b="p p p", c="p"), result(a="f f f", b="f f f"))
    assert (shared["paired"], shared["cases"], shared["p_value"], len(shared["unpaired"])) == (6, 3, 2 / 8, 1)
    apart = compare_runs(result(a="p", b="p"), result(c="p"))
    assert apart["beyond_noise"] is None and "share no agent" in apart["warnings"][0]
    assert compare_runs(result(), result())["paired"] == 0


def test_more_repeats_alone_are_no_evidence():
    assert compare_runs(result(a="p " * 8), result(a="ppppf " * 8))["p_value"] == 1


def test_a_difference_is_beyond_noise_only_in_the_direction_that_was_tested():
    against, along = (compare_runs(result(a="pf " * 8), result(a=word * 8)) for word in ("ffpppp ", "ppppff "))
    assert against["difference"] == along["difference"] > 0 and against["p_value"] == along["p_value"] < 0.05
    assert (against["beyond_noise"], along["beyond_noise"]) == (False, True)
    assert all("leaves out 32 graded trials" in found["warnings"][0] for found in (against, along))


def test_through_the_command(cli):
    def run(**cases):
        content = spec(
            cases=[{"id": id, "does": does} for id, does in cases.items()],
            seed=[{"run": ["test", "{{ does }}", "!=", "error"]}],
            checks=[grader(["test", "{{ does }}", "=", "pass"])],
        )
        return cli.run(content, "--keep=never").dir

    before = run(a="pass", b="fail", c="pass", d="pass", e="pass")
    after = run(a="fail", b="pass", c="error", e="fail", f="pass")
    found = json.loads(cli("compare", before, after, "--json").passed().stdout)
    listed = {
        key: "".join(row["case"] for row in found[key]) for key in ("regressed", "improved", "unpaired", "errors")
    }
    assert listed == {"regressed": "ae", "improved": "b", "unpaired": "cdf", "errors": "c"}
    assert (found["difference"], found["beyond_noise"]) == (approx(-1 / 3), False)
    text = cli("compare", before, after).passed().stdout
    for words in ("regressed (2)", "1/1 → 0/1", "`test` differs", "no graded trial after", "in seed", "within noise"):
        assert words in text
    assert "warning" not in cli("compare", before, before).passed().stdout
    assert cli("compare", before, "nope").code == 2
