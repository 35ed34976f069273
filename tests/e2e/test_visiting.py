"""`tools`, `shell --live` and `plan`."""

import json
import shlex

import yaml

from harness import grader, spec, with_notes

TASK = spec(
    sandboxes=with_notes(),
    cases=[{"id": "a", "word": "one"}, {"id": "b", "word": "two"}],
    seed=[{"sandbox": "env", "write": "seeded", "text": "{{ word }}"}],
    prompt="Echo {{ word }}.",
    agent={"tools": ["notes.echo", "terminal"]},
    checks=[
        {
            "name": "called",
            "calls": {"includes": [{"tool": "notes.echo", "args": {"text": "{{ word }}"}}]},
        },
        {"name": "said", "response": {"equals": "all done"}},
    ],
    verify=[grader("test -e made", sandbox="agent")],
)


def test_tools_lists_what_the_agent_gets_and_leaves_nothing(cli):
    judged = {"name": "judged", "judge": {"rubric": "Good?", "model": "openai:gpt-4o"}}
    cli.write("spec.yaml", TASK | {"verify": [judged]})
    listing = json.loads(
        cli("tools", "spec.yaml", "--json", env={"OPENAI_API_KEY": None}).passed().stdout
    )
    assert [tool["name"] for tool in listing["tools"]] == ["notes.echo", "terminal.run"]
    assert "notes.add" in listing["hidden"]
    assert "- command (string)" in cli("tools", "spec.yaml").passed().stdout
    assert not cli.local_sandboxes() and not list(cli.state.glob("vercel-eval/runs/*"))
    broken = cli("tools", cli.write("broken.yaml", spec(seed=[{"run": "exit 1"}])))
    assert broken.code == 3 and "error in seed" in broken.stderr


def test_in_a_live_shell_the_tools_can_be_called_and_the_checks_tried(cli):
    cli.write("spec.yaml", TASK)
    call = shlex.join(["call", "notes.echo", '{"text": "two"}'])
    script = f"prompt; check; {call}; call notes.add || echo refused; respond all done; touch made; check && exit 7"
    ran = cli("shell", "spec.yaml", "--live", "--case=b", "--", "sh", "-c", script)
    lines = ran.stdout.splitlines()
    assert ran.code == 7, ran.text
    assert lines[0] == "Echo two." and {"fail  score 0", "refused"} <= set(lines)
    assert lines[-4:] == ["✓ called", "✓ said", "✓ grader", "pass  score 1"]
    assert cli("shell", "spec.yaml", "--live", "env", "cat", "seeded").passed().stdout == "one"
    assert cli("shell", "spec.yaml", "--live", "nowhere").code == 2
    assert not cli.local_sandboxes()


def test_the_plan_of_a_trial_does_the_same_again(cli):
    tricky = "{{ '{{ no }}' }}: 1.10\n  # x"
    steps = [
        {"call": "notes.echo", "args": {"text": "{{ word }}"}},
        {"call": "notes.add", "may_fail": True},
        {"write": "made", "text": tricky},
        {"run": ["grep", "-F", "{{ '{{ no }}' }}", "made"]},
        {"respond": "all done"},
    ]
    first = cli.run(TASK | {"agent": TASK["agent"] | {"plan": steps}}).passed()
    assert cli("plan", first.dir).code == 2
    printed = cli("plan", first.dir, "--trial=test.b.plan.1").passed().stdout
    again = cli.run(TASK | {"agent": TASK["agent"] | yaml.safe_load(printed)}, "--case=b").passed()
    assert cli("plan", again.dir).passed().stdout == printed
