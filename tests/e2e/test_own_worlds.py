"""Specs that share a base, and cases with a world of their own, through each command."""

import json
import signal
import subprocess

import pytest

from harness import eventually, grader, spec

BASE = """\
version: 1
cases: {folders: "tasks/*"}
vars: {outputs: [], nap: 0}
images:
  own: {copy: {flavour: "flavours/{{ flavour }}"}}
sandboxes:
  main: {image: own, network: none}
seed:
  - {write: input, from: "tasks/{{ id }}/input"}
  - {write: input, text: "more ", when: "{{ outputs }}"}
prompt: Say what the files hold.
agent:
  plan:
    - {run: [sleep, "{{ nap }}"], when: "{{ nap }}"}
    - {run: cat input flavour, save: files}
    - respond: "{{ files.stdout }}"
scoring:
  checks:
    - {name: reads, response: {equals: "{{ want }}"}}
    - {name: says, when: "{{ outputs }}", weight: 3, response: {contains: "{{ outputs }}"}}
"""


@pytest.fixture
def path(cli):
    cli.write("shared/base.yaml", BASE)
    for flavour in ("sweet", "sour"):
        cli.write(f"shared/flavours/{flavour}", flavour)
    for id, values in {
        "a": {"flavour": "sweet", "want": "a sweet"},
        "b": {"flavour": "sour", "want": "b sour"},
        "c": {"flavour": "sour", "want": "more sour", "outputs": ["more"]},
    }.items():
        cli.write(f"shared/tasks/{id}/case.yaml", values)
        cli.write(f"shared/tasks/{id}/input", f"{id} ")
    return cli.write("evals/one.yaml", "extends: ../shared/base.yaml\nname: one\n")


def scores(result):
    return {trial["case"]: trial["score"] for trial in result["trials"]}


def commit(cli):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@t.test"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], cwd=cli.work, check=True)


def test_each_case_gets_its_own_image_files_steps_and_checks(anywhere, path):
    run = anywhere.start(path)
    result = run.finish().passed().result
    assert scores(result) == {"a": 1, "b": 1, "c": 1}
    assert sum(each["type"] in ("image.build", "image.cached") for each in run.events()) == 2
    says = [trial["checks"][1] for trial in result["trials"]]
    assert [(each.get("skipped", False), each["weight"]) for each in says] == [
        (True, 0),
        (True, 0),
        (False, 3),
    ]


def test_a_check_that_is_off_earns_nothing_and_a_failure_names_the_base(cli, path):
    ran = cli.run(path, "--agent=nop")
    assert ran.code == 1 and set(scores(ran.result).values()) == {0}
    assert "shared/base.yaml:19" in ran.text


def test_the_trial_decides_a_condition_on_a_saved_result(cli):
    seed = [
        {"run": "printf yes", "save": "asked"},
        {"write": "on", "text": "", "when": "{{ asked.stdout == 'yes' }}"},
        {"write": "off", "text": "", "when": "{{ asked.stdout == 'no' }}"},
    ]
    checks = [
        grader("test -e on && test ! -e off"),
        grader("false", "never") | {"when": "{{ asked.exit_code }}"},
    ]
    assert cli.run(spec(seed=seed, checks=checks)).passed().checks["never"]["skipped"]


def test_a_cases_own_check_counts(cli):
    own = [{"name": "own", "response": {"equals": "something else"}}]
    ran = cli.run(spec(cases=[{"id": "a"}, {"id": "b", "checks": own}]))
    assert scores(ran.result) == {"a": 1, "b": 0.5}


def test_a_dry_run_expand_and_check_see_each_case(cli, path):
    assert "tasks/b/input" in cli("run", path, "--dry-run", "--case=b").passed().stdout
    assert "../shared/flavours/sour" in cli("expand", path, "--case=b").passed().stdout
    cli.write("shared/tasks/c/case.yaml", {"flavour": "sour", "want": "c sweet"})
    checked = cli("check", path, "--case=c")
    assert checked.code == 1 and "reads" in checked.text


def test_resume_notices_one_cases_file_and_regrade_one_cases_checks(cli, path):
    run = cli.start(path, "--jobs=1", "--var=nap=0.4")
    eventually(lambda: any(each["type"] == "trial.end" for each in run.events()))
    run.process.send_signal(signal.SIGINT)
    run.finish()
    cli.write("shared/tasks/b/input", "changed")
    refused = cli("run", "--resume", run.dir)
    assert refused.code == 2 and "tasks/b/input" in refused.stderr
    cli.write("shared/tasks/b/input", "b ")
    cli("run", "--resume", run.dir).passed()

    # `outputs` also turns a seed step on, so that b is no longer the world that was played.
    for edit, score in [({"want": "b sweet"}, 0), ({"want": "b sour", "outputs": ["x"]}, None)]:
        cli.write("shared/tasks/b/case.yaml", {"flavour": "sour", **edit})
        regraded = json.loads(cli("regrade", run.dir, "--json").stdout)
        assert scores(regraded) == {"a": 1, "b": score, "c": 1}


def test_diff_shows_an_edit_once_with_what_it_touches(cli, path):
    cli.write("evals/two.yaml", "extends: ../shared/base.yaml\nname: two\n")
    cli.write("evals/apart.yaml", "extends: one.yaml\nname: n\nsandboxes: {main: {network: none}}")
    commit(cli)
    cli.write("shared/base.yaml", BASE.replace("network: none", "network: all"))
    shown = cli("diff", "--base=HEAD", "evals", "--fail-on=widened")
    assert shown.code == 1 and shown.stdout.count("WIDENED") == 1
    assert "2 specs: evals/one.yaml, evals/two.yaml" in shown.stdout
    assert "shared/base.yaml:7" in shown.stdout

    cli.write("shared/base.yaml", BASE)
    cli.write("shared/tasks/b/input", "edited")
    shown = cli("diff", "--base=HEAD").passed().stdout
    assert shown.count("+ edited") == 1 and "1 case: b" in shown


def test_diff_shows_nothing_of_a_base_outside_what_it_compares(cli):
    cli.write("private.yaml", "prompt: hush-hush\n")
    cli.write("old/spec.yaml", spec())
    new = spec(extends="../private.yaml")
    del new["prompt"]
    cli.write("new/spec.yaml", new)
    for format in ("text", "markdown", "json"):
        shown = cli("diff", "old", "new", f"--format={format}").text
        assert "outside the compared trees" in shown and "hush" not in shown
