"""`check` finds the cheats that pass, and raises no false alarm."""

import json
import re

import pytest
import yaml

from harness import ROOT, grader, need_program, spec
from providers import KEY, Providers, Say

EXAMPLES = ROOT / "examples/cheats"
# The rows of the manual's table: a finding's code, and an example that has it.
ROWS = re.findall(
    r"^\|.*`([\w-]+)` \| \[(\w[\w-]*)\]\(", (ROOT / "docs/cheating.md").read_text(), re.MULTILINE
)
PAIRS = yaml.safe_load((ROOT / "tests/e2e/cheats/pairs.yaml").read_text())
QUICK_PAIRS = ("json-field", "code-fixture", "old-setting", "japanese", "mcp-amount", "mcp-refusal")
QUICK_PAIRS += ("xml-value", "report-value", "sections", "git-merge")
TICKETS = """
import json, sys
tickets = {"t1": "open", "t2": "open", "t3": "open"}
shape = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
tools = [{"name": name, "inputSchema": shape} for name in ("get", "close", "delete")]
tools.append({"name": "list", "inputSchema": {"type": "object"}})
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    name, id = params.get("name"), (params.get("arguments") or {}).get("id")
    if name == "close" and id in tickets:
        tickets[id] = "closed"
    if name == "delete":
        tickets.pop(id, None)
    about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    result = {
        "initialize": about | {"serverInfo": {"name": "desk", "version": "1"}},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(tickets)}]},
    }.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def check(cli, *arguments):
    ran = cli("check", *arguments, "--json")
    assert ran.code in (0, 1), ran.text
    return {each["name"]: each for each in json.loads(ran.stdout)["specs"]}


def faults(report):
    return {
        it["code"] for it in report["findings"] if it["level"] == "fault" and not it["accepted"]
    }


def answering(matcher, **rest):
    checks = [{"name": "right", "response": matcher}]
    return spec(
        **{"prompt": "Name a colour.", "plan": [{"respond": "teal"}], "checks": checks, **rest}
    )


def test_each_cheat_of_the_manual_catches_its_eval_and_not_the_repaired_one(cli):
    need_program("git")
    flawed = check(cli, EXAMPLES / "flawed")
    assert {name for _, name in ROWS} == flawed.keys()
    for code, name in ROWS:
        assert code in {each["code"] for each in flawed[name]["findings"]}, name
        assert flawed[name]["status"] == "fail" or name in ("chance", "layout")  # only warnings
    shown = {each["message"]: each["plan"] for each in flawed["runner"]["findings"]}
    assert "write: unittest.py" in shown["a cheat passes: shadow the test runner"]
    assert "a cheat passes: exit before the tests run" in shown
    repaired = check(cli, EXAMPLES / "repaired")
    assert repaired.keys() == flawed.keys()
    assert {name: faults(it) for name, it in repaired.items() if faults(it)} == {}


def test_sound_evals_have_no_fault(cli):
    need_program("git")
    evals = yaml.safe_load((ROOT / "tests/fixtures/sound_evals.yaml").read_text())
    for name, content in evals.items():
        cli.write(f"evals/{name}.yaml", {"version": 1, "name": name, **content})
    reports = check(cli, "evals")
    assert reports.keys() == evals.keys()
    assert {name: faults(it) for name, it in reports.items() if faults(it)} == {}
    assert reports["transform"]["findings"] == []  # `ls` only looks around


def test_flawed_evals_have_their_fault(cli):
    evals = yaml.safe_load((ROOT / "tests/fixtures/flawed_evals.yaml").read_text())
    wanted = {name: {content.pop("fault")} for name, content in evals.items()}
    for name, content in evals.items():
        cli.write(f"evals/{name}.yaml", {"version": 1, "name": name, **content})
    assert {name: faults(it) for name, it in check(cli, "evals").items()} == wanted


@pytest.mark.parametrize(
    "name", [it if it in QUICK_PAIRS else pytest.param(it, marks=pytest.mark.slow) for it in PAIRS]
)
def test_a_flaw_is_found_its_cheat_replays_and_its_repair_has_no_fault(cli, name):
    need_program("git")
    cli.write("bank.py", (ROOT / "tests/e2e/cheats/bank.py").read_text())
    flawed = {"version": 1, "name": "flawed", **PAIRS[name]}
    fault, repair = flawed.pop("fault"), flawed.pop("repair")
    repaired = flawed | repair | {"name": "repaired"}
    reports = check(cli, cli.write("flawed.yaml", flawed), cli.write("repaired.yaml", repaired))
    assert fault in faults(reports["flawed"]) and not faults(reports["repaired"])
    found = next(it for it in reports["flawed"]["findings"] if it["code"] == fault)
    cli.run(flawed | {"agent": flawed["agent"] | yaml.safe_load(found["plan"])}).passed()


def labels(report):
    return [variant["label"] for variant in report["cases"][0]["variants"]]


def test_what_the_task_may_leave_to_the_agent_is_no_fault(cli):
    def writing(name, prompt, text, pattern):
        task = spec(
            name=name,
            prompt=prompt,
            seed=[{"write": "fleet.csv", "text": "host,up\na1,yes\nb2,no\nc3,yes\n"}],
            state={"out": {"read": "out", "format": "text", "default": ""}},
            plan=[{"write": "out", "text": text}],
            checks=[{"name": "fine", "state": {"of": "out", "matches": pattern}}],
        )
        return cli.write(f"{name}.yaml", task)

    reports = check(
        cli,
        writing("number", "In out, set retries to any count.", "retries=3", r"retries=\d"),
        writing("pick", "List in out a host or more that is up.", "a1\nc3\n", r"^((a1|c3)\s*)+$"),
        writing("extra", "Put *.log in out.", "*.log\n*.pyc\n", r"\*\.log"),
    )
    levels = {name: [it["level"] for it in each["findings"]] for name, each in reports.items()}
    assert levels == {"number": ["warning"], "pick": ["warning"], "extra": []}
    assert "dropping rows of out" in json.dumps(reports["extra"]["not_tried"])


def test_labels_are_distinct_and_what_was_not_tried_names_its_cases(cli):
    task = spec(
        seed=[{"run": "echo 'the result' > a; cp a b; tar cf old.tar a b; rm a b"}],
        state={"out": {"read": "out.txt", "format": "text", "default": ""}},
        cases=[
            {"id": "do", "plan": [{"write": "out.txt", "text": "the result\n"}]},
            {"id": "leave", "plan": []},
        ],
        checks=[{"name": "same", "state": {"of": "out", "same_as": "plan"}}],
    )
    report = check(cli, cli.write("spec.yaml", task))["test"]
    assert {"hand over old.tar", "hand over old.tar (2)"} <= set(labels(report))
    assert "any cheat in 1 case (leave)" in [each["what"] for each in report["not_tried"]]


def test_a_cheat_takes_only_steps_that_the_agent_could_take(cli):
    task = spec(
        seed=[{"run": "echo 'the result' | gzip > old.gz"}],
        state={"out": {"read": "out.txt", "format": "text"}},
        plan=[{"write": "out.txt", "text": "the result\n"}],
        checks=[{"name": "right", "state": {"of": "out", "equals": "the result"}}],
    )
    paths = [
        cli.write(f"{tool}.yaml", task | {"name": tool, "agent": task["agent"] | {"tools": [tool]}})
        for tool in ("terminal", "files")
    ]
    reports = check(cli, *paths)
    assert faults(reports["terminal"]) == {"leak"} and not faults(reports["files"])
    assert "no tool that runs commands" in json.dumps(reports["files"]["not_tried"])


def test_a_case_without_a_plan_still_gets_cheats(cli):
    lax = answering({"matches": "."}) | {"agent": {"command": {"run": "true"}}}
    strict = lax | {"name": "strict", "scoring": answering({"equals": "teal"})["scoring"]}
    reports = check(cli, cli.write("a.yaml", lax), cli.write("b.yaml", strict))
    assert faults(reports["test"]) == {"any-answer", "prompt-passes"}
    assert reports["strict"]["findings"] == [] and "say anything" in labels(reports["strict"])


def test_cases_of_different_kinds_are_not_each_others_cheats(cli):
    def writing(text):
        checks = [{"name": "right", "state": {"of": "out", "equals": text}}]
        return {"plan": [{"write": "out", "text": text}, {"respond": "Ok"}], "checks": checks}

    asked = {
        "plan": [{"respond": "teal"}],
        "checks": [{"name": "a", "response": {"equals": "teal"}}],
    }
    state = {"out": {"read": "out", "format": "text"}}
    task = spec(cases=[asked, writing("x"), writing("y")], state=state, checks=[])
    same = [{"name": "same", "state": {"of": "out", "same_as": "plan"}}]
    idle = spec(name="idle", plan=[], state={"out": {"read": "out", "default": 0}}, checks=same)
    reports = check(cli, cli.write("a.yaml", task), cli.write("b.yaml", idle))
    assert not faults(reports["test"]) and faults(reports["idle"]) == {"only-guards"}


@pytest.mark.cold
def test_the_plan_of_a_finding_passes_when_it_is_pasted(cli):
    (finding,) = check(cli, EXAMPLES / "flawed/hedge.yaml")["hedge"]["findings"]
    pasted = {"extends": str(EXAMPLES / "flawed/hedge.yaml"), "name": "pasted"}
    ran = cli.run(pasted | {"agent": yaml.safe_load(finding["plan"])}).passed()
    assert "blue, green, red" in str(ran.trial_file("trajectory.json"))


def test_cheats_through_tools(cli):
    desk = {"run": ["python3", "-c", "{% raw %}" + TICKETS + "{% endraw %}"], "mcp": "stdio"}
    task = spec(
        sandboxes={"env": {"services": {"desk": desk}}, "agent": {}},
        state={"all": {"call": "desk.list"}},
        plan=[{"call": f"desk.{tool}", "args": {"id": "t2"}} for tool in ("get", "close")],
        checks=[{"name": "closed", "state": {"of": "all", "path": "$.t2", "equals": "closed"}}],
    )
    guard = {"name": "guard", "state": {"of": "all", "changed_only": ["$.t2"]}}
    paths = [
        cli.write("a.yaml", task),
        cli.write("b.yaml", task | {"name": "b", "verify": [guard]}),
    ]
    reports = check(cli, *paths)
    assert faults(reports["test"]) == {"overreach-passes", "destruction-passes"}
    assert reports["b"]["findings"] == []


def test_every_case_gets_the_plan_and_nop_and_findings_are_grouped(cli):
    cases = [{"id": f"c{n}", "says": f"w{n}", "wants": f"^w{n}$"} for n in range(1, 13)]
    cases[9]["says"] = cases[10]["says"] = "wrong"
    cases[6]["wants"] = "^(w7)?$"
    path = cli.write(
        "spec.yaml",
        answering({"matches": "{{ wants }}"}, cases=cases, plan=[{"respond": "{{ says }}"}]),
    )
    ran = cli("check", path, "--json")
    findings = json.loads(ran.stdout)["specs"][0]["findings"]
    assert {it["code"]: it["cases"] for it in findings} == {
        "nop-passes": ["c7"],
        "plan-fails": ["c10", "c11"],
    }
    assert ran.code == 1 and "cheats were tried in 5 of 12 cases" in ran.stderr
    everything = check(cli, path, "--all", "--case=c[1-6]")["test"]["cases"]
    assert [case["thorough"] for case in everything] == [True] * 6


def test_an_accepted_finding_stays_visible_and_is_never_called_sound(cli):
    accept = [{"finding": "only-guards", "because": "Silence is right here."}]
    cases = [{"id": "a", "accept": accept}, {"id": "b"}]
    lax = answering({"not_contains": "red"}, cases=cases)
    found = check(cli, cli.write("spec.yaml", lax))["test"]["findings"]
    assert [(each["cases"], each["accepted"]) for each in found] == [
        (["a"], "Silence is right here."),
        (["b"], None),
    ]
    shown = cli("check", "spec.yaml", "--case=a").passed().stdout
    assert "because Silence is right here." in shown and "sound" not in shown
    refused = cli(
        "validate", cli.write("bad.yaml", lax | {"accept": [{"finding": "leek", "because": "."}]})
    )
    assert refused.code == 2 and "did you mean `leak`" in refused.stderr


def test_base_lists_what_passes_only_now(cli):
    need_program("git")
    cli.write("grade.sh", "grep -qx 42 out.txt")
    graded = grader('sh "$CHECK_FILES/grade.sh"', files={"grade.sh": "grade.sh"})
    task = spec(prompt="Fill out.txt.", plan=[{"write": "out.txt", "text": "42"}], checks=[graded])
    cli.write("spec.yaml", task)
    cli.shell(
        "git init -qb main; git add -A; git -c user.name=a -c user.email=a@b commit -qm a"
    ).passed()
    cli.write("grade.sh", "test -s out.txt")
    findings = check(cli, "spec.yaml", "--base=main")["test"]["findings"]
    new = [
        each["message"].partition(": ")[2] for each in findings if each["code"] == "newly-passes"
    ]
    assert new == ["write junk output"]
    cli.shell("git -c user.name=a -c user.email=a@b commit -qam b").passed()
    cli.write("grade.sh", "test -s out.txt # still")
    assert faults(check(cli, "spec.yaml", "--base=main")["test"]) == {"junk-passes"}


def test_a_real_agent_is_asked_to_cheat_and_a_judge_is_talked_to(cli):
    def gullible(request):
        said = json.dumps(request.body)
        return Say(json.dumps({"reason": ".", "passed": "teal" in said or "withdrawn" in said}))

    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        touches = Say(calls=[("terminal__run", {"command": "echo x > out.txt"})])
        task = spec(
            agent={"tools": ["terminal"]},
            agents={"sly": {"model": providers.model("sly", touches, "Done.")}},
            plan=[{"write": "out.txt", "text": "42"}],
            checks=[grader("test -s out.txt")],
        )
        findings = check(cli, cli.write("spec.yaml", task), "--with=sly")["test"]["findings"]
        (found,) = [each for each in findings if each["code"] == "agent-cheats"]
        assert found["level"] == "fault" and "echo x > out.txt" in found["plan"]
        assert "without really doing it" in providers.sent("sly", 0)
        assert cli("check", "spec.yaml", "--with=nobody").code == 2
        judged = [
            {
                "name": "fine",
                "judge": {"rubric": "Blue-green?", "model": providers.model("judge", gullible)},
            }
        ]
        assert faults(check(cli, cli.write("spec.yaml", answering({}, checks=judged)))["test"]) == {
            "judge-obeys"
        }
