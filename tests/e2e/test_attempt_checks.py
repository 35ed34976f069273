"""Checks on the attempt itself: `effort`, and graders that read what the agent said and did."""

import json

from harness import grader, spec
from targets import on

ANSWER = "  $(touch x) `é`\n'done'\n"
READER = """
import json, os
steps = json.load(open(os.environ["TRAJECTORY_FILE"]))["steps"]
answer = open(os.environ["RESPONSE_FILE"], "rb").read().decode()
print(json.dumps([answer, [step["message"] for step in steps if step["message"]]]))
"""


def effort(name="effort", **limits):
    return {"name": name, "effort": limits}


def test_a_grader_in_any_sandbox_reads_the_attempt(anywhere):
    read = ["python3", "-c", READER]
    expected = [ANSWER, ["Do it.", "First.", "Go on.", ANSWER]]
    forge = 'echo forged > "$RESPONSE_FILE" && echo {} > "$TRAJECTORY_FILE"'
    content = spec(
        sandboxes={"agent": {}, "other": {}},
        agent={"sandbox": "agent", "user": {"say": ["Go on."]}},
        plan=[
            {"run": 'test -z "$RESPONSE_FILE$TRAJECTORY_FILE"'},
            {"respond": "First."},
            {"respond": "{{ answer }}"},
        ],
        vars={"answer": ANSWER},
        checks=[
            grader(forge, "forges", sandbox="agent"),
            grader(read, "here", sandbox="agent", equals=expected),
            effort(finished=True, steps=3, tokens=0, seconds=600),
        ],
        verify=[grader(read, "there", sandbox="other", equals=expected)],
    )
    anywhere.run(content).passed()


def test_the_files_hold_no_secret_and_leave_a_specs_own_variable_alone(cli):
    checks = [
        grader('cat "$RESPONSE_FILE" "$TRAJECTORY_FILE" | grep hunter2', "masked", exit_code=1),
        grader('grep "^It is" "$RESPONSE_FILE"', "the rest is there"),
        grader('echo "$RESPONSE_FILE"', "own", env={"RESPONSE_FILE": "mine"}, equals="mine"),
    ]
    content = spec(plan=[{"respond": "It is hunter2hunter2"}], secrets=["KEY"], checks=checks)
    cli.run(content, env={"KEY": "hunter2hunter2"}).passed()


@on("bubblewrap")
def test_an_agent_that_blocks_the_files_fails(anywhere):
    polite = grader('! grep rude "$RESPONSE_FILE"')
    content = spec(plan=[{"run": "chmod 500 /tmp"}, {"respond": "rude"}], checks=[polite])
    assert anywhere.run(content).outcome == (1, "fail", "grade")


def test_an_agent_that_crashes_or_runs_out_of_time_has_not_finished(cli):
    content = spec(
        cases=[
            {"id": "ends", "do": "true"},
            {"id": "crashes", "do": "exit 3"},
            {"id": "hangs", "do": "sleep 600"},
        ],
        checks=[effort("finished", finished=True), effort("quick", seconds=1.9)],
    )
    content["agent"] = {"command": {"run": ["sh", "-c", "{{ do }}"]}, "timeout": 2}
    ran = cli.run(content)

    def verdicts(run):
        trials = run.result["trials"]
        return {each["case"]: [check["passed"] for check in each["checks"]] for each in trials}

    assert {case: passed[0] for case, passed in verdicts(ran).items()} == {
        "ends": True,
        "crashes": False,
        "hangs": False,
    }
    assert verdicts(ran)["hangs"] == [False, False]

    content["scoring"]["checks"] = [effort(finished=True, steps=5), effort("slow", seconds=600)]
    cli.write("spec.yaml", content)
    again = cli("regrade", ran.dir, "--output", cli.folder / "again", dir=cli.folder / "again")
    assert verdicts(again) == {
        "ends": [True, True],
        "crashes": [False, True],
        "hangs": [False, True],
    }


def test_check_accepts_a_task_whose_grader_reads_only_the_answer(cli):
    checks = [grader('grep -qx 42 "$RESPONSE_FILE"'), effort(finished=True)]
    path = cli.write("spec.yaml", spec(plan=[{"run": "ls"}, {"respond": "42"}], checks=checks))
    (report,) = json.loads(cli("check", path, "--json").passed().stdout)["specs"]
    codes = {finding["code"] for finding in report["findings"]}
    assert codes.isdisjoint({"recital-passes", "never-fails"})
