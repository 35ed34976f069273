"""The files in which a grader finds the agent's answer and trajectory."""

import json
from dataclasses import replace

import pytest
from checking import conversation, evidence

from vercel_eval.checks.graders import RESPONSE_FILE, TRAJECTORY_FILE, attempt_file_contents


@pytest.mark.parametrize(
    ("answers", "held"), [([], b""), (["a", "b", "é"], "é".encode()), (["\ud800"], rb"\ud800")]
)
def test_the_response_is_the_last_answer(answers, held):
    assert attempt_file_contents([RESPONSE_FILE], evidence(conversation(*answers))) == {
        RESPONSE_FILE: held
    }


def test_the_trajectory_has_the_messages_and_no_reasoning():
    transcript = conversation("Hello.")
    transcript.entries[-1].reasoning = "I wonder."
    (written,) = attempt_file_contents([TRAJECTORY_FILE], evidence(transcript)).values()
    trajectory = json.loads(written)
    assert trajectory["session_id"] == "grading"
    assert [step["message"] for step in trajectory["steps"]] == ["Question 1?", "Hello."]
    assert b"reasoning" not in written


def test_neither_file_holds_a_secret():
    found = evidence(conversation("It is hunter2hunter2."))
    found = replace(found, scope={"secrets": {"KEY": "hunter2hunter2"}})
    for written in attempt_file_contents([RESPONSE_FILE, TRAJECTORY_FILE], found).values():
        assert b"It is " in written and b"hunter2" not in written
