"""The order of checks, and what becomes of a verdict. Plug-ins supply the odd verdicts."""

from dataclasses import replace

import anyio
import pytest
from checking import VARS, effect_of, evidence, load_check, load_test

from vercel_eval.checks.evaluation import (
    NoVerdict,
    evaluate,
    in_running_order,
    not_applied,
    require_a_score,
)
from vercel_eval.checks.kinds.base import Needs
from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.checks.protocol import Verdict
from vercel_eval.errors import Fault, Refusal
from vercel_eval.plugins import _installed
from vercel_eval.records.types.trial_files import Intervention
from vercel_eval.records.types.trials import CheckResult

SCRIPTED = "{weight: 3, custom: {use: scripted, with: {read: s}}}"


async def scripted(check, found):
    """A plug-in that returns or raises what the test has put in the state that it names."""
    outcome = found.after[check.options["with"]["read"]]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


@pytest.fixture(autouse=True)
def install_the_plugins(tmp_path, monkeypatch):
    package = tmp_path / "scripted-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: scripted\nVersion: 1\n")
    entry_points = [f"{name} = {__name__}:{name}" for name in ("scripted", "meddling")]
    (package / "entry_points.txt").write_text("\n".join(["[vercel_eval.checks]", *entry_points]))
    monkeypatch.syspath_prepend(tmp_path)
    _installed.cache_clear()
    yield
    _installed.cache_clear()


def evaluated(check, outcome):
    return anyio.run(evaluate, check, evidence(after={"s": outcome}), "verify")


def test_checks_that_may_change_a_sandbox_go_last_and_keep_their_order():
    written = {
        "z grader": "command: {run: ls, sandbox: agent}",
        "y response": "response: {equals: hi}",
        "x plug-in": SCRIPTED,
        "w state": "state: {of: s, unchanged: true}",
        "v calls": "calls: {at_most: 1}",
    }
    checks = [replace(load_check(text), name=name) for name, text in written.items()]
    names = [check.name for check in in_running_order(checks)]
    assert names == ["y response", "w state", "v calls", "z grader", "x plug-in"]


@pytest.mark.parametrize(
    ("verdict", "passed", "score"),
    [
        (Verdict(True, "7"), True, 1),
        (Verdict(False, "7"), False, 0),
        (Verdict(False, "7", 0.25), False, 0.25),
        (Verdict(True, "7", 0), True, 0),
        (Verdict(1, 7, log="the log"), True, 1),
    ],
)
def test_a_verdict_becomes_a_result(verdict, passed, score):
    check = load_check(SCRIPTED)
    result, log, _ = evaluated(check, verdict)
    assert log == verdict.log
    assert (type(result.passed), type(result.score)) == (bool, float)
    assert result == CheckResult(
        name="it",
        kind="custom",
        phase="verify",
        passed=passed,
        score=score,
        weight=3,
        detail="7",
        at=check.at,
    )


@pytest.mark.parametrize(
    ("outcome", "words", "raw"),
    [
        (Verdict(True, "", 1.01), "a score of 1.01", ""),
        (Verdict(False, "", -0.01), "a score of -0.01", ""),
        (Verdict(True, "", float("nan")), "a score of nan", ""),
        (KeyError("x"), "check `it`: KeyError", ""),
        (ExceptionGroup("", [Fault("no reply", raw="???")]), "check `it`: no reply", "???"),
    ],
)
def test_a_check_that_breaks_gives_no_verdict(outcome, words, raw):
    check = load_check(SCRIPTED)
    with pytest.raises(NoVerdict, match=words) as caught:
        evaluated(check, outcome)
    assert (caught.value.check, caught.value.at, caught.value.raw) == ("it", check.at, raw)


def test_half_of_a_surrogate_pair_is_spelled_out_in_the_detail():
    result, _, _ = evaluated(load_check(SCRIPTED), Verdict(False, "found \ud800"))
    assert result.detail == r"found \ud800"


def only_when(condition, weight=3):
    return replace(load_check(SCRIPTED), when=f"{{{{ {condition} }}}}", weight=weight)


def test_a_check_that_is_off_is_skipped_and_has_no_weight():
    failing = Verdict(False, "no")
    on, _, _ = evaluated(only_when("two == 2"), failing)
    off, _, _ = evaluated(only_when("two == 3"), failing)
    assert (on.passed, on.weight) == (False, 3)
    assert (off.passed, off.weight, off.skipped) == (True, 0, True)
    assert "`when` is false" in off.detail
    assert SkippedCheck().is_guard


def test_a_condition_that_breaks_gives_no_verdict():
    with pytest.raises(NoVerdict, match=r"check `it`: .*nope"):
        evaluated(only_when("nope.deeper"), Verdict(True, "yes"))


def test_a_score_needs_a_check_with_weight_that_is_on():
    off, weightless = only_when("two == 3"), only_when("two == 2", weight=0)
    require_a_score([off, only_when("two == 2")], VARS)
    with pytest.raises(NoVerdict, match="there is no score") as caught:
        require_a_score([off, replace(weightless, name="other")], VARS)
    assert caught.value.check == "it"


FAILED = {"kind": "custom", "passed": False, "score": 0, "weight": 3, "no_evidence": True}
SKIPPED = {"kind": SkippedCheck.key, "passed": True, "score": 1, "weight": 0, "skipped": True}


@pytest.mark.parametrize(
    ("condition", "skip", "outcome"),
    [("two == 2", False, FAILED), ("two == 2", True, SKIPPED), ("two == 3", False, SKIPPED)],
)
def test_a_check_whose_moment_never_came(condition, skip, outcome):
    check = only_when(condition)
    assert not_applied(check, VARS, "too late", skip=skip) == CheckResult(
        name="it", phase="grade", detail="too late", at=check.at, **outcome
    )


def test_a_plugin_may_need_anything_and_is_no_guard():
    test = load_test("custom", "use: scripted")
    assert test.needs == Needs(live_sandboxes=True, all_vars=True)
    assert not test.is_guard


async def meddling(check, found):
    """A plug-in that reports each reading, and takes it away."""
    readings = (found.before, found.after, found.planned, *found.interventions[0])
    return Verdict(True, "".join(each["s"].pop() for each in readings))


def test_a_plugin_gets_its_own_copy_of_each_reading():
    shared = {"s": ["x"]}
    found = evidence(before=shared, after=shared, planned=shared)
    found = replace(found, interventions=[Intervention(shared, shared)])
    result, _, _ = anyio.run(evaluate, load_check("custom: {use: meddling}"), found, "grade")
    assert (result.detail, shared) == ("xxxxx", {"s": ["x"]})


def test_a_plugin_must_be_installed():
    load_test("custom", "use: scripted").check_usable()
    with pytest.raises(Refusal, match="there is no check `other`"):
        load_test("custom", "use: other").check_usable()


def test_only_another_plugin_is_new_access():
    test = load_test("custom", "use: scripted")
    assert test.new_access(load_test("custom", "use: scripted, with: {a: 1}")) is None
    for earlier in (None, load_test("custom", "use: other"), load_test("calls", "at_most: 1")):
        assert test.new_access(earlier).assessment.effect == "widened"
    assert effect_of("custom", "use: one", "use: other", "use") == "unproven"
