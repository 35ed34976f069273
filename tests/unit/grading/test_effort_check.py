from dataclasses import replace

import anyio
import pytest
from checking import (
    conversation,
    effect_of,
    evidence,
    load_test,
    mean_the_same,
    refusal,
    verdict_of,
)

from vercel_eval.checks.kinds.effort import EffortCheck
from vercel_eval.errors import Fault
from vercel_eval.records.types.transcript import Call, Transcript
from vercel_eval.records.types.usage import Usage


def by_a_model(*usages):
    """One failed call for each usage, and then an answer. A judge has cost far more."""
    transcript = Transcript("model:x")
    transcript.add_message("user", "Go.")
    for usage in usages:
        transcript.add_reply("", "x", usage)
        transcript.add_call(Call("a.b", {}))
    transcript.add_message("agent", "Done.")
    transcript.add_usage("judge", Usage(1000, 1000, 0, 9))
    return transcript


PRICED = by_a_model(Usage(10, 1, 5, 0.1), Usage(20, 2, 5, 0.2))


@pytest.mark.parametrize(
    ("name", "used", "less"),
    [("steps", 3, 2), ("tokens", 33, 32), ("cost", 0.3, 0.29), ("seconds", 1.5, 1.49)],
)
def test_a_limit_is_inclusive(name, used, less):
    found = evidence(PRICED, agent_seconds=1.5)
    assert verdict_of("effort", f"{name}: {used}", found).passed
    verdict = verdict_of("effort", f"{name}: {less}", found)
    assert not verdict.passed
    assert verdict.detail == f"expected {name} of at most {less}, found {used}"


def test_only_finished_minds_an_early_end():
    stopped = evidence(agent_ended="it crashed")
    assert verdict_of("effort", "finished: true", evidence()).passed
    assert verdict_of("effort", "steps: 0", stopped).passed
    verdict = verdict_of("effort", "finished: true", stopped)
    assert not verdict.passed and "it crashed" in verdict.detail


def test_a_limit_may_be_a_template():
    assert verdict_of("effort", "steps: '{{ two }}'", evidence(conversation("a", "b"))).passed
    assert not verdict_of("effort", "steps: '{{ two }}'", evidence(PRICED)).passed
    assert "`steps` must be a number" in refusal("effort", "steps: '{{ word }}'")


def test_a_plan_uses_no_model():
    assert verdict_of("effort", "tokens: 0, cost: 0", evidence(conversation("a"))).passed


@pytest.mark.parametrize(
    ("options", "transcript", "words"),
    [
        ("tokens: 99", Transcript("command"), "does not report its usage"),
        ("cost: 99", Transcript("command"), "does not report its usage"),
        ("cost: 0", by_a_model(Usage(1, 1, 0, None)), "price"),
        ("tokens: 99", by_a_model(Usage(1, 1), Usage()), "without its usage"),
        ("seconds: 0", PRICED, "did not record"),
    ],
)
def test_an_unknown_figure_gives_no_verdict(options, transcript, words):
    with pytest.raises(Fault, match=words):
        verdict_of("effort", options, evidence(transcript))


def test_a_known_excess_fails_whatever_else_is_unknown():
    found = evidence(by_a_model(Usage(5, 5, 0, None), Usage()))
    assert not verdict_of("effort", "tokens: 9, cost: 1", found).passed


def test_an_effort_check_only_forbids():
    assert load_test("effort", "finished: true").is_guard


def test_options_that_are_not_set_are_left_out():
    assert load_test("effort", "steps: 1").options() == {"steps": 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "tests nothing"),
        ("steps: many", "number"),
        ("cost: -1", "0"),
        ("steps: '{{ x }}'", "x"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    assert words in refusal("effort", options)


@pytest.mark.parametrize(
    ("old", "new", "option", "effect"),
    [
        ("steps: 1", "steps: 2", "steps", "weakened"),
        ("cost: 2", "cost: 0", "cost", "tightened"),
        ("steps: 0, cost: 1", "cost: 1", "steps", "weakened"),
        ("steps: 1", "steps: '{{ two }}'", "steps", "weakened"),
        ("steps: 1", "steps: 1, finished: true", "finished", "tightened"),
        ("steps: 1, finished: true", "steps: 1", "finished", "weakened"),
    ],
)
def test_diff_assesses_an_edit_to_an_option(old, new, option, effect):
    assert effect_of("effort", old, new, option) == effect


def test_the_spelling_of_a_limit_means_nothing():
    assert mean_the_same("effort", "cost: 1", "cost: 1.0")
    assert not mean_the_same("effort", "cost: 1", "cost: 2")


@pytest.mark.parametrize(
    ("options", "detail"),
    [("steps: 9", "steps 3"), ("finished: true, tokens: 99", "finished, tokens 33")],
)
def test_a_pass_gives_the_figures(options, detail):
    assert verdict_of("effort", options, evidence(PRICED)).detail == detail


@pytest.mark.parametrize("steps", ["few", -1])
def test_a_limit_that_a_trial_makes_unusable_gives_no_verdict(steps):
    test = EffortCheck(steps="{{ saved }}")
    with pytest.raises(Fault, match="a number from 0 up"):
        anyio.run(test.apply, None, replace(evidence(), scope={"saved": steps}))
