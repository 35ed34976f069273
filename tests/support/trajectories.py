"""Reads `trajectory.json`."""

import subprocess

from harness import ROOT, need

HARBOR = ROOT / ".tools/harbor/bin/python"


def calls_of(trajectory):
    """Each call, with the text of its result."""
    return [
        (call, result["content"])
        for step in trajectory["steps"]
        if "tool_calls" in step
        for call, result in zip(step["tool_calls"], step["observation"]["results"], strict=True)
    ]


def assert_valid_for_harbor(path):
    need(HARBOR.exists(), "Harbor, as .ci/run installs it")
    command = [HARBOR, "-m", "harbor.utils.trajectory_validator", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def sent_in(trajectory, *kinds):
    """The step, the kind, and the text or its place, of each text of `kinds` that was sent."""
    return [
        (step["step_id"], part["kind"], part.get("text") or part["same_as"])
        for step in trajectory["steps"]
        for part in step.get("extra", {}).get("sent", [])
        if part["kind"] in kinds
    ]
