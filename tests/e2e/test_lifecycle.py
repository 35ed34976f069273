"""A fault in each phase names it, and nothing survives a fault, a signal or a kill."""

import signal
import subprocess

import pytest

from harness import USE_SANDBOX, eventually, grader, running, sleeper, spec
from phases import PHASES, running_in, stalled_in
from targets import on


def supervisors(cli, command):
    (sleep, *_) = running(command)
    return [each for each in sleep.parents() if each.name() == "supervisor"]


@pytest.mark.parametrize("phase", ["build", "deploy", "seed"])
def test_a_failing_command_names_its_phase_line_and_log(cli, phase):
    ran = cli.run(
        running_in(phase, f"{(command := sleeper())} & echo the-$((6*7))-cause >&2; exit 5"),
        "--keep=never",
    )
    failure = ran.read("failure.json")
    assert (*ran.outcome, ran.trial["score"], failure["phase"]) == (3, "error", phase, None, phase)
    assert "the-42-cause" in (ran.dir / failure["logs"][0]).read_text()
    assert (
        f"spec.yaml:{failure['at']['line']}:" in ran.stdout
        and "| the-42-cause" in ran.stdout
        and "next:" in ran.stdout
    )
    assert (
        not running(command)
        and not cli.local_sandboxes()
        and not (ran.dir / "success.json").exists()
    )


@on("bubblewrap", "unisolated")
@pytest.mark.parametrize("phase", ["run", "grade", "verify"])
def test_a_lost_sandbox_is_an_error_in_its_phase(anywhere, phase):
    run, command = stalled_in(anywhere, phase, "--keep=never")
    supervisors(anywhere, command)[-1].kill()
    ran = run.finish()
    assert (*ran.outcome, ran.trial["score"], ran.read("failure.json")["phase"]) == (
        3,
        "error",
        phase,
        None,
        phase,
    )
    eventually(lambda: not running(command))


def test_a_changed_record_is_an_error_in_verify_even_under_python_O(cli):
    run = cli.start(spec(checks=[grader("until [ -e go ]; do sleep 0.02; done")]), python=["-OO"])
    run.reach("phase.start", phase="grade")
    next(run.dir.glob("trials/*/trajectory.json")).write_text("{}")
    (next(cli.state.glob("vercel-eval/sandboxes/*/workspace")) / "go").touch()
    ran = run.finish()
    assert ran.outcome == (3, "error", "verify") and "trajectory.json is no longer" in ran.stdout


def test_a_fault_in_cleanup_keeps_the_score_and_the_run_tries_again(cli):
    ran = cli.run(spec(plan=USE_SANDBOX, timeouts={"cleanup": 0.00001}))
    assert (*ran.outcome, ran.trial["score"], ran.read("failure.json")["phase"]) == (
        3,
        "error",
        "cleanup",
        1,
        "cleanup",
    )
    assert "vercel-eval cleanup" in ran.stdout and not cli.local_sandboxes()


@pytest.mark.parametrize("phase", ["build", "deploy", "seed", "grade", "verify"])
def test_every_phase_has_a_deadline(cli, phase):
    ran = cli.run(running_in(phase, command := sleeper()) | {"timeouts": {phase: 0.5}})
    assert (
        ran.outcome == (3, "error", phase)
        and "0.5s" in ran.trial["failure"]["message"]
        and not running(command)
    )


@pytest.mark.parametrize(
    ("number", "isolation"), [(signal.SIGINT, []), (signal.SIGTERM, ["--isolation=none"])]
)
@pytest.mark.parametrize("phase", PHASES)
def test_a_signal_removes_everything_and_keeps_the_records(cli, phase, number, isolation):
    run, command = stalled_in(cli, phase, "--keep=always", *isolation)
    run.process.send_signal(number)
    ran = run.finish()
    assert (*ran.outcome, ran.result["status"]) == (
        128 + number,
        "interrupted",
        phase,
        "interrupted",
    )
    assert {each["state"] for each in ran.read("resources.json")} == {"removed"}
    assert not running(command) and not cli.local_sandboxes()


def test_signals_during_cleanup_do_not_stop_it(cli):
    run, command = stalled_in(cli, "run")
    supervisors(cli, command)[-1].suspend()  # so that cleanup takes a while
    run.process.send_signal(signal.SIGINT)
    run.reach("phase.start", phase="cleanup")
    run.process.send_signal(signal.SIGINT)
    ran = run.finish()
    assert ran.code == 130 and "still cleaning up" in ran.stdout and not cli.local_sandboxes()
    eventually(lambda: not running(command))


def test_cleanup_reaps_a_killed_run_and_spares_a_live_one(anywhere):
    (dead, dead_command), (live, live_command) = (
        stalled_in(anywhere, "run"),
        stalled_in(anywhere, "run"),
    )
    name = dead.reach("resource")["name"]
    dead.process.kill()
    dead.finish()
    assert f"would remove {name}" in anywhere("cleanup", "--dry-run").stdout
    removed = [
        line
        for line in anywhere("cleanup").passed().stdout.splitlines()
        if line.startswith("removed")
    ]
    assert removed == [f"removed {name}"]
    assert not running(dead_command) and running(live_command)
    assert "interrupted" in anywhere("show", dead.dir).passed().stdout
    live.process.terminate()
    assert live.finish().code == 143 and not running(live_command)
    assert name not in anywhere("cleanup", *anywhere.flags).passed().stdout


def test_a_failed_trial_is_kept_for_a_shell_until_cleanup(anywhere):
    ran = anywhere.run(spec(plan=[{"run": "echo evidence > note"}], checks=[grader("false")]))
    id = ran.result["run"]
    assert ran.trial["kept"] == ["main"] and f"vercel-eval shell {id} main" in ran.stdout
    with anywhere.write("input", "cat note; exit 4").open() as script:
        shell = anywhere("shell", id, "main", stdin=script)
    assert (shell.code, shell.stdout) == (4, "evidence\n"), shell.stderr
    subprocess.run(["rm", "-r", ran.dir], check=True)  # then only its tags can find it
    assert f"removed ve-{id}" in anywhere("cleanup", *anywhere.flags).passed().stdout


def test_an_empty_run_does_not_mean_every_run(cli):
    assert cli("cleanup", "").code == 2
