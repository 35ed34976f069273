"""How long each phase may take.

By default that is long enough for each part of the phase to reach its own limit first.
"""

from collections.abc import Iterable

from vercel_eval.spec.model import Check, Step, Task

BUILD_SECONDS = 1800.0
CREATE_SECONDS = 600.0  # a backend may have to pull an image, or wait out a rate limit
CLEANUP_SECONDS = 300.0
MARGIN_SECONDS = 120.0
PROVIDER_WAIT_SECONDS = (
    600.0  # a turn's waits for a model provider, which are off the agent's clock
)


def deadlines(task: Task) -> dict[str, float]:
    """The seconds that each phase has, by its name."""
    services = sum(service.timeout for _, service in task.services)
    states = _of_steps(state.step for state in task.state.values())
    resets = sum(_of_steps(sandbox.reset) for sandbox in task.sandboxes.values())
    user = task.agent.user
    turns = user.max_turns if user and user.model else 1
    handshakes = sum(server.timeout for server in task.servers.values())
    between_turns = _between_turns(task, states)
    scoring = _of_checks(task.checks_after(None))
    return {
        "build": BUILD_SECONDS,
        "deploy": CREATE_SECONDS + services + resets + handshakes,
        "seed": MARGIN_SECONDS + _of_steps(task.seed) + services + states,
        "run": MARGIN_SECONDS + task.agent.timeout + PROVIDER_WAIT_SECONDS * turns + between_turns,
        "grade": MARGIN_SECONDS
        + states
        + scoring
        + between_turns
        + MARGIN_SECONDS * len(task.artifacts),
        "verify": MARGIN_SECONDS + states + _of_checks(task.verify),
        "cleanup": CLEANUP_SECONDS + _of_steps(task.teardown),
        **task.timeouts,
    }


def _between_turns(task: Task, states: float) -> float:
    """This work falls to grade if the agent ends early, and otherwise to run."""
    checks = [check for check in task.checks if check.after_turn]
    steps = [step for step in task.seed if step.before_turn]
    readings = len({it.after_turn for it in checks}) + 2 * len({it.before_turn for it in steps})
    return _of_steps(steps) + states * readings + _of_checks(checks)


def _of_steps(steps: Iterable[Step]) -> float:
    return sum(step.timeout or 0.0 for step in steps)


def _of_checks(checks: Iterable[Check]) -> float:
    return sum(check.test.needs.seconds for check in checks)
