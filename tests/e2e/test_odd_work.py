"""Odd, large or endless data from an agent gets a grade, and holds up nothing else."""

import signal
from contextlib import suppress

import psutil
import pytest

from harness import eventually, grader, spec

ENDLESS = {
    "plan": [{"respond": "a" * 60 + "!"}],
    "checks": [{"name": "words", "response": {"schema": {"pattern": "^(a+)+$"}}}],
}
LEAVE_ODD_THINGS = r"""
import json, os
json.dump([{"id": i} for i in range(3000)], open("rows.json", "w"))
open("odd.json", "w").write('{"tags": "a,b", "\\ud800": "\\udfff\\u0000", "n": 0.10000000000000000001}')
os.mkdir("out")
for name in (b"\xff", b"\\udcff", b"n" * 255, b"new\nline"):
    open(b"out/" + name, "w").write("x")
open("out/large", "w").write("x" * 2**21)
os.makedirs("out/" + "d/" * 120)
open("out/" + "d/" * 120 + "deep", "w").close()
"""


def test_odd_states_and_artifacts(cli):
    table = [
        (True, {"of": "rows", "schema": {"uniqueItems": True}}),
        (False, {"of": "odd", "changed_only": ["$.tags[0:1]"]}),
        (False, {"of": "odd", "equals": {}}),
        (False, {"of": "odd", "path": "$.n", "max": 0.1}),
    ]
    ran = cli.run(
        spec(
            seed=[{"write": "odd.json", "json": {"tags": ["a", "b"]}}],
            state={"rows": {"read": "rows.json"}, "odd": {"read": "odd.json"}},
            plan=[{"write": "odd.py", "text": LEAVE_ODD_THINGS}, {"run": "python3 odd.py"}],
            checks=[{"name": f"row {n}", "state": each} for n, (_, each) in enumerate(table)],
            artifacts=["out"],
        )
    )
    assert ran.outcome == (1, "fail", "grade")
    assert [check["passed"] for check in ran.trial["checks"]] == [passes for passes, _ in table]
    (artifact,) = ran.trial["artifacts"]
    sizes = sorted((ran.dir / name).stat().st_size for name in set(artifact["files"]))
    assert sizes == [1, 1, 1, 1, 2**21] and "deeper than" in artifact["problem"]


def test_a_grader_with_a_fallback_gives_a_grade(cli):
    checks = [grader("no-such-shell -c : || sh -c :", "first"), grader("test -f f || die", "last")]
    ran = cli.run(spec(checks=checks))
    assert [check["passed"] for check in ran.trial["checks"]] == [True, False]


def test_a_shell_given_as_words_that_lacks_its_program_is_an_error(cli):
    ran = cli.run(spec(checks=[grader(["sh", "-ec", "no-such-runner"])]))
    assert ran.outcome == (3, "error", "grade")


def test_endless_work_fails_within_a_deadline_shorter_than_its_limit(cli):
    assert cli.run(spec(**ENDLESS, timeouts={"grade": 5})).outcome == (1, "fail", "grade")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_endless_work(cli, number):
    run = cli.start(spec(**ENDLESS))

    def workers():
        with suppress(psutil.NoSuchProcess):  # a child may end while it is looked at
            children = psutil.Process(run.process.pid).children()
            return [each for each in children if "workers.process" in " ".join(each.cmdline())]

    (worker,) = eventually(workers)
    eventually(lambda: worker.cpu_times().user > 1.5)
    run.process.send_signal(number)
    assert run.finish().code in (128 + number, -number)
    eventually(lambda: not worker.is_running() or worker.status() == "zombie")
    cli("cleanup")
