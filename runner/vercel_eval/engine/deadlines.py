"""How long each phase may take. By default, long enough for each of its parts to reach its own limit first."""

from collections.abc import Iterable

from vercel_eval.engine.resources import CLEANUP_TIMEOUT
from vercel_eval.spec.model import Check, Spec

BUILD = 1800.0
CREATE = 600.0  # a backend may have to pull an image, or wait out a rate limit
MARGIN = 120.0
PROVIDER = 600.0  # a turn's waits for a model provider, which are off the agent's clock


def _checks(checks: Iterable[Check]) -> float:
    return float(sum(check.options.get("timeout", 0) + MARGIN * bool(check.options.get("take")) for check in checks))


def deadlines(spec: Spec) -> dict[str, float]:
    services = sum(service.timeout for _, service in spec.services)
    states = sum(state.step.timeout or 0 for state in spec.state.values())
    turns = spec.agent.user.max_turns if spec.agent.user and spec.agent.user.model else 1
    resets = sum(step.timeout or 0 for sandbox in spec.sandboxes.values() for step in sandbox.reset)
    return {
        "build": BUILD,
        "deploy": CREATE + services + resets,
        "seed": MARGIN + sum(step.timeout or 0 for step in spec.seed) + services + states,
        "run": MARGIN + spec.agent.timeout + PROVIDER * turns,
        "grade": MARGIN + states + _checks(spec.checks) + MARGIN * len(spec.artifacts),
        "verify": MARGIN + states + _checks(spec.verify),
        "cleanup": CLEANUP_TIMEOUT,
        **spec.timeouts,
    }
