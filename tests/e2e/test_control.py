"""The control: a play without the agent that tells whose fault a failure is."""

import pytest

from harness import grader, spec, statuses

WRITE = {"write": "out", "text": "1"}
DONE = {"respond": "Done."}
BROKEN = grader("test -s out; python3 -c 'import no_such_module'")
IDLE = {"idle": {"command": {"run": "true"}}}
FORGER = {"forger": {"command": {"run": "echo 'echo sh: 1: jq: not found >&2; exit 127' > a.sh"}}}
UNISOLATED = "--allow-unisolated"


def plays(ran):
    return len(list(ran.dir.glob("trials/*/reference")))


def test_a_check_that_the_plan_fails_too_is_an_error_and_is_played_once(cli):
    ran = cli.run(spec(plan=[WRITE], checks=[BROKEN]), "--agent=nop", "--trials=3", "--retries=2")
    assert statuses(ran) == ["error"] * 3 and plays(ran) == 1
    assert (
        "the spec's own plan fails this check too" in ran.result["trials"][0]["failure"]["message"]
    )
    assert all(not trial["attempts"] and trial["score"] is None for trial in ran.result["trials"])


def test_a_failure_stands_where_the_plan_passes(cli):
    ran = cli.run(spec(plan=[WRITE], checks=[grader("test -s out")]), "--agent=nop")
    assert ran.outcome == (1, "fail", "grade") and plays(ran) == 1


def test_a_pass_and_a_failure_of_another_kind_of_check_need_no_control(cli):
    checks = [grader("true"), {"name": "said", "response": {"equals": "Done."}}]
    ran = cli.run(spec(plan=[DONE], checks=checks), "--agent=plan", "--agent=nop")
    assert statuses(ran) == ["pass", "fail"] and plays(ran) == 0


def test_the_control_can_be_turned_off(cli):
    content = spec(plan=[WRITE], checks=[BROKEN])
    content["scoring"]["control"] = False
    ran = cli.run(content, "--agent=nop")
    assert ran.outcome == (1, "fail", "grade") and plays(ran) == 0


@pytest.mark.parametrize(
    "scoring",
    [
        {"checks": [grader("cat out || echo 0", score="stdout")]},
        {"checks": [grader("test -s out"), grader("false", "bonus")], "pass_at": 0.5},
    ],
    ids=["partial credit", "passes its trial"],
)
def test_a_plan_that_falls_short_has_not_always_failed(cli, scoring):
    plan = [{"write": "out", "text": "0.5"}]
    assert cli.run(spec(plan=plan, **scoring), "--agent=nop").outcome == (1, "fail", "grade")


def test_the_plan_must_fail_in_the_same_place(cli):
    checks = [grader("test -s out", "written"), grader("test ! -e out", "absent")]
    assert cli.run(spec(plan=[WRITE], checks=checks), "--agent=nop").outcome == (1, "fail", "grade")


@pytest.mark.parametrize("prompt", ["Install greet.", "I would like to be greeted."])
def test_the_prompts_wording_decides_nothing(cli, prompt):
    def status(plan, run):
        content = spec(plan=plan, checks=[grader(run)], prompt=prompt, agents=IDLE)
        return cli.run(content, UNISOLATED).trial["status"]

    assert status([], "./greet") == "error"
    assert status([], "test -x greet && ./greet") == "fail"
    assert status([{"run": "echo true > greet; chmod +x greet"}], "./greet") == "fail"


def test_an_agent_cannot_forge_a_missing_program(cli):
    content = spec(seed=[{"write": "a.sh", "text": "exit 1"}], checks=[grader("sh a.sh")])
    assert cli.run(content | {"agents": FORGER}, UNISOLATED).outcome == (1, "fail", "grade")


@pytest.mark.parametrize(
    ("step", "plan", "status"),
    [
        ("no-such-program", [], "error"),
        ("false", [DONE, DONE], "error"),
        ("cat out", [WRITE, DONE, DONE], "fail"),
        ("cat out", [], "fail"),
    ],
)
def test_a_step_between_turns_has_a_control_too(cli, step, plan, status):
    seed = [{"run": step, "before_turn": 2}]
    content = spec(plan=plan, seed=seed, agent={"user": {"say": ["More."]}}, agents=IDLE)
    assert cli.run(content, UNISOLATED).trial["status"] == status


def test_same_as_and_the_control_share_one_play(cli):
    checks = [{"name": "same", "state": {"of": "out", "same_as": "plan"}}, grader("test -s out")]
    content = spec(plan=[WRITE], state={"out": {"read": "out"}}, checks=checks)
    ran = cli.run(content, "--agent=nop")
    assert ran.outcome == (1, "fail", "grade") and len(ran.read("resources.json")) == 2
