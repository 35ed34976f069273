"""`--tag`, `--case` and `--changed`, and the example workflow that gates on them."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, grader, need_program, spec

COMMIT = "git add -A && git -c user.name=test -c user.email=test@example.com commit -qm a"


def chosen(cli, *flags):
    ran = cli("run", "evals", "--json", *flags).passed()
    return [f"{each['spec']}/{each['case']}" for each in json.loads(ran.stdout)["trials"]]


def test_tags_and_globs(cli):
    cases = [{"id": "a1", "tags": ["x"]}, {"id": "a2"}, {"id": "b[1]"}, {"id": "b1"}]
    cli.write("evals/one.yaml", spec(name="one", cases=cases))
    cli.write("evals/two.yaml", spec(name="two", tags=["y"]))
    assert chosen(cli, "--case=a*", "--case=b[1]") == ["one/a1", "one/a2", "one/b[1]"]
    cli.write("evals/other.yaml", spec(name="other", secrets=["NEVER_SET"]))
    assert chosen(cli, "--tag=x", "--tag=y") == ["one/a1", "two/default"]
    for flags, words in (
        (["--tag=x", "--tag=z"], "--tag z: no spec or case has it"),
        (["--case=z*"], "no such case"),
        (["--case=a2", "--tag=x"], "no case matches both"),
    ):
        refused = cli("run", "evals", *flags)
        assert refused.code == 2 and words in refused.stderr
    assert "nothing to run" in cli("run", "evals/two.yaml", "--shard=2/2").stdout


@pytest.fixture
def repository(cli):
    need_program("git")
    checks = [{"name": "agrees", "response": {"equals": "yes"}}]
    base = spec(plan=[{"respond": "yes"}], checks=checks)
    del base["name"]
    cli.write("evals/base.yaml", base)
    cli.write("evals/heir.yaml", {"extends": "base.yaml", "name": "heir"})
    cli.write("evals/prompt.md", "Agree.")
    cli.write("evals/own.yaml", base | {"name": "own", "prompt": {"from": "prompt.md"}})
    cli.shell(f"git init -qb main && {COMMIT}").passed()
    return cli


def edit(cli, name, old, new):
    path = cli.work / "evals" / name
    path.write_text(path.read_text().replace(old, new, 1))


def test_changed_goes_by_meaning_through_bases_and_files(repository):
    cli = repository
    edit(cli, "own.yaml", "version: 1", "version: 1 # a comment")
    assert (
        "2 specs unchanged since main, so there is nothing"
        in cli("run", "evals", "--changed=main").passed().stdout
    )
    edit(cli, "prompt.md", "Agree", "Say yes")
    assert chosen(cli, "--changed=main") == ["own/default"]
    cli.shell(COMMIT).passed()
    edit(cli, "base.yaml", "Do it", "Do so")
    cli.write("evals/new.yaml", spec(name="new"))
    assert chosen(cli, "--changed=main") == ["heir/default", "new/default"]
    cli.shell(COMMIT).passed()
    assert len(json.loads(cli("run", "--resume=last", "--json").passed().stdout)["trials"]) == 2
    refused = cli("run", "evals", "--changed=nowhere")
    assert refused.code == 2 and "--changed: Git knows no revision" in refused.stderr


def test_changed_sees_the_files_that_a_var_chooses(repository):
    cli = repository
    seed = [{"write": "it", "from": "{{ size }}.txt"}]
    cli.write("evals/sized.yaml", spec(name="sized", vars={"size": "small"}, seed=seed))
    for size in ("small", "large"):
        cli.write(f"evals/{size}.txt", "old")
    cli.shell(COMMIT).passed()
    assert chosen(cli, "--changed=main", "--var=size=large") == []
    cli.write("evals/large.txt", "new")
    assert chosen(cli, "--changed=main") == []
    assert chosen(cli, "--changed=main", "--var=size=large") == ["sized/default"]
    cli.write("evals/huge.txt", "new")
    assert chosen(cli, "--changed=main", "--var=size=huge") == ["sized/default"]


def left_out(cli, *flags, path="evals"):
    """How many specs `--changed` leaves out."""
    said = cli("run", path, "--changed=main", "--dry-run", *flags).passed().text
    return int(re.search(r"(\d+) specs? unchanged", said)[1])


@pytest.fixture
def inputs(repository):
    """A third spec and a file of agents, which between them read every kind of file."""
    cli = repository
    content = spec(
        name="all",
        cases={"folders": "tasks/*"},
        seed=[{"write": "data", "from": "data"}, {"write": "it", "from": "chosen"}],
        checks=[grader("true", files={"g": "grade.sh"})],
    )
    cli.write("evals/all.yaml", content)
    cli.write("evals/tasks/a/case.yaml", "order: {x: 1, y: 2}\n")
    cli.write("evals/tasks/b/note", "b")
    for name in ("data/one", "data/two", "first", "second", "grade.sh"):
        cli.write(f"evals/{name}", name)
    cli.write("team/preset.yaml", {"command": {"run": "echo yes"}})
    cli.write("team/base.yaml", {"agents": {"one": {"use": "preset.yaml"}}})
    for name in ("a", "b"):
        agents = {"two": {"command": {"run": f"echo {name}"}}}
        cli.write(f"team/{name}.yaml", {"extends": "base.yaml", "agents": agents})
    links = "ln -s first evals/chosen && ln -s a.yaml team/agents.yaml && ln -s evals suite"
    cli.shell(f"{links} && cp -a evals next && echo More >> next/prompt.md && {COMMIT}").passed()
    return cli


@pytest.mark.parametrize(
    ("change", "unchanged"),
    [
        ("echo '# a comment' >> team/a.yaml", 3),
        ("git mv evals/own.yaml evals/moved.yaml", 3),
        ("sed -i s/echo/printf/ team/a.yaml", 0),
        ("sed -i s/one/first/ team/base.yaml", 0),
        ("sed -i s/yes/no/ team/preset.yaml", 0),
        ("ln -sf b.yaml team/agents.yaml", 0),
        ("ln -sfn next suite", 2),
        ("ln -sf second evals/chosen", 2),
        ("echo more >> evals/first", 2),
        ("rm evals/data/one", 2),
        ("git mv evals/data/one evals/data/three", 2),
        ("chmod +x evals/grade.sh", 2),
        ("rm -r evals/tasks/b", 2),
        ("mkdir evals/tasks/c", 2),
        ("echo 'order: {y: 2, x: 1}' > evals/tasks/a/case.yaml", 2),
    ],
)
def test_changed_sees_every_input(inputs, change, unchanged):
    inputs.shell(change).passed()
    flags = ("--agents=team/agents.yaml", "--allow-unisolated")
    assert left_out(inputs, *flags, path="suite") == unchanged


def test_changed_runs_what_git_cannot_vouch_for(repository):
    cli = repository
    agent = {"command": {"run": "echo yes"}}
    outside = cli.write("../agents.yaml", {"agents": {"mine": agent}})
    cli.write("../config/vercel-eval/agents/mine.yaml", agent)
    seed = [{"write": "it", "from": str(cli.work / "evals/prompt.md")}]
    cli.write("evals/absolute.yaml", spec(name="absolute", seed=seed))
    cli.shell(COMMIT).passed()
    assert left_out(cli) == 2
    assert left_out(cli, "--agent=mine", "--allow-unisolated") == 0
    said = cli("run", "evals", "--changed=main", "--agents", outside, "--dry-run").text
    assert (
        f"`own` is not left out, as Git cannot tell whether {outside.resolve()} has changed" in said
    )


@pytest.mark.parametrize(
    "part",
    [
        {"agent": {"custom": {"use": "mine"}}},
        {"checks": [{"name": "c", "custom": {"use": "mine"}}]},
    ],
)
def test_changed_does_not_vouch_for_a_plug_in(repository, part):
    repository.write("evals/plugged.yaml", spec(name="plugged", **part))
    repository.shell(COMMIT).passed()
    said = repository("run", "evals", "--changed=main", "--dry-run").text
    assert "cannot tell whether the plug-in `mine` has changed" in said


def test_changed_mentions_a_changed_spec_that_other_flags_leave_out(repository):
    cli = repository
    cli.write("evals/new.yaml", spec(name="new", cases=[{"id": "fresh"}]))
    said = cli("run", "evals", "--changed=main", "--case=default").passed().stdout
    assert "2 specs unchanged since main, and the other flags leave no trial of the rest" in said


@pytest.mark.parametrize("trouble", [{"seed": [{"run": "false"}]}, {"plan": [{"respond": "no"}]}])
def test_the_gate_lets_an_eval_that_never_passed_be_mended_or_removed(repository, trouble):
    cli = repository
    checks = [{"name": "agrees", "response": {"equals": "yes"}}]
    cli.write("evals/bad.yaml", spec(name="bad", checks=checks, **trouble))
    cli.shell(COMMIT).passed()
    cli("run", "evals", "--keep=never", "--output=../base")
    cli.write("evals/bad.yaml", spec(name="bad", checks=checks, plan=[{"respond": "yes"}]))
    cli("run", "evals", "--changed=main").passed()
    cli("compare", "../base", "last", "--fail-on=regressed", "--fail-on=worse").passed()
    cli.shell("rm evals/bad.yaml").passed()
    cli("run", "evals", "--changed=main").passed()
    cli("compare", "../base", "last", "--fail-on=regressed", "--fail-on=worse").passed()


def test_a_baseline_that_skipped_a_spec_does_not_make_it_new(repository):
    cli = repository
    cli("run", "evals", "--changed=main", "--output=../empty").passed()
    cli("run", "evals", "--shard=2/2", "--output=../half").passed()
    edit(cli, "base.yaml", "respond: 'yes'", "respond: 'no'")
    assert cli("run", "evals", "--changed=main", "--keep=never").code == 1
    for baseline in ("../empty", "../half"):
        stopped = cli("compare", baseline, "last", "--fail-on=regressed")
        assert stopped.code == 1 and "no case was graded on both sides" in stopped.stderr


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ("true", 0, "Left out as unchanged: 2 specs"),
        ("echo Again. >> evals/prompt.md", 0, "100% → 100%"),
        ("sed -i \"s/respond: 'yes'/respond: 'no'/\" evals/base.yaml", 1, "fails 1 of 1"),
        ("rm evals/own.yaml", 1, "has no result"),
    ],
)
def test_the_example_workflow_stops_a_regression(repository, change, code, words):
    cli = repository
    cli.shell(change).passed()
    cli.env |= {
        "BASE": "main",
        "RUNNER_TEMP": str(cli.folder),
        "GITHUB_STEP_SUMMARY": str(cli.folder / "summary.md"),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    workflow = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_text())
    scripts = {step.get("name"): step.get("run") for step in workflow["jobs"]["evals"]["steps"]}
    *runs, gate = (
        cli.shell(shlex.join(["bash", "-ec", scripts[name]]))
        for name in ("Run the base branch", "Run what changed", "Stop a regression")
    )
    assert [ran.passed().code for ran in runs] == [0, 0]
    assert gate.code == code, gate.text
    assert words in (cli.folder / "summary.md").read_text()


def test_the_example_workflow_saves_on_a_push_the_run_that_pull_requests_look_for(repository):
    cli = repository
    workflow = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_text())
    job = workflow["jobs"]["evals"]
    assert workflow[True]["push"] == {"branches": ["main"]}  # YAML 1.1 reads `on` as true
    assert job["env"]["BASE"] == "${{ github.event.pull_request.base.sha || github.sha }}"
    on_push = [it for it in job["steps"] if "'pull_request'" not in it.get("if", "")]
    restore, run, save, _report = on_push[-4:]
    assert "cache/restore@" in restore["uses"] and "cache/save@" in save["uses"]
    cached = {"path": "${{ runner.temp }}/base", "key": "evals-${{ env.BASE }}${{ env.NO_MODELS }}"}
    assert restore["with"] == save["with"] == cached
    cli.env |= {
        "BASE": "main",
        "RUNNER_TEMP": str(cli.folder),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    script = shlex.join(["bash", "-ec", run["run"]])
    assert cli.shell(script).passed().stdout and (cli.folder / "base/result.json").exists()
    assert cli.shell(script).passed().stdout == ""
