"""`--tag`, `--case` and `--changed`, and the example workflow that gates on them."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, need_program, spec

COMMIT = "git add -A && git -c user.name=test -c user.email=test@example.com commit -qm a"


def chosen(cli, *flags):
    ran = cli("run", "evals", "--json", *flags).passed()
    return [f"{each['spec']}/{each['case']}" for each in json.loads(ran.stdout)["trials"]]


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_changed_owns_up_to_a_changed_spec_that_other_flags_leave_out(repository):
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


@pytest.mark.slow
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
