"""Seed steps and checks between the turns of a conversation."""

import pytest

from harness import grader, spec

DONE = {"respond": "Done."}


def three_turns(plan, first=None, later=None, **rest):
    checks = [
        grader("test -e one && test ! -e given", "one") | {"after_turn": 1} | (first or {}),
        grader("cmp given two", "two") | {"after_turn": 2} | (later or {}),
        {"name": "three", "response": {"equals": "Done."}, "after_turn": 3} | (later or {}),
    ]
    parts = {"seed": [{"write": "given", "text": "x", "before_turn": 2}], "checks": checks}
    return spec(plan=plan, agent={"user": {"say": ["Copy it.", "Thanks."]}}, **parts | rest)


ONE = {"run": "touch one"}
TWO = {"run": "cp given two"}


def passed(ran):
    return {
        name: (check.get("skipped") and "skipped") or check["passed"]
        for name, check in ran.checks.items()
    }


def said(ran):
    return [
        step["message"]
        for step in ran.trial_file("trajectory.json")["steps"]
        if step["source"] == "user"
    ]


def test_each_turn_is_seeded_and_checked_in_its_time(cli):
    cli.run(three_turns([ONE, DONE, TWO, DONE, DONE])).passed()


def test_work_that_comes_a_turn_late_earns_nothing(cli):
    ran = cli.run(three_turns([DONE, ONE, TWO, DONE, DONE]))
    assert passed(ran) == {"one": False, "two": True, "three": True}


@pytest.mark.parametrize(("later", "score"), [({}, 0.5 / 3), ({"unreached": "skip"}, 0.5)])
def test_a_low_score_stops_the_conversation_and_fails_the_trial(cli, later, score):
    half = grader("echo 0.5", "one", score="stdout") | {"stop_below": 0.6}
    ran = cli.run(three_turns([DONE, TWO, DONE, DONE], half, later, pass_at=0.1))
    assert ran.outcome == (1, "fail", "grade") and ran.trial["score"] == pytest.approx(score)
    assert said(ran) == ["Do it."] and "stopped after turn 1" in ran.trial["failure"]["message"]
    again = cli("regrade", ran.dir, "--json")
    assert again.code == 1 and f'"score": {ran.trial["score"]}' in again.stdout


def test_a_score_at_the_mark_goes_on(cli):
    half = grader("echo 0.5", "one", score="stdout") | {"stop_below": 0.5}
    cli.run(three_turns([DONE, TWO, DONE, DONE], half, pass_at=0.8)).passed()


def test_an_agent_that_ends_early_is_idle_in_the_later_turns(cli):
    early = {"run": "touch one; printf x > two"}
    ran = cli.run(three_turns([early, DONE], later={"unreached": "skip"}))
    assert passed(ran) == {"one": True, "two": True, "three": False}


def test_an_agent_that_ends_early_does_not_escape_a_later_seed_step(cli):
    seed = [{"run": "touch up"}, {"run": "rm up", "before_turn": 3}]
    task = three_turns([DONE, DONE, {"run": "touch up"}], seed=seed, checks=[grader("test -e up")])
    assert cli.run(task, "--agent=nop").outcome == (1, "fail", "grade")


def test_a_seed_step_that_the_agent_has_broken_is_its_failure(cli):
    ran = cli.run(
        three_turns([ONE, DONE, DONE, DONE], seed=[{"run": "test -e two", "before_turn": 2}])
    )
    assert ran.outcome == (1, "fail", "grade") and said(ran) == ["Do it."]
    assert "a seed step for turn 2 failed" in ran.trial["failure"]["message"]


def test_a_state_is_read_when_the_turn_ends_in_a_regrade_too(cli):
    check = {"name": "first", "after_turn": 1, "state": {"of": "note", "equals": "a"}}
    plan = [{"write": "note", "text": "a"}, DONE, {"write": "note", "text": "b"}]
    task = three_turns(plan, checks=[check], state={"note": {"read": "note", "format": "text"}})
    ran = cli.run(task).passed()
    check["state"]["equals"] = "b"
    cli.write("spec.yaml", task)
    again = cli("regrade", ran.dir)
    assert again.code == 1 and "check `first` failed" in again.text


def test_a_conversation_that_a_broken_check_cut_short_is_not_regraded(cli):
    last_word = {"name": "last word", "response": {"equals": "Done."}}
    checks = [grader("true", env={"A": "{{ it.stdout.nope }}"}) | {"after_turn": 1}, last_word]
    plan = [DONE, {"respond": "No."}]
    ran = cli.run(three_turns(plan, checks=checks, seed=[{"run": "true", "save": "it"}]))
    assert ran.outcome == (3, "error", "run")
    cli.write("spec.yaml", three_turns(plan, checks=[last_word]))
    assert cli("regrade", ran.dir).code == 3


def test_the_time_between_turns_is_not_the_agents(cli):
    task = three_turns([ONE, DONE, TWO, DONE, DONE])
    task["seed"].append({"run": "sleep 4", "before_turn": 3})
    task["agent"]["timeout"] = 3.5
    cli.run(task).passed()


def test_the_agents_time_so_far_can_be_checked(cli):
    checks = [
        {"name": f"turn {turn}", "after_turn": turn, "effort": {"seconds": 2}} for turn in (1, 2)
    ]
    ran = cli.run(three_turns([DONE, {"run": "sleep 2.1"}, DONE, DONE], checks=checks))
    assert passed(ran) == {"turn 1": True, "turn 2": False}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"seed": [{"run": "true", "before_turn": 4}]}, "there is no turn 4"),
        ({"seed": [{"run": "true", "before_turn": 2, "save": "x"}]}, "cannot save"),
        ({"teardown": [{"run": "true", "before_turn": 2}]}, "only a step of `seed`"),
        ({"checks": [grader("true") | {"stop_below": 1}]}, "goes with `after_turn`"),
        ({"verify": [grader("true") | {"after_turn": 1}]}, "after the last turn"),
        (
            {
                "state": {"s": {"read": "s"}},
                "checks": [{"name": "a", "state": {"of": "s", "same_as": "plan"}}],
            },
            "`same_as` cannot be combined",
        ),
    ],
)
def test_validate_refuses_a_mistake_about_turns(cli, parts, message):
    ran = cli("validate", cli.write("spec.yaml", three_turns([DONE], **parts)))
    assert ran.code == 2 and message in ran.stderr


@pytest.mark.parametrize(
    ("turns", "status"),
    [
        ([[], [], []], "pass"),
        ([[{"run": "echo 7 >> log"}], [], []], "fail"),
        ([[], [], [{"run": "echo 7 >> log"}]], "fail"),
        ([[], [{"run": "echo 1 > log"}], []], "fail"),
    ],
    ids=["idle", "before the step", "after it", "undoes it"],
)
def test_what_a_seed_step_changes_between_turns_is_not_the_agents_change(cli, turns, status):
    seed = [{"run": "echo 1 > log"}, {"run": "echo 2 >> log", "before_turn": 2}]
    state = {"log": {"read": "log", "format": "jsonl", "store": "changes"}}
    plan = [step for turn in turns for step in (*turn, DONE)]
    checks = [{"name": "same", "state": {"of": "log", "unchanged": True}}]
    ran = cli.run(three_turns(plan, seed=seed, state=state, checks=checks))
    assert ran.trial["status"] == status
    checks[0]["state"]["path"] = "$[*]"
    cli.write("spec.yaml", three_turns(plan, seed=seed, state=state, checks=checks))
    assert cli("regrade", ran.dir).code == ran.code


def test_an_agent_that_crashes_in_a_later_turn_has_no_last_answer(cli):
    checks = [
        {"name": "said", "response": {"equals": "Done."}},
        grader('grep Done "$RESPONSE_FILE"', "in the file"),
    ]
    ran = cli.run(three_turns([DONE, {"run": "false"}], checks=checks))
    assert [check["passed"] for check in ran.trial["checks"]] == [False, False]


def test_an_answer_before_a_crash_is_not_the_answer_to_a_later_question(cli):
    agent = {"command": {"run": "echo 42; exit 1"}, "user": {"say": ["And now?"]}}
    checks = [
        {"name": "first", "after_turn": 1, "response": {"equals": 42}},
        {"name": "last", "response": {"equals": 42}},
    ]
    ran = cli.run(spec(agent=agent, checks=checks), "--allow-unisolated")
    assert [check["passed"] for check in ran.trial["checks"]] == [True, False]
