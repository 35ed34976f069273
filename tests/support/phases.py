"""Specs that do something, or get stuck, in a chosen phase."""

from harness import USE_SANDBOX, eventually, grader, running_exactly, sleeper, spec

PHASES = ["build", "deploy", "seed", "run", "grade", "verify"]


def running_in(phase, script):
    """A spec that runs `script` during `phase`."""
    return {
        "build": spec(
            images={"a": {"run": [script]}}, sandboxes={"box": {"image": "a"}}, plan=USE_SANDBOX
        ),
        "deploy": spec(
            sandboxes={"box": {"services": {"a": {"run": script, "ready": {"run": "false"}}}}}
        ),
        "seed": spec(seed=[{"run": script}]),
        "run": spec(plan=[{"run": script}]),
        "grade": spec(checks=[grader(script)]),
        "verify": spec(verify=[grader(script)]),
    }[phase]


def stalled_in(cli, phase, *flags):
    """Start a run and wait until it hangs in `phase`. Returns the run and the hanging command."""
    command = sleeper()
    run = cli.start(running_in(phase, f"setsid {command} & {command}"), *flags)
    run.reach("phase.start", phase=phase)
    eventually(lambda: len(running_exactly(command)) == 2)
    return run, command
