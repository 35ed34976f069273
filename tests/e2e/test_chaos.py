"""500 trials among killed services and supervisors, signals and a full disk."""

import contextlib
import json
import os
import random
import signal
import subprocess
import time
from collections import Counter

import psutil
import pytest

from harness import need, running, spec, with_notes

CASES = [{"id": "right", "text": "wanted"}, {"id": "wrong", "text": "other"}]
TASK = spec(
    cases=CASES,
    trials=250,
    sandboxes=with_notes(),
    state={"notes": {"sandbox": "env", "read": "notes.json"}},
    plan=[{"call": "notes.add", "args": {"text": "{{ text }}"}}],
    # A negative check, which a state that is lost or empty might pass by mistake.
    checks=[{"name": "nothing else", "state": {"of": "notes", "not_contains": "other"}}],
)


@pytest.fixture
def disk(cli):
    need(os.getuid() == 0, "root, to mount a small disk")
    cli.state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", cli.state], check=True)
    yield cli.state
    subprocess.run(["umount", "--lazy", cli.state], check=True)


def strike(what, rng, run, disk):
    if what == "disk":
        subprocess.run(f"cat /dev/zero > {disk}/ballast", shell=True, capture_output=True)
        time.sleep(0.1)
        (disk / "ballast").unlink(missing_ok=True)
    elif what in ("supervisor", "python3"):
        victims = [
            each
            for each in psutil.Process(run.process.pid).children(recursive=True)
            if each.name() == what
        ]
        rng.choice(victims).kill()
    else:
        run.process.send_signal(what)
        run.process.wait()


@pytest.mark.slow("campaign")
def test_no_false_pass_no_leak_and_no_unreadable_record(cli, disk):
    rng, folder, strikes = random.Random(1), disk / "run", Counter()
    signals = [signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL]
    arguments = [cli.write("spec.yaml", TASK), "--output", folder, "--keep=never"]
    while True:
        with (cli.folder / "screen").open("w") as screen:  # a pipe would fill up
            run = cli.spawn("run", *arguments, dir=folder, stdout=screen)
        ended = len(list(folder.glob("trials/*/result.json")))
        while run.process.poll() is None:
            time.sleep(0.1)
            if len(list(folder.glob("trials/*/result.json"))) >= ended + 5:
                due = signals and ended > 90 * (5 - len(signals))
                what = (
                    signals.pop()
                    if due
                    else rng.choices(["supervisor", "python3", "disk"], [6, 6, 1])[0]
                )
                with contextlib.suppress(psutil.Error, IndexError):
                    strike(what, rng, run, disk)
                    strikes[what] += 1
                ended = len(list(folder.glob("trials/*/result.json")))
        ran = run.finish()
        assert ran.code in (1, 3, 130, 143, -9), ran.text
        if (folder / "result.json").exists() and ran.result["status"] != "interrupted":
            break
        arguments = ["--resume", folder]

    trials = ran.result["trials"]
    outcomes = Counter((trial["case"], trial["status"]) for trial in trials)
    print(outcomes, strikes)
    assert len({trial["id"] for trial in trials}) == len(trials) == 500
    assert (
        not outcomes["wrong", "pass"]
        and outcomes["right", "pass"] > 50
        and outcomes["right", "error"]
    )
    assert (
        strikes["disk"] and strikes["supervisor"] and strikes["python3"] and strikes[signal.SIGKILL]
    )
    for trial in (each for each in trials if each["status"] == "pass"):
        assert ran.read(f"{trial['dir']}/environment-state.json")["grade"] == {"notes": ["wanted"]}
    for path in folder.rglob("*.json"):
        json.loads(path.read_bytes())
    cli("report", folder).passed()
    assert not cli.local_sandboxes() and not running(str(disk))
