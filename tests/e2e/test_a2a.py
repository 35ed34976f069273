"""Agents that speak A2A."""

import pytest

from following import reach_step
from harness import grader, need_program, server, sleeper, spec, with_notes

CARD = "/.well-known/agent-card.json"
SDK = ["a2a-sdk[http-server]>=1.4,<2", "uvicorn"]


@pytest.fixture
def cli(cli):
    cli.flags = ["--allow-unisolated"]  # for machines without bubblewrap
    return cli


def played_by(service, prompt, *, say=(), pip=SDK, agent=None, **rest):
    sandboxes = with_notes() | {
        "agent": {"services": {"bot": service}, **({"image": "sdk"} if pip else {})}
    }
    agent = {"a2a": "bot", **({"user": {"say": list(say)}} if say else {}), **(agent or {})}
    images = {"images": {"sdk": {"pip": pip}}} if pip else {}
    return spec(prompt=prompt, sandboxes=sandboxes, agent=agent, **images, **rest)


def on_sdk(card=CARD):
    return {"run": server("a2a_on_sdk.py", card)["run"]}


def responses(ran):
    return [
        step["message"] for step in ran.trial_file("trajectory.json")["steps"] if "extra" in step
    ]


def calls(ran):
    steps = ran.trial_file("trajectory.json")["steps"]
    return [call["extra"] for step in steps for call in step.get("tool_calls", ())]


@pytest.mark.slow("download")
def test_messages_questions_and_tasks_share_one_context(cli):
    ran = cli.run(played_by(on_sdk(), "chat", say=["ask", "this", "flood"])).passed()
    assert responses(ran) == ["hello", "which?\ndraft 100", "chat ask this"]
    assert "past the limit of 16 MiB" in ran.trial["agent_ended"]
    assert [call["ok"] for call in calls(ran)] == [True]
    assert ran.trial_file("trajectory.json")["final_metrics"]["total_prompt_tokens"] == 7


@pytest.mark.slow("download")
def test_bare_names_and_triggers_hold_for_a_service(cli):
    service = {"run": [it.replace("notes__echo", "echo") for it in on_sdk()["run"]]}
    triggers = [{"call": "notes.echo", "error": "Down."}]
    ran = cli.run(played_by(service, "go", agent={"tool_names": "bare"}, triggers=triggers))
    (call,) = calls(ran.passed())
    assert (call["tool"], call["triggers"]) == ("notes.echo", [{"number": 1, "effects": ["error"]}])


@pytest.mark.slow("download")
def test_an_agent_on_agentenv(cli):
    service, pip = (
        {"run": server("a2a_on_agentenv.py")["run"]},
        ["agentenv-framework-protocol[agent]"],
    )
    ran = cli.run(played_by(service, "one", say=["two", "fail"], pip=pip)).passed()
    assert responses(ran)[:2] == ["one", "one two"]
    assert [call["ok"] for call in calls(ran)] == [True, True]
    assert ran.trial_file("trajectory.json")["final_metrics"]["total_completion_tokens"] == 6
    assert "task failed" in ran.trial["agent_ended"]


@pytest.mark.slow("download")
def test_a_failed_task_is_graded_as_it_stands(cli):
    ran = cli.run(played_by(on_sdk("/.well-known/agent.json"), "fail")).passed()
    assert ran.trial["agent_ended"] == "the agent's task failed: no luck"


@pytest.mark.slow("download")
def test_an_agent_that_dies_is_not_a_broken_service(cli):
    assert "broke off" in cli.run(played_by(on_sdk(), "die")).passed().trial["agent_ended"]


@pytest.mark.slow("download")
def test_an_overrun_is_cancelled_and_its_processes_are_stopped(cli):
    need_program("pgrep")  # without it, `! pgrep` always holds
    command = sleeper()
    gone = f"! pgrep -fx '{command}'"
    checks = [
        grader("test -e cancelled", "cancelled", sandbox="agent"),
        grader(gone, "gone", sandbox="agent"),
    ]
    ran = cli.run(played_by(on_sdk(), command, agent={"timeout": 5}, checks=checks)).passed()
    assert "limit of 5s" in ran.trial["agent_ended"]


@pytest.mark.slow("download")
def test_the_steps_are_stored_while_the_agent_works(cli):
    nap = sleeper()
    run = cli.start(played_by(on_sdk(), "chat", say=["ask", "this", nap]))
    steps = reach_step(run, nap)
    assert steps[0] == ("user", "chat") and ("agent", "hello") in steps
    assert [kind for kind, _ in steps].count("call") == 1
    run.process.terminate()
    run.finish()


@pytest.mark.cold
def test_no_card_is_an_error(cli):
    ran = cli.run(
        played_by(
            {"run": 'sleep 1; python3 -m http.server "$A2A_PORT" --bind "$A2A_HOST"'},
            "chat",
            pip=None,
        )
    )
    assert ran.outcome == (3, "error", "run") and "it has no card" in ran.stdout


def test_the_plan_does_not_need_the_agent(cli):
    cli.run(
        played_by({"run": "exit 1"}, "chat", pip=None, plan=[{"respond": "done"}]),
        "--agent",
        "plan",
    ).passed()


@pytest.mark.slow("download")
@pytest.mark.parametrize(("added", "status"), [("1", "pass"), ("'a'", "error")])
def test_a_mock_serves_the_agent_and_its_fault_is_no_fail(cli, added, status):
    echo = {"set": [{"path": ["n"], "value": "{{ data.n + " + added + " }}"}]}
    content = played_by(
        on_sdk(),
        "go",
        mocks={"notes": {"data": {"n": 1}, "tools": {"echo": echo}}},
        checks=[{"name": "called", "state": {"of": "notes", "equals": {"n": 2}}}],
    )
    del content["sandboxes"]["env"]
    assert cli.run(content).trial["status"] == status
