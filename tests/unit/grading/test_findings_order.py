"""Reports show only the first findings, so their order decides what a reader learns."""

from made_up_trials import trial, trials

from vercel_eval.analysis.findings import findings
from vercel_eval.records.types.trials import Failure


def test_a_rare_error_comes_before_a_common_failure():
    failed = [trial("f", agent_ended="out of time")] * 3
    found = findings([*failed, trial("e", failure=Failure("seed", "no disk"))])
    assert [each.what for each in found.causes] == ["seed: no disk", "out of time"]


def test_the_agents_take_turns_among_the_flaky_cases():
    found = findings(trials("pf pf pf") + trials("pp pp pf", agent="b"))
    expected = [("a", "0"), ("b", "2"), ("a", "1"), ("a", "2")]
    assert [(each.agent, each.case) for each in found.flaky] == expected
