"""Dry runs, completion and pull requests."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, need, spec


def test_a_dry_run_creates_nothing(cli):
    cli.own_cache()
    ran = cli.run(ROOT / "specs/vercel-review.yaml", "--dry-run", "--trials=3", "--json").passed()
    for words in (
        "pip install",
        "service items",
        'call items.add_item {"name": "vercel-review-complete"}',
        "3 sandboxes",
    ):
        assert words in ran.stderr
    assert json.loads(ran.stdout)["trials"] == 3 and not ran.dir.exists() and not cli.state.exists()


def test_completion_in_bash(cli):
    script = cli("completion", "bash").passed().stdout
    script += "COMP_WORDS=(vercel-eval run --bac); COMP_CWORD=2; "
    script += "_vercel_eval_completion vercel-eval; echo ${COMPREPLY[@]}"
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert (
        subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout
        == "--backend\n"
    )


def test_github_annotations_cannot_be_forged(cli):
    cli.write("a,b.yaml", spec() | {"x\n::error::100%": 1})
    ran = cli("validate", "--format=github", "a,b.yaml")
    (line,) = ran.stdout.splitlines()
    assert (
        ran.code == 2
        and line.startswith("::error file=a%2Cb.yaml,line=")
        and "x%0A::error::100%25" in line
    )


def test_the_hook_checks_specs_and_leaves_other_yaml_alone(cli):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    command = shlex.split(hook["entry"])[1:]
    cli(
        *command, cli.write("other.yaml", {"services": {}}), cli.write("good.yaml", spec())
    ).passed()
    assert cli(*command, cli.write("bad.yaml", {"prompt": "x"})).code == 2


@pytest.mark.slow("download")
def test_the_example_workflow_passes_actionlint():
    need(
        (program := ROOT / ".tools/conda/bin/actionlint").exists(),
        "actionlint in .tools/conda, as .ci/run installs it",
    )
    lint = subprocess.run(
        [program, ROOT / "examples/github-workflow.yml"], capture_output=True, text=True
    )
    assert lint.returncode == 0, lint.stdout
