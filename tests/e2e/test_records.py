"""What a run writes and shows."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from harness import COMMAND, USE_SANDBOX, grader, spec, with_notes
from trajectories import assert_valid_for_harbor
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.folder import Log
from vercel_eval.text import clip

SECRET = 'kX9/zQ"7w-Yp2é_Lm84vRt'
RUN_FILES = """result.json success.json events.jsonl run.log task.json resources.json images.json source-hashes.json
packages.json build.stdout build.stderr build-command.json trials"""
TRIAL_FILES = """task-instance.json context.json start.json environment-state.json trajectory.json logs objects
result.json"""


def test_every_record_is_written_and_json_is_alone_on_stdout(cli):
    ran = cli.run(spec(plan=USE_SANDBOX), "--json").passed()
    assert json.loads(ran.stdout) == ran.result and ran.result["format"] == 1
    assert sorted(os.listdir(ran.dir)) == sorted(RUN_FILES.split())
    assert sorted(os.listdir(ran.dir / ran.trial["dir"])) == sorted(TRIAL_FILES.split())
    phases = [(phase["name"], phase["status"]) for phase in ran.trial["phases"]]
    assert phases == [
        (name, "ok") for name in ("build", "deploy", "seed", "run", "grade", "verify", "cleanup")
    ]
    again = cli("run", "spec.yaml", "--output", ran.dir)
    assert again.code == 2 and "never overwritten" in again.stderr


def test_runs_go_to_the_state_folder_and_can_be_listed_and_shown(cli):
    cli.write("spec.yaml", spec(plan=[{"run": "echo hello"}]))
    result = json.loads(cli("run", "spec.yaml", "--json").stdout)
    assert result["dir"].startswith(str(cli.state)) and os.listdir(cli.work) == ["spec.yaml"]
    assert result["run"] in cli("runs").stdout
    assert "| hello" in cli("show", "last").stdout
    assert json.loads(cli("show", result["run"][-6:], "--json").stdout) == result
    assert cli("show", "nope").code == 2
    Path(result["dir"], "result.json").write_text('{"a": 1}')
    assert "unreadable" in cli("runs").passed().stdout


@pytest.mark.slow("download")
def test_harbor_accepts_the_trajectory(cli):
    plan = [
        {"call": "notes.add", "args": {"text": "a"}},
        {"run": "false", "may_fail": True},
        {"respond": "done"},
    ]
    ran = cli.run(spec(sandboxes=with_notes(), plan=plan)).passed()
    path = ran.dir / ran.trial["dir"] / "trajectory.json"
    assert_valid_for_harbor(path)
    assert (
        ran.trial_file("trajectory.json")["steps"][1]["tool_calls"][0]["function_name"]
        == "notes__add"
    )


def test_a_secret_is_in_no_record_and_on_no_screen(cli):
    secret = "{{ secrets.TOKEN }}"
    straddling = f'head -c {2**20 - 12} /dev/zero | tr "\\0" .; printf %s "$T"; head -c 99999 /dev/zero; printf %s "$T"'
    straddling += f"; head -c {32 * 1024 - 12} /dev/zero | tr '\\0' ."
    ran = cli.run(
        spec(
            secrets=["TOKEN"],
            sandboxes=with_notes(),
            seed=[{"sandbox": "env", "run": straddling, "env": {"T": secret}}],
            state={"notes": {"call": "notes.list"}},
            plan=[
                {"call": "notes.add", "args": {"text": secret}},
                {"run": straddling, "env": {"T": secret}},
                {"call": "notes.fail", "args": {"text": "x" * 370 + secret + "y" * 900}},
            ],
            checks=[
                {
                    "name": "diff",
                    "state": {"of": "notes", "equals": ["z" * 190 + secret + "z" * 300]},
                },
                grader(["sh", "-c", 'echo "$0" >&2; exit 1', secret], sandbox="env"),
            ],
        ),
        "--json",
        env={"TOKEN": SECRET},
    )
    assert ran.outcome == (1, "fail", "grade") and "[secret TOKEN]" in ran.stderr
    texts = {path: path.read_text() for path in ran.dir.rglob("*") if path.is_file()} | {
        "screen": ran.text
    }
    pieces = [SECRET[start : start + 4] for start in range(len(SECRET) - 3)]
    assert [
        (where, piece) for where, text in texts.items() for piece in pieces if piece in text
    ] == []
    assert "not set: TOKEN" in cli.run(spec(secrets=["TOKEN"])).stderr


def test_a_secret_survives_no_cut_and_no_chunk_boundary(tmp_path):
    redactor = Redactor({"KEY": SECRET})
    for shift in range(60):
        assert (
            "kX" not in (text := redactor.text(clip("." * shift + SECRET + "." * 200, 60)))
            and "Rt" not in text
        )
    log = Log(tmp_path / "log", redactor)
    for byte in f"a {SECRET} k".encode():
        log(1, bytes([byte]))
    log.close()
    assert (tmp_path / "log").read_text() == "a [secret KEY] k"


def on_a_terminal(cli, **env):
    ours, theirs = pty.openpty()
    env = {**os.environ, **cli.env, "CI": "", "NO_COLOR": "", "TERM": "xterm", **env}
    with subprocess.Popen(
        [*COMMAND, "run", "spec.yaml", "--keep=never"], cwd=cli.work, env=env, stdout=theirs
    ):
        os.close(theirs)
        return subprocess.run(["cat"], stdin=ours, capture_output=True, text=True).stdout


def test_the_terminal_is_live_coloured_on_request_and_never_steered(cli):
    cli.write(
        "spec.yaml",
        spec(
            checks=[
                grader(
                    r"printf '\033]0;title\007[bold]x\n::error::y ##[error]z'; exit 1",
                    "a\n::error::b",
                )
            ]
        ),
    )
    live = on_a_terminal(cli)
    assert "\x1b[?25l" in live and "\x1b[32m" in live
    assert "\x1b]0;" not in live and r"\x1b]0;title\x07[bold]x" in live
    assert "\x1b[32m" not in on_a_terminal(cli, NO_COLOR="1")
    plain = on_a_terminal(cli, CI="true")
    assert (
        "\x1b" not in plain
        and "\n::error" not in plain
        and "##[" not in plain
        and "error]z" in plain
    )


def test_a_secret_that_would_garble_the_records_is_refused(cli):
    for value in ("postgres", "status"):
        ran = cli.run(spec(name="postgres-migration", secrets=["KEY"]), env={"KEY": value})
        assert ran.code == 2 and "part of a name" in ran.stderr
