"""Losing a standard stream changes no exit code."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from harness import COMMAND, ROOT, Running, grader, need, spec

STORED = ROOT / "tests/fixtures/format-1/run"


def redirected(cli, redirections, *arguments):
    """Runs the command with its stdout on a pipe that has no reader, unless it is redirected."""
    if "/dev/full" in redirections:
        need(Path("/dev/full").exists(), "/dev/full")
    reader, writer = os.pipe()
    os.close(reader)
    prefix = ["sh", "-c", f'exec "$@" {redirections}', "sh"]
    ran = cli(*arguments, prefix=prefix, stdout=writer)
    os.close(writer)
    return ran


@pytest.mark.parametrize(
    "redirections",
    [
        "2>&1",
        "<&- >&- 2>&-",
        ">&-",
        "2>&-",
        ">/dev/full",
        ">/dev/full 2>&1",
    ],
)
def test_a_run_finishes_and_cleans_up(cli, redirections):
    cli.write("spec.yaml", spec(plan=[{"run": "echo hi"}]))
    flags = ["--json", "--output=out", "--junit=junit.xml"]
    redirected(cli, redirections, "run", "spec.yaml", *flags).passed()
    assert "<testcase" in (cli.work / "junit.xml").read_text()
    events = (cli.work / "out/events.jsonl").read_text().splitlines()
    assert [json.loads(line)["type"] for line in events][-1] == "run.end"
    assert not cli.local_sandboxes()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--help"], 0),
        (["nonsense"], 2),
        (["completion", "bash"], 0),
        (["show", "nope"], 2),
        (["report", STORED, "--output=r.html"], 0),
        (["report", STORED, "--format=csv", "--output=/dev/stdout"], 0),
    ],
)
def test_other_commands_keep_their_codes(cli, arguments, code):
    for redirections in ("2>&1", ">&- 2>&-"):
        assert redirected(cli, redirections, *arguments).code == code


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", STORED, "--format=csv"],
        ["show", STORED],
        ["compare", STORED, STORED],
        ["schema"],
        ["completion", "bash"],
    ],
)
def test_a_product_that_cannot_be_written_is_an_error(cli, arguments):
    ran = redirected(cli, ">/dev/full", *arguments)
    assert ran.code == 3 and "error: cannot write to stdout: No space left" in ran.stderr


def test_a_run_outlives_its_terminal(cli):
    cli.write("spec.yaml", spec(plan=[{"run": "sleep 1"}]))
    ours, theirs = pty.openpty()
    env = {**os.environ, **cli.env, "CI": "", "TERM": "xterm"}
    command = [*COMMAND, "run", "spec.yaml", "--output=out"]
    with subprocess.Popen(command, cwd=cli.work, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        Running(process, cli.work / "out").reach("phase.start", phase="run")
        os.close(ours)
    assert process.returncode == 0 and not cli.local_sandboxes()


def test_a_shell_command_keeps_its_code_and_an_endless_one_is_stopped(cli):
    kept = cli.run(spec(checks=[grader("false")]))
    shell = ["shell", kept.dir, "main", "--"]
    assert redirected(cli, "<&-", *shell, "sh", "-c", "echo hi; exit 7").code == 7
    assert redirected(cli, "", *shell, "yes").code == 141
    cli("cleanup").passed()
