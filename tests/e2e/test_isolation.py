"""What a local sandbox can and cannot see."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, USE_SANDBOX, grader, need, need_program, spec
from targets import on


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield [
            "python3",
            "-c",
            f"import socket; socket.create_connection({server.getsockname()}, 5)",
        ]


@on("bubblewrap")
@pytest.mark.parametrize("user", ["this", "ordinary"])
@pytest.mark.cold  # so that the secret is in the runner's /proc/PID/environ
def test_a_sandbox_sees_nothing_of_the_host(anywhere, listener, user):
    need_program("pgrep")  # without it, `! pgrep` always holds
    prefix = []
    if user == "ordinary" and os.getuid() == 0:
        need_program("unshare")
        prefix = ["unshare", f"--map-user={40000 + os.getpid() % 9999}", "--map-group=40000"]
    secret = anywhere.write("answers.txt", "42")
    home_files = [path for path in Path.home().iterdir() if path.is_file()][:5]
    checks = {
        "files": " && ".join(
            f"test ! -e '{path}'"
            for path in (secret, ROOT / "README.md", anywhere.state, *home_files)
        ),
        "variables": "! grep -as HOST_ONLY /proc/*/environ && ! env | grep HOST_ONLY",
        "other sandbox": "! find /tmp /home /opt /workspace -name theirs | grep . && ! pgrep sleep",
        "privileges": "test $(id -u) = 1000 && grep -q 'CapEff:.0*$' /proc/self/status && ! touch /usr/x",
        "supervisor": "kill -9 1; kill -INT 1; kill -STOP 1; ! readlink /proc/1/fd/0 && ! cat /proc/1/environ",
        "symlink": "! cat link",
    }
    ran = anywhere.run(
        spec(
            sandboxes={"agent": {}, "other": {"network": "all"}},
            seed=[{"sandbox": "other", "run": "touch theirs /tmp/theirs; sleep 300 &"}],
            state={"stolen": {"sandbox": "agent", "read": "link"}},
            plan=[{"run": ["ln", "-s", str(secret), "link"]}],
            checks=[
                *(grader(script, name, sandbox="agent") for name, script in checks.items()),
                {"name": "state", "state": {"of": "stolen", "equals": None}},
                grader(listener, "network none", sandbox="agent"),
                grader(listener, "network all", sandbox="other"),
            ],
        ),
        "--keep=never",
        env={"HOST_ONLY": "1"},
        prefix=prefix,
    )
    assert [name for name, check in ran.checks.items() if not check["passed"]] == [
        "network none"
    ], ran.text
    assert ran.result["isolation"] == "bubblewrap"


def test_without_bubblewrap_every_run_says_so(cli):
    ran = cli.run(
        spec(checks=[grader('test -z "$HOST_ONLY"')]),
        env={"PATH": "/nonexistent", "HOST_ONLY": "1"},
    ).passed()
    assert (
        ran.result["isolation"] == "none"
        and "no isolation (bubblewrap is not installed)" in ran.stdout
    )
    assert (
        cli.run(spec(plan=USE_SANDBOX), "--isolation=bubblewrap", env={"PATH": "/nonexistent"}).code
        == 2
    )


def test_what_the_backend_cannot_do_is_refused_before_anything_is_created(cli):
    ran = cli.run(
        spec(
            images={"a": {"apt": ["no-such-package"]}},
            sandboxes={"agent": {"image": "a"}},
            agent={"run_as": "nobody"},
        )
    )
    assert ran.code == 2 and not ran.dir.exists()
    for words in ("lacks: no-such-package", "only one user"):
        assert words in ran.stderr


@on("bubblewrap")
def test_a_spec_folder_under_a_system_folder_is_covered(anywhere):
    need(os.access("/usr/src", os.W_OK), "a writable /usr/src")
    with tempfile.TemporaryDirectory(dir="/usr/src") as folder:
        path = anywhere.write(
            f"{folder}/spec.yaml", spec(checks=[grader(f"test ! -e {folder}/spec.yaml")])
        )
        assert anywhere.run(path).passed().result["isolation"] == "bubblewrap"


def test_trials_that_share_the_hosts_ports_take_turns(cli):
    ran = cli.run(
        spec(plan=USE_SANDBOX, agent={"keep_processes": True}), "--isolation=none", "--trials=2"
    ).passed()
    trials = [
        line.split("trial=")[1].split()[0]
        for line in (ran.dir / "run.log").read_text().splitlines()
        if " phase." in line
    ]
    assert len(set(trials)) == 2
    assert trials == sorted(trials) and "take turns" in ran.stdout


@on("bubblewrap")
def test_what_a_build_writes_outside_the_workspace_is_kept_or_refused(anywhere):
    def building(folder):
        return spec(
            images={"it": {"run": [f"mkdir -p {folder}; echo 42 > {folder}/n"]}},
            sandboxes={"main": {"image": "it"}},
            checks=[grader(f"cat {folder}/n", equals=42)],
        )

    anywhere.own_cache()
    anywhere.run(building("/tmp/data")).passed()
    refused = anywhere.run(building("/data"))
    assert refused.outcome == (3, "error", "build") and "Read-only" in refused.stdout


def test_a_sandbox_with_a_secret_is_kept_only_on_request(cli):
    seed = [{"write": "token", "text": "{{ secrets.KEY }}"}]
    content = spec(secrets=["KEY"], seed=seed, checks=[grader("false")])
    env = {"KEY": "hunter2hunter2"}
    assert cli.run(content, env=env).trial["kept"] == [] == cli.local_sandboxes()
    assert cli.run(content, "--keep=always", env=env).trial["kept"] == ["main"]
