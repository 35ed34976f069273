"""A run within the caps and quotas of a Vercel plan."""

import pytest

from harness import USE_SANDBOX, eventually, grader, spec, using_all, with_notes
from standin.account import PLANS
from targets import on

pytestmark = on("vercel")
HOBBY = PLANS["hobby"]


def refused(standin):
    return [call for call in standin.calls() if call["status"] == 429]


def with_room_for(standin, count):
    """The Hobby plan, with a cap that leaves out the sandboxes of earlier tests."""
    running = [each for each in standin.sandboxes() if each["status"] == "running"]
    return HOBBY | {"concurrent": len(running) + count, "vcpus_per_minute": 1000}


def test_a_wait_for_the_quota_is_explained_and_counts_against_no_deadline(anywhere, standin):
    standin.limits(vcpus_per_minute=2, minute=3)
    content = using_all({"agent": {}, "b": {}}, timeouts={"deploy": 2.5})
    ran = anywhere.run(content).passed()
    assert "vCPU allocation rate exceeded" in ran.stdout and "Hobby" in ran.stdout
    assert len(refused(standin)) == 1


def test_a_builders_wait_for_the_quota_counts_against_no_deadline(anywhere, standin):
    anywhere.own_cache()
    standin.faults({"match": "POST /v3", "do": "429", "retry_after": 6, "times": 1})
    images = {"a": {"copy": {"x": str(anywhere.write("x", "x"))}}}
    content = using_all({"agent": {"image": "a"}}, images=images, timeouts={"build": 5})
    anywhere.run(content).passed()


def test_a_long_wait_for_the_quota_is_no_error_and_can_be_interrupted(anywhere, standin):
    standin.faults({"match": "POST /v3", "do": "429", "retry_after": 600})
    run = anywhere.start(spec(plan=USE_SANDBOX))
    eventually(lambda: "waiting 600s as asked" in str(run.events()))
    run.process.terminate()
    assert run.finish().outcome == (143, "interrupted", "deploy")


def test_more_jobs_than_the_plan_has_room_for_take_turns(anywhere, standin):
    standin.limits(**with_room_for(standin, 10) | {"vcpus_per_minute": 20, "minute": 2})
    content = using_all({"agent": {}, "b": {}, "c": {}})
    ran = anywhere.run(content, "--trials=12", "--jobs=12").passed()
    assert refused(standin) and "Hobby" in ran.stdout


def test_the_default_of_jobs_fits_the_hobby_plan(anywhere, standin):
    standin.limits(**with_room_for(standin, 10))
    content = using_all({name: {} for name in ("agent", "b", "c", "d")})
    anywhere.run(content, "--trials=4").passed()
    assert not refused(standin)


@pytest.mark.parametrize("reuse", [False, True])
def test_waits_in_the_rate_limiter_count_against_no_limit(anywhere, reuse):
    # At this rate each call waits 0.4s once the burst is spent, so the plan waits about 4s.
    plan = [*[{"run": "true"}] * 10, {"respond": "done"}]
    sandboxes = {"agent": {}}
    state = {}
    if reuse:
        state = {"x": {"sandbox": "env", "run": "echo 1"}}
        call = {"call": "notes.sleep", "args": {"seconds": 0}}
        plan = [*[call] * 10, {"respond": "done"}]
        sandboxes = with_notes()
        sandboxes["env"]["reset"] = [{"run": "true"}]
    content = spec(
        sandboxes=sandboxes,
        plan=plan,
        agent={"timeout": 2.5},
        state=state,
        checks=[{"name": "finished", "response": {"equals": "done"}}],
    )
    ran = anywhere.run(content, "--trials=2", "--jobs=1", env={"VERCEL_EVAL_API_RATE": "170"})
    assert "VERCEL_EVAL_API_RATE" in ran.passed().stdout
    assert (ran.result["trials"][1].get("reuse") == {"env": "reused"}) == reuse


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({}, None),
        ({"agent": {"timeout": "50m"}}, "the 45 minutes that a sandbox lives on Vercel's Hobby"),
        ({"agent": {"timeout": "24h"}}, "the 24 hours that a sandbox lives on any Vercel plan"),
    ],
)
def test_a_trial_that_could_outlast_its_sandbox_is_warned_of(anywhere, changes, warning):
    ran = anywhere.run(spec(checks=[grader("true")], **changes)).passed()
    assert warning in ran.stdout if warning else "sandbox lives" not in ran.stdout
