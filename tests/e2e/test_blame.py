"""An agent that breaks its sandbox fails, and a host that runs short fails no innocent agent."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from engine import containers, docker
from harness import USE_SANDBOX, eventually, grader, need, need_program, sleeper, spec
from targets import on
from vercel_eval.backends.local import cgroups, disks

NOTE = grader("grep -q hello note.txt")
WRITE_NOTE = {"run": "echo hello > note.txt", "may_fail": True}
USE_200_MB = "python3 -c 'b = b\"x\" * 200_000_000'"
KILL_THE_SUPERVISOR = {"run": "kill -9 $(cut -d' ' -f4 /proc/$PPID/stat)"}
# A program that takes every process that it may have, and each place again as soon as it is free.
FORK_BOMB = """
import os, time
for _ in range(8000):
    try:
        os.posix_spawn("/bin/sleep", ["sleep", "100"], {})
    except OSError:
        open("full", "w").close()
        time.sleep(0.01)
"""


def statuses(ran):
    return {trial["case"]: trial["status"] for trial in ran.result["trials"]}


def need_cgroups(target):
    need(target.settings["name"] != "local" or cgroups.are_available(), "cgroups")


@pytest.fixture
def small_disk(cli):
    """The state folder, with the sandboxes in it, on 32 MB."""
    need(os.getuid() == 0, "root, to mount a small disk")
    cli.state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", cli.state], check=True)
    yield cli.state
    subprocess.run(["umount", "--lazy", cli.state], check=True)


def test_an_agent_that_fills_the_disk_fails_and_its_neighbour_passes(cli, small_disk):
    hog = [{"run": "head -c 64000000 /dev/zero > big || true; sleep 60"}]
    cases = [{"id": "hog", "plan": hog}, {"id": "good", "plan": [{"run": "sleep 2"}, WRITE_NOTE]}]
    ran = cli.run(spec(cases=cases, checks=[NOTE]))
    assert statuses(ran) == {"hog": "fail", "good": "pass"}
    hog = ran.result["trials"][0]
    assert (hog["score"], hog["wrecked"], hog["kept"]) == (0, "main", [])
    assert "filled the host's disk" in ran.stdout and not cli.local_sandboxes()
    regraded = json.loads(cli("regrade", ran.dir, "--json").stdout)
    assert [trial["status"] for trial in regraded["trials"]] == ["fail", "pass"]


def test_a_disk_that_something_else_fills_is_an_error_and_keeps_no_sandbox(cli, small_disk):
    wait = {"run": "until [ -e go ]; do sleep 0.02; done"}
    run = cli.start(spec(plan=[wait, WRITE_NOTE], checks=[NOTE]))
    run.reach("phase.start", phase="run")
    subprocess.run(f"cat /dev/zero > {small_disk}/ballast", shell=True, capture_output=True)
    next(small_disk.glob("vercel-eval/sandboxes/*/workspace")).joinpath("go").touch()
    ran = run.finish()
    assert (*ran.outcome, ran.trial["score"]) == (3, "error", "grade", None)
    assert "was full, so this may not be the agent's doing" in ran.stdout
    assert "sandboxes are not kept" in ran.stdout and not cli.local_sandboxes()


@on("bubblewrap", "unisolated")
def test_a_disk_limit_holds_and_its_files_can_be_kept_and_persisted(anywhere):
    need(not disks.why_unavailable(), "root and loop devices")
    fill = (
        "head -c 8000000 /dev/zero > $HOME/big && ! head -c 20000000 /dev/zero > $HOME/big"
        " && rm $HOME/big && echo x >> tally"
    )
    sandboxes = {"main": {"disk": "8MB", "persist": "tally"}}
    content = spec(sandboxes=sandboxes, checks=[grader(f"{fill} && wc -l < tally", equals=2)])
    ran = anywhere.run(content, "--trials=2", "--jobs=1", "--keep=never")
    assert [trial["status"] for trial in ran.result["trials"]] == ["fail", "pass"]
    kept = anywhere.run(
        spec(sandboxes={"main": {"disk": "8MB"}}, plan=[WRITE_NOTE]), "--keep=always"
    )
    assert anywhere("shell", kept.dir, "main", "--", "cat", "note.txt").stdout == "hello\n"
    anywhere("cleanup").passed()
    assert str(anywhere.state) not in subprocess.getoutput("losetup --all; mount")


def test_a_limit_that_this_machine_cannot_enforce_is_named(cli):
    need_program("unshare")
    need(os.getuid() == 0, "root, to hide the cgroups")
    hiding = 'mount -t tmpfs none /sys/fs/cgroup && exec unshare --map-user=4000 "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", hiding, "sh"]
    memory = cli.run(
        spec(plan=USE_SANDBOX, sandboxes={"main": {"memory": "1GB"}}), prefix=prefix
    ).passed()
    assert "`memory` of sandbox `main` is not enforced" in memory.stdout
    disk = cli.run(spec(plan=USE_SANDBOX, sandboxes={"main": {"disk": "1GB"}}), prefix=prefix)
    assert disk.code == 2 and "cannot enforce `disk` here: only root" in disk.stderr


@on("bubblewrap", "docker", "dockerd")
def test_an_agent_that_uses_up_its_memory_fails(anywhere, target):
    need_cgroups(target)
    many = "for i in $(seq 60); do python3 -S -c 'import time; x = bytearray(3 * 10**6); time.sleep(1)' & done; wait"
    in_files = "for d in /dev/shm /dev; do head -c 200000000 /dev/zero > $d/big; done"
    plans = {
        "one": [{"run": USE_200_MB}, WRITE_NOTE],
        "many": [{"run": many}],
        "files": [{"run": in_files}],
        "good": [WRITE_NOTE],
    }
    cases = [{"id": id, "plan": plan} for id, plan in plans.items()]
    content = spec(cases=cases, sandboxes={"main": {"memory": "64MB"}}, checks=[NOTE])
    ran = anywhere.run(content, "--keep=never")
    run = ran.result["run"]
    expected = {"one": "fail", "many": "fail", "files": "fail", "good": "pass"}
    assert statuses(ran) == expected, ran.text
    assert not [group for group in cgroups.groups_for("") for _ in Path(group).glob(f"ve-{run}*")]


@on("docker", "dockerd")
def test_a_container_that_the_kernel_kills_for_memory_is_wrecked(anywhere):
    # These OOM scores make the kernel choose the supervisor, which it otherwise does only now and then.
    scores = "echo 1000 > /proc/1/oom_score_adj; echo 0 > /proc/self/oom_score_adj"
    plan = [WRITE_NOTE, {"run": f"{scores}; {USE_200_MB}"}]
    content = spec(plan=plan, sandboxes={"main": {"memory": "64MB"}}, checks=[NOTE])
    ran = anywhere.run(content, "--keep=never")
    assert ran.outcome == (1, "fail", "run"), ran.text
    assert ran.trial["wrecked"] == "main"
    assert "used up its memory" in ran.trial["failure"]["message"]


def start_a_waiting_container(anywhere, **options):
    """The run, and the id of its container."""
    run = anywhere.start(spec(plan=[{"run": sleeper()}]), "--keep=never", **options)
    run.reach("phase.start", phase="run")
    (container,) = containers(run.events()[0]["run"])
    return run, container


@on("docker", "dockerd")
def test_a_container_that_the_engine_kills_is_an_error_as_another_runs_out_of_memory(anywhere):
    run, container = start_a_waiting_container(anywhere)
    small = ["--rm", "--network=none", "--memory=32m", "--memory-swap=32m"]
    image = os.environ["VERCEL_EVAL_DOCKER_BASE"]
    assert docker("run", *small, image, "sh", "-c", f"{USE_200_MB}; echo $?") == ["137"]
    docker("kill", container)
    assert run.finish().outcome == (3, "error", "run")


@on("docker", "dockerd")
@pytest.mark.parametrize("how", ["kill -9 $pid", "docker stop -t 0 $id", "docker restart -t 0 $id"])
def test_a_container_that_is_ended_well_after_a_kill_for_memory_is_an_error(anywhere, how):
    need_program("unshare")
    need(os.getuid() == 0, "root, to hide the kills for memory that other tests cause")
    counters = anywhere.write("vmstat", "oom_kill 5\n")
    hiding = 'mount --bind "$0" /proc/vmstat && exec "$@"'
    run, container = start_a_waiting_container(
        anywhere,
        prefix=["unshare", "--mount", "sh", "-c", hiding, str(counters)],
        setup="import vercel_eval.trial.blame.host_monitor as it; it._MAX_EXIT_DELAY = 0",
    )
    counters.write_text("oom_kill 6\n")
    time.sleep(3)
    (pid,) = docker("inspect", "--format={{.State.Pid}}", container)
    subprocess.run(how, shell=True, env=os.environ | {"pid": pid, "id": container}, check=True)
    assert run.finish().outcome == (3, "error", "run")


def test_commands_are_killed_for_memory_before_the_supervisor(anywhere):
    # The subreaper has the command's score for a moment, since that is how the command gets it.
    spared = "until test $(cat /proc/$PPID/oom_score_adj) -lt 1000; do sleep 0.01; done"
    scores = grader(f"cat /proc/self/oom_score_adj; {spared}", equals=1000, timeout=20)
    anywhere.run(spec(checks=[scores])).passed()


@on("bubblewrap", "docker", "dockerd")
@pytest.mark.parametrize("keep_processes", [False, True])
def test_an_agent_that_takes_every_process_fails(anywhere, target, keep_processes):
    need_cgroups(target)
    wait = "import os, time\nwhile not os.path.exists('full'): time.sleep(0.1)"
    bomb = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', sys.argv[1]])\n{wait}"
    plan = [{"run": ["python3", "-c", bomb, FORK_BOMB]}]
    content = spec(plan=plan, checks=[NOTE], agent={"keep_processes": keep_processes})
    ran = anywhere.run(content, "--keep=never")
    assert ran.outcome[:2] == (1, "fail"), ran.text


@on("docker", "dockerd")
def test_an_agent_that_breaks_python_still_gets_its_verdict(anywhere):
    breaking = {"run": "ln -sf /usr/bin/python3.99 $(readlink -f $(command -v python3))"}
    cases = [
        {"id": "idle", "plan": [breaking]},
        {"id": "unverified", "plan": [WRITE_NOTE, breaking]},
        {"id": "right", "plan": [WRITE_NOTE, {"run": "touch done"}, breaking]},
    ]
    content = spec(cases=cases, checks=[NOTE], verify=[grader("test -e done", "done")])
    ran = anywhere.run(content, "--keep=never")
    assert statuses(ran) == {"idle": "fail", "unverified": "fail", "right": "pass"}
    assert "verify used its first one" in ran.stdout


@on("unisolated", "docker")
def test_a_workspace_that_is_removed_or_replaced_is_graded(anywhere):
    remove = 'here=$PWD; cd /; rm -r "$here"'
    replace = f'{remove}; mkdir "$here"; echo hello > "$here/note.txt"'
    cases = [
        {"id": "removed", "plan": [{"run": remove}]},
        {"id": "new", "plan": [{"run": replace}]},
    ]
    ran = anywhere.run(
        spec(cases=cases, checks=[NOTE], verify=[NOTE | {"name": "v"}]), "--keep=never"
    )
    assert statuses(ran) == {"removed": "fail", "new": "pass"}, ran.text


@on("vercel")
def test_an_agent_that_kills_the_supervisor_fails(anywhere):
    ran = anywhere.run(spec(plan=[KILL_THE_SUPERVISOR]), "--keep=never")
    assert (*ran.outcome, ran.trial["score"]) == (1, "fail", "run", 0)


@pytest.mark.parametrize("phase", ["verify", "cleanup"])
def test_a_failure_stands_when_a_later_phase_breaks(cli, phase):
    verify = [grader(sleeper(), "slow")] if phase == "verify" else []
    timeouts = {phase: 0.3 if verify else 0.00001}
    ran = cli.run(spec(checks=[NOTE], verify=verify, timeouts=timeouts), "--keep=never")
    assert (*ran.outcome, ran.trial["score"]) == (1, "fail", "grade", 0)
    assert f"had failed when {phase} broke" in ran.stdout
    assert json.loads(cli("regrade", ran.dir, "--json").stdout)["trials"][0]["status"] == "fail"


def test_a_stall_of_the_runner_is_off_the_agents_clock(cli):
    plan = [{"run": "touch started; until [ -e go ]; do sleep 0.02; done"}, WRITE_NOTE]
    run = cli.start(spec(plan=plan, checks=[NOTE], agent={"timeout": 3}))
    (started,) = eventually(lambda: list(cli.state.glob("*/sandboxes/*/workspace/started")))
    run.process.send_signal(signal.SIGSTOP)
    started.with_name("go").touch()
    time.sleep(3)
    run.process.send_signal(signal.SIGCONT)
    run.finish().passed()


def test_a_stall_of_the_runner_is_off_a_tool_calls_clock(cli):
    script = "until [ -e go ]; do sleep 0.02; done"
    call = {"call": "process.wait", "args": {"id": 1, "timeout": 2}, "save": "waited"}
    plan = [
        {"call": "terminal.run", "args": {"command": script, "background": True}},
        {"run": "touch waiting"},
        call,
        {"respond": "{{ waited.text }}"},
    ]
    checks = [{"name": "waited", "response": {"contains": "exited with 0"}}]
    run = cli.start(spec(plan=plan, checks=checks, agent={"tools": ["terminal", "process"]}))
    (waiting,) = eventually(lambda: list(cli.state.glob("*/sandboxes/*/workspace/waiting")))
    time.sleep(0.5)  # for the call to begin
    run.process.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    run.process.send_signal(signal.SIGCONT)
    time.sleep(0.2)
    waiting.with_name("go").touch()
    run.finish().passed()


@on("vercel")
def test_check_reports_a_plan_that_wrecks_its_sandbox(anywhere):
    path = anywhere.write("spec.yaml", spec(plan=[KILL_THE_SUPERVISOR], checks=[NOTE]))
    ran = anywhere("check", path, *anywhere.flags)
    assert ran.code == 1 and "in the agent's hands" in ran.stdout + ran.stderr
