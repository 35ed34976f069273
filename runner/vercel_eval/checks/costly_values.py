"""Applies a check within a worker's limits, and blames the agent for a value that exceeds them."""

from collections.abc import Callable
from typing import ParamSpec

from vercel_eval.checks.protocol import Verdict
from vercel_eval.workers.offload import compute
from vercel_eval.workers.process import LimitExceeded

P = ParamSpec("P")


async def compute_verdict(
    function: Callable[P, Verdict], *args: P.args, **kwargs: P.kwargs
) -> Verdict:
    """Like `compute`, but a value that exceeds a limit fails the check: the agent supplied it."""
    try:
        return await compute(function, *args, **kwargs)
    except LimitExceeded as error:
        return Verdict.without_evidence(f"the value is too costly to check: {error}")
