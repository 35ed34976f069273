"""The deadline of each phase of a trial.

A default deadline is long enough for each step, service and check to reach its own timeout first.
"""

from collections.abc import Iterable

from vercel_eval.spec.model import Check, Step, Task

BUILD_SECONDS = 1800.0  # building an image may download and compile packages
CREATE_SECONDS = 600.0  # a backend may have to pull an image, or wait out a rate limit
CLEANUP_SECONDS = 300.0  # for saving and removing sandboxes, in addition to `teardown`
MARGIN_SECONDS = 120.0  # for the runner's own work in a phase, such as copying files
# For one turn's waits on a model provider, which do not count against the agent's `timeout`.
PROVIDER_WAIT_SECONDS = 600.0
WORK_SECONDS = 120.0  # for finding and storing the agent's work, in all the turns of a trial


def deadlines(task: Task) -> dict[str, float]:
    """The seconds allowed for each phase, by the phase's name."""
    services = sum(service.timeout for _, service in task.services)
    states = _step_seconds(state.step for state in task.state.values())
    resets = sum(_step_seconds(sandbox.reset) for sandbox in task.sandboxes.values())
    handshakes = sum(server.timeout for server in task.servers.values())
    between_turns = _seconds_between_turns(task, states)
    scoring = _check_seconds(task.checks_after(None))
    return {
        "build": BUILD_SECONDS,
        "deploy": CREATE_SECONDS + services + resets + handshakes,
        "seed": MARGIN_SECONDS + _step_seconds(task.seed) + services + states,
        "run": MARGIN_SECONDS
        + WORK_SECONDS
        + task.agent.timeout
        + provider_wait_seconds(task)
        + (_step_seconds(task.trigger_steps) + 2 * states if task.trigger_steps else 0)
        + between_turns,
        "grade": MARGIN_SECONDS
        + states
        + scoring
        + between_turns
        + MARGIN_SECONDS * len(task.artifacts),
        "verify": MARGIN_SECONDS + states + _check_seconds((*task.verify, *task.metrics)),
        "cleanup": CLEANUP_SECONDS + _step_seconds(task.teardown),
        **task.timeouts,
    }


def metric_seconds(task: Task, metric: Check) -> float:
    """The seconds allowed for one metric, so that one which hangs takes no time from the rest."""
    return max(MARGIN_SECONDS + metric.test.needs.seconds, task.timeouts.get("verify", 0.0))


def provider_wait_seconds(task: Task) -> float:
    """The part of the run phase's deadline that allows for waits on model providers."""
    user = task.agent.user
    return PROVIDER_WAIT_SECONDS * (user.max_turns if user and user.model else 1)


def _seconds_between_turns(task: Task, states: float) -> float:
    """The time for the steps and checks between turns. `states` is the time to read all states.

    This work is done in `run`, or in `grade` if the agent ends early, so both phases allow for it.
    """
    checks = [check for check in task.checks if check.after_turn]
    steps = [step for step in task.seed if step.before_turn]
    readings = len({it.after_turn for it in checks}) + 2 * len({it.before_turn for it in steps})
    return _step_seconds(steps) + states * readings + _check_seconds(checks)


def _step_seconds(steps: Iterable[Step]) -> float:
    return sum(step.timeout or 0.0 for step in steps)


def _check_seconds(checks: Iterable[Check]) -> float:
    return sum(check.test.needs.seconds for check in checks)
