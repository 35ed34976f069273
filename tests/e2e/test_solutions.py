"""Solutions in a spec: which cases get them, what they stand in for, and where they never go."""

import json
import subprocess

import yaml

from harness import grader, spec
from vercel_eval.spec.load import load

WRITES_OUT = [{"write": "out", "text": "good"}]
HAS_OUT = grader("grep good out")
EXPECTED = {"expect": "pass", "plan": [{"write": "out", "from": "out.txt"}]}


def solution(name, expect="pass", plan=(), **rest):
    return {"name": name, "expect": expect, "plan": list(plan), **rest}


def without_plan(**rest):
    return spec(**rest) | {"agent": {}}


def in_folder(cli, folder="solutions/good", text="good"):
    cli.write(f"{folder}/solution.yaml", EXPECTED)
    cli.write(f"{folder}/out.txt", text)


def by_case(path):
    loaded = load(path)
    return {
        case.id: {each.name: each.expect for each in loaded.solutions_of(case)}
        for case in loaded.cases
    }


def test_each_case_gets_the_solutions_that_apply_to_it(cli):
    base = spec(checks=[HAS_OUT], solutions=[{"folders": "solutions/*"}, {"folders": "none/*"}])
    cli.write("base/base.yaml", base)
    in_folder(cli, "base/solutions/good")
    in_folder(cli, "tasks/a/solutions/own")
    cli.write("tasks/a/case.yaml", {"solutions": [{"folders": "solutions/*"}]})
    cli.write("tasks/b/case.yaml", {"checks": [grader("true", name="extra")]})
    more = [
        solution("only a", "fail", case="a"),
        solution("extra", {"extra": "pass"}),
        solution("both", {"extra": "pass", "grader": "fail"}),
        {"folders": "base/solutions/good"},
    ]
    child = {"extends": "base/base.yaml", "name": "child", "cases": {"folders": "tasks/*"}}
    path = cli.write("spec.yaml", child | {"solutions": more})
    wanted = {
        "a": {"own": "pass", "good": "pass", "only a": "fail", "both": {"grader": "fail"}},
        "b": {"good": "pass", "extra": {"extra": "pass"}, "both": more[2]["expect"]},
    }
    assert by_case(path) == wanted
    assert cli("validate", path).passed().stderr == ""
    assert by_case(cli.write("whole.yaml", cli("expand", path).passed().stdout)) == wanted
    for case, solutions in wanted.items():
        expanded = cli("expand", path, "--case", case).passed().stdout
        assert by_case(cli.write("one.yaml", expanded)) == {case: solutions}


def test_a_file_of_cases_can_hold_solutions_or_a_var_of_that_name(cli):
    cell = json.dumps([solution("own", "fail")]).replace('"', '""')
    cli.write("cases.csv", f'id,solutions\na,"{cell}"\nb,\n')
    path = cli.write("spec.yaml", spec(cases="cases.csv"))
    assert by_case(path) == {"a": {"own": "fail"}, "b": {}}
    cli.write("cases.jsonl", json.dumps({"id": "a", "solutions": ["good"]}))
    plan = [{"write": "out", "text": "{{ solutions[0] }}"}]
    cli.run(spec(cases="cases.jsonl", plan=plan, checks=[HAS_OUT])).passed()


def test_an_inherited_solution_of_a_replaced_case_is_left_out(cli):
    cli.write("base.yaml", spec(cases=[{"id": "a"}], solutions=[solution("old", case="a")]))
    path = cli.write("spec.yaml", {"extends": "base.yaml", "name": "b", "cases": [{"id": "b"}]})
    assert "this inherited solution is left out" in cli("validate", path).passed().stderr


def test_a_solution_that_must_pass_stands_in_for_the_plan(cli):
    plan = [{"write": "{{ file }}", "text": "{{ file }}"}]
    content = without_plan(
        cases=[{"file": "a"}, {"file": "b"}],
        checks=[grader('test "$(cat $F)" = $F', env={"F": "{{ file }}"})],
        solutions=[solution("idle", "fail"), solution("right", plan=plan)],
    )
    cli.run(content, "--agent", "plan").passed()
    content["solutions"][1]["case"] = 1
    refused = cli.run(content, "--agent", "plan")
    assert refused.code == 2 and "`agent" in refused.stderr


def test_the_control_names_the_solution_that_stands_in(cli):
    content = without_plan(checks=[grader("false")], solutions=[solution("right", plan=WRITES_OUT)])
    ran = cli.run(content, "--agent", "nop")
    assert ran.outcome == (3, "error", "grade")
    assert "the solution `right`, which must pass, fails" in ran.trial["failure"]["message"]


def test_only_a_stand_in_for_same_as_changes_the_digest(cli):
    def digest(content):
        return load(cli.write("spec.yaml", content)).digest

    copies = {"seed": [{"write": ".", "from": "."}], "solutions": [{"folders": "solutions/*"}]}
    cli.write("data.txt", "data")
    before = digest(without_plan(**copies) | {"agent": {"command": {"run": "true"}}})
    in_folder(cli)
    assert digest(without_plan(**copies) | {"agent": {"command": {"run": "true"}}}) == before

    same = {"name": "same", "state": {"of": "out", "same_as": "plan"}}
    state = {"out": {"read": "out", "format": "text", "default": ""}}
    content = without_plan(checks=[same], state=state, **copies)
    content["agent"] = {"command": {"run": "printf good > out"}}
    before = digest(content)
    cli.run(content).passed()
    in_folder(cli, text="other")
    assert digest(content) != before
    assert cli.run(content).outcome == (1, "fail", "grade")


def test_no_spec_copies_a_solution(cli):
    in_folder(cli)
    cli.write("exercise/solution.yaml", "kind: Pod\n")
    listing = "find . -type f | sort | xargs"
    content = spec(
        images={"app": {"copy": {"copied": "."}}},
        sandboxes={"main": {"image": "app"}},
        seed=[{"write": "seeded", "from": "."}],
        state={"files": {"run": listing, "format": "text"}},
    )
    cli.own_cache()
    files = cli.run(content).passed().trial_file("environment-state.json")["seed"]["files"]
    assert files.split() == ["./copied/exercise/solution.yaml", "./seeded/exercise/solution.yaml"]


def test_a_build_context_has_no_solution(cli):
    in_folder(cli)
    cli.write("Dockerfile", "FROM scratch\nCOPY . /app\n")
    loaded = load(cli.write("spec.yaml", spec(images={"app": {"dockerfile": "Dockerfile"}})))
    assert [file.name for file in loaded.images["app"].context.files] == ["Dockerfile"]


def test_what_a_solution_holds_is_no_spec_and_no_case(cli):
    content = spec(cases={"folders": "*"}, solutions=[{"folders": "solutions/*"}])
    path = cli.write("evals/spec.yaml", content)
    cli.write("evals/first/case.yaml", "")
    in_folder(cli, "evals/solutions/good")
    written = cli.write("evals/solutions/good/files/spec.yaml", "prompt: by an agent\n")
    assert cli("validate", "evals").passed().stdout == "ok evals/spec.yaml\n"
    assert cli("validate", "--only-specs", written).passed().text == ""
    assert list(by_case(path)) == ["first"]


def test_changed_runs_a_spec_only_for_a_solution_that_stands_in(cli):
    content = without_plan(checks=[HAS_OUT], solutions=[{"folders": "solutions/*"}])
    path = cli.write("spec.yaml", content)
    in_folder(cli)
    cli.write("solutions/good/spec.yaml", "prompt: by an agent\n")
    script = "git init -q; git add .; git -c user.name=a -c user.email=a@b.c commit -qm first"
    subprocess.run(["sh", "-ec", script], cwd=cli.work, check=True)
    cli.write("solutions/idle/solution.yaml", {"expect": "fail", "plan": []})
    assert "1 spec unchanged" in cli.run(path, "--changed", "HEAD").passed().text
    assert "by an agent" not in cli("diff", "--base", "HEAD").passed().text
    in_folder(cli, text="bad")
    assert cli.run(path, "--changed", "HEAD").outcome == (1, "fail", "grade")


STEPS = """
- {write: link-to-file, text: new, mode: 600}
- {write: link-to-folder/, folder: true}
- {write: was-folder, link: target}
- {write: was-file, folder: true, mode: "0750"}
- {write: pipe, text: "", mode: 0o755}
- {write: locked/kept, text: new, mode: 444}
- {write: locked/deep/added, text: new, mode: 644}
- {write: hard, text: new, mode: 644}
- {remove: locked/gone}
- {remove: other-link/}
- {remove: never/there}
- {write: "{{ n }}", text: "{{ n }}\\r\\n", literal: true}
"""
WORLD = """
printf old > target; ln target hard; ln -s target link-to-file; mkfifo pipe; touch was-file
mkdir -p folder was-folder/inner locked/gone; touch folder/kept locked/kept locked/gone/file
ln -s folder link-to-folder; ln -s folder other-link; chmod 444 locked/kept; chmod 555 locked/gone locked
"""
LEFT = """
test "$(cat target link-to-file locked/kept locked/deep/added hard)" = oldnewnewnewnew
test "$(stat -c %a link-to-file was-file pipe locked/kept locked | xargs)" = "600 750 755 444 555"
test "$(readlink was-folder)" = target; test -f pipe; test -d was-file; test -e folder/kept
test ! -L link-to-folder; test -d link-to-folder; test ! -L other-link; test ! -e locked/gone
printf '{{ n }}\\r\\n' | cmp - '{{ n }}'
"""


def test_file_steps_replace_what_is_there(anywhere, target):
    # Permissions are no obstacle to root, so the plan has another user's rights where it can.
    agent = {"run_as": "nobody"} if target.settings["name"] == "docker" else {}
    seed = [{"run": WORLD}, *([{"run": "chown -hR nobody ."}] if agent else [])]
    content = spec(vars={"n": 1}, seed=seed, checks=[grader(LEFT)], agent=agent)
    text = yaml.safe_dump(content).replace(
        "  plan: []\n", "  plan:" + STEPS.replace("\n", "\n  ")[:-2]
    )
    assert anywhere.run(text).passed().trial["agent_ended"] is None
