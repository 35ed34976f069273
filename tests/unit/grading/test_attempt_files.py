"""The files in which a grader finds the agent's answer and trajectory."""

import json
from dataclasses import replace

import pytest
from checking import conversation, evidence

from vercel_eval.checks.attempt_files import contents, may_read_variables
from vercel_eval.checks.kind import RESPONSE_FILE, TRAJECTORY_FILE, Grader


def grader(run, env=None, files=None):
    return Grader(sandbox="agent", run=run, env=env or {}, files=files or {})


@pytest.mark.parametrize(
    ("run", "may_read"),
    [
        (["grep", "x", "out"], False),
        (["python3", "cat"], True),
        ("test -s out && grep x out; true", False),
        ("test -s out && python3 check.py", True),
        ("cat $RESPONSE_FILE", True),
    ],
)
def test_only_plain_programs_are_known_to_read_no_variable(run, may_read):
    assert may_read_variables(grader(run)) is may_read


@pytest.mark.parametrize(
    ("it", "needs_room"),
    [
        (grader("python3 check.py"), False),
        (grader("true", files={"test.sh": None}), True),
        (grader("cat $RESPONSE_FILE"), True),
        (grader(["sh", "-c", "cat $TRAJECTORY_FILE"]), True),
        (grader("cat $RESPONSE_FILE", env={RESPONSE_FILE: "mine"}), False),
    ],
)
def test_a_grader_needs_room_for_the_files_that_it_names(it, needs_room):
    assert it.needs_room is needs_room


@pytest.mark.parametrize(
    ("answers", "held"), [([], b""), (["a", "b", "é"], "é".encode()), (["\ud800"], rb"\ud800")]
)
def test_the_response_is_the_last_answer(answers, held):
    assert contents([RESPONSE_FILE], evidence(conversation(*answers))) == {RESPONSE_FILE: held}


def test_the_trajectory_has_the_messages_and_no_reasoning():
    transcript = conversation("Hello.")
    transcript.entries[-1].reasoning = "I wonder."
    (written,) = contents([TRAJECTORY_FILE], evidence(transcript)).values()
    trajectory = json.loads(written)
    assert trajectory["session_id"] == "grading"
    assert [step["message"] for step in trajectory["steps"]] == ["Question 1?", "Hello."]
    assert b"reasoning" not in written


def test_neither_file_holds_a_secret():
    found = evidence(conversation("It is hunter2hunter2."))
    found = replace(found, scope={"secrets": {"KEY": "hunter2hunter2"}})
    for written in contents([RESPONSE_FILE, TRAJECTORY_FILE], found).values():
        assert b"It is " in written and b"hunter2" not in written
