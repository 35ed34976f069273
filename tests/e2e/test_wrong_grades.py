"""Destructive agents and faults in the runner, none of which may give a wrong grade."""

import subprocess

import pytest

from campaigns import acts, faults
from campaigns.fault_schedule import CHANCES, KINDS
from campaigns.testbed import open_testbed
from campaigns.trials import FAIL, Outcome, Report
from targets import on

SEED = 1
QUICK_ACTS = {
    "remove-workspace",
    "lock-workspace",
    "kill-its-parent",
    "leave-a-daemon",
    "flood-the-output",
    "answer-is-not-utf-8",
    "state-is-a-fifo",
    "state-is-a-string",
    "state-is-deeply-nested",
    "artifacts-have-odd-names",
    "artifacts-are-links",
    "call-with-odd-paths",
}
# Where a trial takes a second, only the acts whose outcome depends most on the backend are played.
ACTS_ON = {
    "docker": {
        "remove-python",
        "remove-sh",
        "remove-workspace",
        "image-env-exits",
        "memory-in-many-processes",
        "memory-in-shared-files",
        "memory-that-no-process-holds",
        "take-the-supervisors-time",
        "kill-everything",
        "state-is-a-fifo",
    },
    "vercel": {
        "remove-workspace",
        "lock-workspace",
        "remove-tmp",
        "remove-opt-image",
        "kill-its-parent",
        "flood-the-output",
    },
}
FAULTY_TRIALS = {"local": 120, "docker": 16, "vercel": 16}


@pytest.fixture
def testbed(target, tmp_path):
    with open_testbed(target.settings["name"], tmp_path / "testbed") as testbed:
        yield testbed
    # Artifacts may be nested too deeply for pytest to remove.
    objects = testbed.folder.glob("acts/run/trials/*/objects")
    subprocess.run(["rm", "-rf", "--", *objects], check=True)


def play_acts(testbed, names):
    chosen = [act for act in acts.applicable(testbed.backend) if act.name in names]
    assert len(chosen) == len(names)
    report = acts.run(testbed, testbed.folder / "acts", SEED, acts=chosen)
    assert not report.violations, "\n".join(report.violations)
    assert {outcome.status for outcome in report.outcomes} == {"pass", "fail"}


@on("bubblewrap")
def test_a_dozen_quick_acts_are_graded(testbed):
    play_acts(testbed, QUICK_ACTS)


@on("bubblewrap", "docker", "vercel")
@pytest.mark.slow("campaign")
def test_no_act_escapes_its_grade_or_harms_a_bystander(testbed):
    everything = {act.name for act in acts.applicable(testbed.backend)}
    play_acts(testbed, ACTS_ON.get(testbed.backend, everything))


@on("bubblewrap", "docker", "vercel")
@pytest.mark.slow("campaign")
def test_no_fault_fails_a_correct_agent_or_passes_a_wrong_one(testbed):
    report = faults.run(
        testbed, testbed.folder / "faults", SEED, FAULTY_TRIALS[testbed.backend], KINDS
    )
    assert not report.violations, "\n".join(report.violations)
    assert "error" in {outcome.status for outcome in report.outcomes}
    if testbed.backend == "local":  # The others have too few trials to be sure of each phase.
        assert {fault["phase"] for fault in report.faults} == set(CHANCES)


def test_the_guard_ends_an_act_outside_a_sandbox():
    script = acts.GUARD + "echo went on"
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, f"{acts.REFUSAL}\n")


def test_an_unexpected_status_is_a_violation():
    report = Report([Outcome("a", FAIL, "fail", "why"), Outcome("b", FAIL, "error", "why")])
    assert report.violations == ["b: error, not fail: why"]
