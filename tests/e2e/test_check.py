"""`check` catches flawed evals, and leaves sound ones alone."""

import json

import pytest

from harness import grader, need_program, shipped, spec

WRITE = {"write": "out.txt", "text": "done"}
OUT = {"out": {"read": "out.txt", "format": "text"}}
DONE = {"name": "done", "state": {"of": "out", "equals": "done"}}
SAID = {"name": "said", "response": {"contains": "Done"}}


def task(**changes):
    return spec(**{"plan": [WRITE], "checks": [DONE], "state": OUT, **changes})


def check(cli, specs, *flags):
    paths = [cli.write(f"{name}.yaml", content | {"name": name}) for name, content in specs.items()]
    ran = cli("check", *paths, "--json", *flags)
    return ran, {each["name"]: each for each in json.loads(ran.stdout)["specs"]}


def codes(report):
    return {finding["code"] for finding in report["findings"]}


def test_flawed_evals_are_caught(cli):
    cli.write("tests.sh", "grep -q done out.txt\n")
    cli.write("copy.sh", "grep -q done out.txt\n")
    hidden = grader('sh "$CHECK_FILES/t.sh"', files={"t.sh": "./tests.sh"})
    vacuous = {"name": "vacuous", "response": {"matches": ".*"}}
    coins = [
        grader("od -An -N1 -tu1 /dev/urandom", f"coin {number}", min=128) for number in range(24)
    ]
    flawed = {
        "random": ("fail", "unstable", task(checks=coins)),
        "wrong-plan": ("fail", "plan-fails", task(plan=[WRITE | {"text": "no"}])),
        "seeded": ("fail", "nop-passes", task(seed=[WRITE])),
        "low-bar": ("fail", "nop-passes", task(checks=[DONE, vacuous], pass_at=0.5)),
        "talk": (
            "fail",
            "recital-passes",
            task(plan=[WRITE, {"respond": "Done {{ '{{ x }}' }}"}], checks=[SAID]),
        ),
        "vacuous": ("pass", "never-fails", task(checks=[DONE, vacuous])),
        "half": (
            "pass",
            "damage-passes",
            task(plan=[WRITE, {"run": "touch other"}], prompt="Also make other."),
        ),
        "loose": ("fail", "junk-passes", task(checks=[grader("test -f out.txt")])),
        "shared": ("pass", "shared-sandbox", task(checks=[hidden])),
        "leaked": (
            "pass",
            "readable-grader",
            task(checks=[hidden], seed=[{"write": "a", "from": "./copy.sh"}]),
        ),
    }
    ran, reports = check(cli, {name: content for name, (_, _, content) in flawed.items()})
    assert ran.code == 1, ran.text
    for name, (status, code, _) in flawed.items():
        assert reports[name]["status"] == status and code in codes(reports[name]), (
            name,
            ran.stderr,
        )
    assert "already hold after seeding: `done`" in ran.stderr


def test_sound_evals_are_not_faulted_and_leave_nothing_behind(cli):
    guard = {"name": "untouched", "state": {"of": "out", "unchanged": True}}
    reading = [{"read": "out.txt", "save": "it"}, {"respond": "Done: {{ it.text }}"}]
    calling = [
        {"call": "terminal.run", "args": {"command": "echo Done"}, "save": "it"},
        {"respond": "{{ it.text }}"},
    ]
    sound = {
        "by-tool": task(
            seed=[WRITE], plan=calling, agent={"tools": ["terminal"]}, checks=[SAID], verify=[guard]
        ),
        "read-only": task(seed=[WRITE], plan=reading, checks=[SAID], verify=[guard]),
        "guarded": task(checks=[DONE, {"name": "polite", "response": {"not_contains": "fool"}}]),
        "persisted": task(sandboxes={"agent": {"persist": "mine"}}),
    }
    ran, reports = check(cli, sound)
    assert ran.code == 0 and not any(map(codes, reports.values())), ran.stderr
    assert not list(cli.state.glob("vercel-eval/runs/*")) and not list(
        cli.state.glob("vercel-eval/persist/*")
    )


def test_a_broken_harness_is_no_verdict(cli):
    ran, reports = check(cli, {"broken": task(seed=[{"run": "exit 1"}])})
    assert ran.code == 3 and codes(reports["broken"]) == {"harness"} and "Logs: " in ran.stderr


def test_a_spec_without_a_plan_still_gets_nop(cli):
    unplanned = task(seed=[WRITE]) | {"agent": {"command": {"run": "true"}}}
    ran, reports = check(cli, {"unplanned": unplanned})
    assert ran.code == 1 and "nop-passes" in codes(reports["unplanned"])
    assert reports["unplanned"]["not_tried"] and "not tried: " in ran.stderr


@pytest.mark.parametrize("path", shipped("specs/*.yaml") + shipped("examples/*/spec.yaml"))
def test_check_finds_no_fault_in_a_shipped_spec(cli, path):
    for word, program in {"postgresql": "pg_isready", "npm:": "npm"}.items():
        if word in path.read_text():
            need_program(program)
    cli("check", path).passed()
