"""The rows of the table in docs/backends.md: what a spec meets in a sandbox, on each backend."""

import os
import shutil

import pytest

from harness import USE_SANDBOX, grader, spec
from targets import on

ISOLATED = on("bubblewrap", "docker", "vercel")
WHEEL = """
import zipfile
with zipfile.ZipFile("tiny-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "def main(): print('tiny')")
    wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1")
    wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
    wheel.writestr("tiny-1.dist-info/entry_points.txt", "[console_scripts]\\ntiny = tiny:main")
    wheel.writestr("tiny-1.dist-info/RECORD", "")
"""
INSTALLS = spec(
    trials=2,
    images={"python": {"base": "python"}},
    sandboxes={"main": {"image": "python"}},
    seed=[{"run": "! python3 -c 'import tiny' && test -e $IMAGE_PREFIX/venv/bin/activate"}],
    plan=[
        {"run": ["python3", "-c", WHEEL]},
        {"run": "pip install -q --no-index *.whl && rm $IMAGE_PREFIX/venv/bin/activate"},
    ],
    checks=[grader("tiny", equals="tiny")],
    verify=[grader("python3 -c 'import tiny'", "again")],
)


@ISOLATED
def test_what_a_trial_installs_is_its_own(anywhere):
    anywhere.run(INSTALLS, "--jobs=1").passed()


@on("bubblewrap")
def test_installs_stay_in_their_trial_with_a_bubblewrap_that_has_no_overlays(anywhere):
    refusing = 'case "$*" in *--overlay*) exit 1;; esac'
    older = anywhere.write("bin/bwrap", f'#!/bin/sh\n{refusing}\nexec {shutil.which("bwrap")} "$@"')
    older.chmod(0o755)
    anywhere.run(
        INSTALLS, "--jobs=1", env={"PATH": f"{older.parent}:{os.environ['PATH']}"}
    ).passed()


@on("bubblewrap", "unisolated", "docker", "vercel")
def test_home_and_temporary_files_are_writable_and_private(anywhere):
    files = '"$HOME/mine" "${TMPDIR:-/tmp}/mine"'
    task = spec(
        trials=2,
        seed=[{"run": f"for file in {files}; do test ! -e $file || exit; done"}],
        plan=[{"run": f"touch {files}"}],
        checks=[grader(f"ls {files}")],
    )
    anywhere.run(task, "--jobs=1").passed()


@on("bubblewrap", "docker")
def test_a_workdir_and_other_absolute_paths_are_writable(anywhere):
    task = spec(
        sandboxes={"main": {"workdir": "/srv/app"}},
        agent={"tools": ["terminal", "files"]},
        plan=[
            {"call": "files.write", "args": {"path": "note", "text": "x"}},
            {"call": "terminal.run", "args": {"command": "mkdir /data && cp note /data"}},
        ],
        checks=[grader("cmp /srv/app/note /data/note")],
        verify=[grader("pwd", "again", equals="/srv/app")],
    )
    anywhere.run(task).passed()


@pytest.mark.parametrize(
    ("target", "facts"),
    [("bubblewrap", "1000 /home/user no no"), ("docker", "0 /root yes no")],
    indirect=["target"],
)
def test_the_user_its_home_the_systems_folders_and_sudo(anywhere, facts):
    answer = 'yes_if() { "$@" >/dev/null 2>&1 && echo yes || echo no; }\n'
    answer += "echo $(id -u) $HOME $(yes_if test -w /usr/bin) $(yes_if sudo -n true)"
    anywhere.run(spec(checks=[grader(answer, equals=facts)])).passed()


@on("docker", "dockerd")
def test_an_agent_that_runs_as_a_user_has_only_that_users_rights(anywhere):
    tries = [
        ("terminal.run", {"command": "cat /root/answer"}),
        ("files.read", {"path": "/root/answer"}),
        ("files.write", {"path": "/etc/mine", "text": "x"}),
    ]
    task = spec(
        seed=[
            {"run": "echo 42 > /root/answer; chmod 600 /root/answer; chown nobody ."},
            {"run": "id -un > seeded", "user": "nobody"},
        ],
        agent={"run_as": "nobody", "tools": ["terminal", "files"]},
        plan=[
            *({"call": tool, "args": args, "may_fail": True} for tool, args in tries),
            {"call": "files.write", "args": {"path": "mine", "text": "x"}},
        ],
        checks=[
            grader("echo $(cat seeded) $(stat -c %U mine) $(id -un)", equals="nobody nobody root"),
            grader("id -u", "as a number", user=1234, equals="1234"),
        ],
    )
    recorded = str(anywhere.run(task).passed().trial_file("trajectory.json"))
    assert recorded.count("Permission denied") == 3
    task["agent"]["run_as"] = "noone"
    assert anywhere.run(task, "--keep=never").outcome == (3, "error", "seed")


@pytest.mark.parametrize(
    ("target", "parts"),
    [
        ("bubblewrap", {"agent": {"run_as": "nobody"}}),
        ("bubblewrap", {"checks": [grader("true", user="nobody")]}),
        ("bubblewrap", {"seed": [{"run": "true", "user": "nobody"}]}),
        ("unisolated", {"sandboxes": {"main": {"workdir": "/app"}}}),
    ],
    indirect=["target"],
)
def test_what_the_local_backend_cannot_give_is_refused(anywhere, parts):
    ran = anywhere.run(spec(plan=USE_SANDBOX, **parts))
    assert ran.code == 2 and ("only one user" in ran.stderr or "your machine" in ran.stderr)
