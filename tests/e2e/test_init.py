"""`init` and its starters."""

import os
import sys
from pathlib import Path

import pytest

from harness import need_program
from vercel_eval.authoring.starter import STARTERS


@pytest.mark.parametrize("starter", STARTERS)
def test_the_commands_that_a_starter_suggests_pass_in_a_checkout(cli, starter):
    need_program("git")
    cli.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    cli.env["ANTHROPIC_API_KEY"] = "never-sent"
    cli.shell("git init -q").passed()
    said = cli("init", "my evals", "--starter", starter).passed().stdout
    if "`git add`" in said:
        cli.shell("git add .").passed()
    lines = [line for line in said.splitlines() if line.startswith("  vercel-eval ")]
    assert len(lines) == (3 if starter == "skill" else 2)
    for line in lines:
        ran = cli.shell(f"{line} --dry-run" if "--agents" in line else line).passed()
        assert "warning" not in ran.stderr
    cli("validate", "my evals").passed()


def test_the_spec_is_named_after_its_file_and_has_a_schema_beside_it(cli):
    cli("init", "new folder/1.10.yaml").passed()
    text = (cli.work / "new folder/1.10.yaml").read_text()
    assert 'name: "1.10"' in text and "$schema=./spec.schema.json" in text
    assert (cli.work / "new folder/spec.schema.json").exists()


@pytest.mark.parametrize("name", ["spec.yaml", "repo/initials.py"])
def test_nothing_is_written_if_one_file_exists(cli, name):
    mine = cli.write(name, "mine")
    ran = cli("init", "--starter", "coding")
    assert ran.code == 2 and f"{name} exists already" in ran.stderr
    assert [path for path in cli.work.rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"


def test_the_spec_cannot_take_the_place_of_another_file_of_the_starter(cli):
    ran = cli("init", "agents.yaml", "--starter", "skill")
    assert ran.code == 2 and "another name" in ran.stderr and not list(cli.work.iterdir())
